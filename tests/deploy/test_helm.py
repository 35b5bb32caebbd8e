"""What the chart renders and refuses, and the daemon on what it renders."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from monitor import __version__
from monitor.service.runtime import load_setup
from tests.support.daemon import Daemon, eventually
from tests.support.deploy import documents, run, spoil
from tests.support.kubernetes import Pod, helm, render
from tests.support.programs import ROOT, require
from tests.support.receivers import Mailbox
from tests.support.simulator import PASSWORD, USERNAME

pytestmark = pytest.mark.slow

NAME = "sysevent-monitor"
LOGIN = {"username": USERNAME, "password_file": "/run/secrets/sysevent-monitor/prod"}
LEAST = {
    "image": {"repository": "example.com/sysevent-monitor"},
    "existingSecret": "logins",
    "config": {"instances": {"prod": {"url": "acme", "auth": LOGIN}}},
}
REPLICAS = {"replicas": 3, "postgresql": {"urlKey": "database"}}
MONITORING = {part: {"enabled": True} for part in ("serviceMonitor", "prometheusRule", "dashboard")}


def configured(**settings):
    return {"config": LEAST["config"] | settings}


def lint(chart):
    helm(chart.parent, "lint", "--strict", chart, values=LEAST | REPLICAS | MONITORING)
    assert documents((chart / "Chart.yaml").read_text())[0]["appVersion"] == __version__, "appVersion"


def test_the_chart_lints(chart):
    lint(chart)


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("templates/service.yaml", "nindent 4", "nindnt 4", "nindnt"),
        ("values.yaml", "pullPolicy:", "pullpolicy:", "pullpolicy"),
        ("Chart.yaml", 'appVersion: "', 'appVersion: "1', "appVersion"),
    ],
)
def test_a_broken_chart_does_not(chart, file, old, new, complaint):
    spoil(chart / file, old, new)
    with pytest.raises(AssertionError, match=complaint):
        lint(chart)


@pytest.mark.parametrize(
    ("values", "replicas", "strategy", "kind"),
    [({}, 1, "Recreate", "PersistentVolumeClaim"), (REPLICAS, 3, "RollingUpdate", "PodDisruptionBudget")],
)
def test_sqlite_gets_a_volume_and_replicas_a_budget(chart, values, replicas, strategy, kind):
    objects = render(chart, LEAST | values)
    assert {kind for kind, _ in objects} == {"ConfigMap", "Deployment", "Service", kind}
    spec = objects["Deployment", NAME]["spec"]
    assert (spec["replicas"], spec["strategy"]["type"]) == (replicas, strategy)
    assert spec["template"]["spec"]["enableServiceLinks"] is False
    assert spec["template"]["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "No image is published"),
        ({"replicas": 2}, "Several replicas cannot share SQLite"),
        ({"replicaCount": 2}, "replicaCount"),
        (REPLICAS | {"existingSecret": ""}, "existingSecret, which is not set"),
        ({"config": {}}, "nothing to watch"),
        ({"prometheusRule": {"enabled": True}}, "needs serviceMonitor"),
        ({"rules": {"mine.txt": "rules: []"}}, "mine.txt"),
        (configured(database="postgresql://db/monitor"), "Use postgresql.urlKey"),
        (configured(web_password="hunter2"), "config.web_password is a secret"),
        (configured(instances={"prod": {"auth": {"Password": "hunter2"}}}), "auth.Password is a secret"),
        (configured(instances={"prod": {"proxy": "http://me:hunter2@proxy"}}), "prod.proxy is a secret"),
        (configured(channels={"chat": {"type": "slack", "url": "https://a/hunter2"}}), "url is a secret"),
        (configured(channels={"hook": {"headers": {"X-Key": "hunter2"}}}), "X-Key is a secret"),
    ],
)
def test_bad_values_are_refused_with_the_reason(chart, values, message):
    with pytest.raises(AssertionError, match=message) as refusal:
        render(chart, LEAST | values)
    assert "hunter2" not in str(refusal.value)


def test_without_its_checks_the_chart_would_put_replicas_on_sqlite(chart):
    spoil(chart / "templates/deployment.yaml", '{{- include "monitor.check" . }}', "")
    assert render(chart, LEAST | {"replicas": 2})["Deployment", NAME]["spec"]["replicas"] == 2


def check_monitoring(chart):
    """The operator's CRDs are not at hand, so this follows each reference as the operator would."""
    objects = render(chart, LEAST | MONITORING)
    service, monitor = objects["Service", NAME], objects["ServiceMonitor", NAME]["spec"]
    labels = service["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"], "no such port"
    target = f'job="{labels[monitor["jobLabel"]]}", namespace="watch", service="{NAME}"'

    rules, file = objects["PrometheusRule", NAME]["spec"], chart.parent / "rules.yml"
    file.write_text(json.dumps(rules))
    run(require("promtool"), "check", "rules", file)
    shipped = (chart.parents[1] / "prometheus/sysevent-monitor.rules.yml").read_text()
    assert [rules] == documents(shipped.replace(f'job="{NAME}"', target)), "the rules miss the targets"
    [dashboard] = objects["ConfigMap", f"{NAME}-dashboard"]["data"].values()
    shipped = (chart.parents[1] / "grafana/sysevent-monitor.json").read_text()
    assert json.loads(dashboard) == json.loads(shipped)


def test_the_monitoring_objects_fit_the_service_and_hold_the_shipped_files(chart):
    check_monitoring(chart)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("port: http", "port: web", "no such port"), ("io/name", "io/managed-by", "miss the targets")],
)
def test_objects_that_do_not_fit_are_noticed(chart, old, new, complaint):
    spoil(chart / "templates/monitoring.yaml", old, new)
    with pytest.raises(AssertionError, match=complaint):
        check_monitoring(chart)


@contextmanager
def running(pod):
    """On a loopback port of its own, after a look at the address that the pod would use."""
    [port] = pod.container["ports"]
    assert pod.env.pop("SYSEVENT_LISTEN") == f"0.0.0.0:{port['containerPort']}"
    assert pod.container["args"] == ["run"]
    with Daemon(Path(pod.env["SYSEVENT_CONFIG"]), env=pod.env) as daemon:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = pod.container[probe]["httpGet"]
            assert (request["port"], daemon.get(request["path"]).status_code) == (port["name"], 200), probe
        yield daemon


def watching(url, **settings):
    return LEAST | {"config": {"instances": {"prod": {"url": url, "auth": LOGIN}}} | settings}


def test_the_daemon_runs_on_the_rendered_files_and_reloads_an_upgrade(
    chart, tmp_path, instance_url, database_url
):
    on_sqlite = database_url.startswith("sqlite")
    secrets = {
        "logins": {"prod": PASSWORD, "database": database_url},
        "more": {"SYSEVENT_CHANNELS__OPS__PASSWORD": "mail password"},
    }
    with Mailbox(passwords={"me": "mail password"}) as mailbox:
        values = watching(instance_url, interval="1s", channels={"ops": mailbox.settings(username="me")})
        values |= {"existingEnvSecret": "more"} | ({} if on_sqlite else REPLICAS)
        before = render(chart, values)
        pod = Pod(tmp_path / "pod", before, secrets)
        with running(pod) as daemon:
            assert "queue_delayed" in mailbox.wait_for(1, timeout=30)[0].subject

            values["config"]["interval"] = "2s"
            values["rules"] = {"mine.yaml": "rules:\n  - {name: mine, by: [], when: backlog > 0}\n"}
            values["templates"] = {"subject.txt.j2": "Our own {{ alert.rule }}"}
            after = render(chart, values)
            assert after["Deployment", NAME] == before["Deployment", NAME]
            pod.update(after)
            assert mailbox.wait_for(2, timeout=30)[1].subject == "Our own mine"
            eventually(lambda: daemon.metrics()["sysevent_check_interval_seconds",] == 2)
    assert (tmp_path / "pod/var/lib/sysevent-monitor/monitor.db").exists() == on_sqlite


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("/var/lib/sysevent-monitor", "/var/data", "does not exist"), ("/readyz", "/ready", "readinessProbe")],
)
def test_it_does_not_on_a_broken_deployment(chart, tmp_path, instance_url, old, new, complaint):
    spoil(chart / "templates/deployment.yaml", old, new)
    pod = Pod(tmp_path / "pod", render(chart, watching(instance_url)), {"logins": {"prod": PASSWORD}})
    with pytest.raises(AssertionError, match=re.escape(complaint)), running(pod):
        pass


def test_the_values_in_the_docs_give_files_that_load(chart, tmp_path):
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/deploy.md").read_text())
    pod = Pod(tmp_path / "pod", render(chart, *documents(example)), {NAME: {"prod": "one", "web": "two"}})
    setup = load_setup(Path(pod.env["SYSEVENT_CONFIG"]))
    assert "big_backlog" in [rule.name for rule in setup.rules.rules]
