"""The dashboard's queries on a real Prometheus. Grafana itself is not run."""

import json
import re
import subprocess
import time
from contextlib import ExitStack
from functools import partial

import pytest

from scripts import dashboard
from tests.support.daemon import COMMAND, Daemon, eventually, write_config
from tests.support.programs import free_port
from tests.support.prometheus import prometheus
from tests.support.receivers import Mailbox

pytestmark = pytest.mark.slow

SHIPPED = dashboard.TARGET.read_text()
PER_PROCESS = re.compile(r"_total|process_")


def panel_queries(text):
    targets = (target for panel in json.loads(text)["panels"] for target in panel.get("targets", ()))
    return {target["expr"]: re.findall(r"{{(\w+)}}", target["legendFormat"]) for target in targets}


def filled(expression, chosen):
    return re.sub(r"\$(\w+)", lambda found: chosen[found[1]], expression)


def variables(text, query):
    """What "All" stands for, and then each variable's first choice, which the next one's query may use."""
    everything, first = {}, {}
    for variable in json.loads(text)["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            found = query(f"group by ({label}) (last_over_time({filled(selector, first)}[1h]))")
            choices = [series["metric"][label] for series in found if series["metric"]]
            assert choices, f"no choice of {variable['name']}"
            everything[variable["name"]], first[variable["name"]] = variable["allValue"], min(choices)
    return everything, first


def check_data(text, query, *, timeout):
    """Each query must give data, with its legend's labels, at some time: alerts come and go."""
    legends = panel_queries(text)
    empty = {filled(each, chosen): legends[each] for chosen in variables(text, query) for each in legends}
    deadline = time.monotonic() + timeout
    while True:
        for expression, labels in list(empty.items()):
            if any(series["metric"].keys() >= set(labels) for series in query(expression)):
                del empty[expression]
        if not empty:
            return
        assert time.monotonic() < deadline, f"no data from {list(empty)}"
        time.sleep(0.5)


def check_replicas(text, query, targets):
    """With both replicas, a panel shows what either one does, or their sum if each counts its own."""
    everything, _ = variables(text, query)
    for expression in (filled(each, everything) for each in panel_queries(text)):
        views = {"both": expression}
        for target in targets:
            narrowed = re.sub(r"((?:sysevent|process)_\w+)(?![\w{])", r"\1{}", expression)
            views[target] = narrowed.replace("{", f'{{instance="{target}",')
        # In one query, so that all are evaluated at the same moment.
        together = " or ".join(f'label_replace({e}, "view", "{name}", "", "")' for name, e in views.items())
        seen = {name: {} for name in views}
        both_scraped = partial(query, f"({together}) and on () count(up == 1) == 2")
        for series in eventually(both_scraped):
            labels = series["metric"]
            seen[labels.pop("view")][frozenset(labels.items())] = float(series["value"][1])
        both, one, other = seen.values()
        if PER_PROCESS.search(expression):
            assert both == pytest.approx({k: one.get(k, 0) + other.get(k, 0) for k in one | other}), (
                expression
            )
        else:
            assert both == one == other, expression


def test_the_file_is_what_the_script_builds():
    assert dashboard.build() == SHIPPED, "run: python -m scripts.dashboard"


def test_every_query_gives_data_from_the_demo_and_a_broken_one_does_not(tmp_path):
    port = free_port()
    with prometheus(tmp_path, port) as query, (tmp_path / "demo.log").open("w") as log:
        demo = subprocess.Popen([COMMAND, "demo", "--port", str(port)], cwd=tmp_path, stdout=log)
        try:
            eventually(lambda: query("sysevent_queue_backlog_events"), timeout=180)
            check_data(SHIPPED, query, timeout=180)
            for old, new, complaint in (
                ("sysevent_queue_late_events", "sysevent_queue_late", "no data from .*queue_late"),
                ("{{channel}}", "{{receiver}}", "no data from .*notices_sent"),
                (', queue)"', ', name)"', "no choice of queue"),
            ):
                with pytest.raises(AssertionError, match=complaint):
                    check_data(SHIPPED.replace(old, new), query, timeout=0)
        finally:
            demo.terminate()
            demo.wait(30)


def test_two_replicas_double_nothing_and_a_careless_merge_would(tmp_path, instance_url, postgres):
    with ExitStack() as stack:
        mailbox = stack.enter_context(Mailbox())
        settings = {"database": postgres.new_database(), "channels": {"ops": mailbox.settings()}}
        config = write_config(tmp_path, instance_url, interval="1s", **settings)
        replicas = [stack.enter_context(Daemon(config)) for _ in range(2)]
        query = stack.enter_context(prometheus(tmp_path, *(replica.port for replica in replicas)))
        eventually(lambda: len(query("increase(sysevent_checks_total[1h]) > 0")) == 2, timeout=120)

        # The checks stop, so that both scrapes see the same one.
        write_config(tmp_path, instance_url, interval="1w", **settings)
        eventually(lambda: len(query("min_over_time(sysevent_check_interval_seconds[3s]) > 1")) == 2)
        eventually(lambda: len(query("changes(sysevent_last_check_timestamp_seconds[3s]) == 0")) == 2)
        targets = [f"127.0.0.1:{replica.port}" for replica in replicas]
        check_replicas(SHIPPED, query, targets)
        for old, new in (("max by", "sum by"), ("sum by", "max by")):
            with pytest.raises(AssertionError, match=new):
                check_replicas(SHIPPED.replace(old, new), query, targets)
