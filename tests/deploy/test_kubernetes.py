"""The chart on a real API server, in a namespace that enforces Pod Security "restricted". No pod runs."""

import json

import pytest

from tests.support.deploy import spoil
from tests.support.kubernetes import api_server, helm, kubectl

pytestmark = pytest.mark.slow

SQLITE = {
    "image": {"repository": "example.com/sysevent-monitor"},
    "existingSecret": "logins",
    "config": {"instances": {"prod": {"url": "acme"}}},
}
EVERYTHING = SQLITE | {
    "image": {"repository": "example.com/sysevent-monitor", "tag": "1", "pullSecrets": ["registry"]},
    "replicas": 3,
    "postgresql": {"urlKey": "database"},
    "existingEnvSecret": "more",
    "rules": {"mine.yaml": "rules: []\n"},
    "templates": {"subject.txt.j2": "{{ headline }}"},
    "podSecurityContext": {"runAsUser": None, "runAsGroup": None, "fsGroup": None},
    "podLabels": {"team": "ops"},
    "podAnnotations": {"example.com/owner": "ops"},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "dashboard": {"enabled": True},
}


def definition(kind):
    """Takes any spec: test_helm.py looks inside."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def prepare(folder):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "watch", "labels": labels}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "watch"}},
        *map(definition, ("ServiceMonitor", "PrometheusRule")),
    ]
    kubectl(folder, "create", "--filename=-", objects=objects)
    kubectl(folder, "wait", "--for=condition=Established", "crd", "--all")


def install(folder, chart, values):
    """A Deployment that breaks the policy is accepted with a warning; only its pod is refused."""
    helm(folder, "upgrade", "--install", "sysevent-monitor", chart, "--namespace=watch", values=values)
    deployment = kubectl(folder, "get", "deployment/sysevent-monitor", "--namespace=watch", "--output=json")
    spec = json.loads(deployment)["spec"]["template"]["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one", "namespace": "watch"}, "spec": spec}
    kubectl(folder, "create", "--dry-run=server", "--warnings-as-errors", "--filename=-", objects=[pod])


def test_the_server_takes_the_chart_through_upgrades_and_refuses_a_broken_one(chart, tmp_path):
    """One test, since the server takes long to start."""
    with api_server(tmp_path):
        prepare(tmp_path)
        for values in (SQLITE, EVERYTHING, SQLITE):
            install(tmp_path, chart, values)

        deployment = chart / "templates/deployment.yaml"
        spoil(deployment, "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
        with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
            install(tmp_path, chart, SQLITE)
        spoil(deployment, "readinessProbe:", "readynessProbe:")
        with pytest.raises(AssertionError, match="readynessProbe"):
            install(tmp_path, chart, SQLITE)
