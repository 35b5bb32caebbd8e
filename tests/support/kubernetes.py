"""Helm, a real API server with no nodes, and a stand-in for what a kubelet does with a pod."""

import json
import os
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import trustme

from tests.support.daemon import eventually
from tests.support.deploy import documents, run
from tests.support.programs import free_port, require


def _environment(folder):
    """Without the developer's own cluster, plugins or caches."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}


def helm(folder, *arguments, values):
    file = folder / "values.json"
    file.write_text(json.dumps(values))
    return run(require("helm"), *arguments, "--values", file, env=_environment(folder))


def kubectl(folder, *arguments, objects=()):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return run(require("kubectl"), *arguments, env=_environment(folder), input=listed)


def render(chart, values):
    """The objects of a release named sysevent-monitor, by kind and name."""
    text = helm(chart.parent, "template", "sysevent-monitor", chart, "--namespace", "watch", values=values)
    return {(each["kind"], each["metadata"]["name"]): each for each in documents(text)}


@contextmanager
def _running(folder, program, **flags):
    command = [require(program), *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
    with (folder / f"{program}.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=_environment(folder), stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def api_server(folder):
    """Leaves a kubeconfig in the folder, for `helm` and `kubectl`."""
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, authority = free_port(), secrets.token_hex(), trustme.CA()
    url, pem, ca = f"https://127.0.0.1:{port}", folder / "server.pem", folder / "ca.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(ca)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    etcd = _running(
        folder,
        "etcd",
        listen_client_urls=clients,
        advertise_client_urls=clients,
        listen_peer_urls=peers,
        initial_advertise_peer_urls=peers,
        initial_cluster=f"default={peers}",
    )
    server = _running(
        folder,
        "kube-apiserver",
        etcd_servers=clients,
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        secure_port=port,
        tls_cert_file=pem,
        tls_private_key_file=pem,
        token_auth_file="tokens.csv",
        authorization_mode="RBAC",
        endpoint_reconciler_type="none",
        service_account_issuer=url,
        service_account_key_file=pem,
        service_account_signing_key_file=pem,
        service_cluster_ip_range="10.0.0.0/24",
    )
    with ExitStack() as stack:
        processes = [stack.enter_context(each) for each in (etcd, server)]
        headers, trust = {"Authorization": f"Bearer {token}"}, ssl.create_default_context(cafile=ca)
        http = stack.enter_context(httpx.Client(headers=headers, verify=trust, trust_env=False))

        def is_ready():
            assert all(each.poll() is None for each in processes), f"see the logs in {folder}"
            try:
                return http.get(f"{url}/readyz").is_success
            except httpx.TransportError:
                return False

        eventually(is_ready, timeout=180)
        yield


class Pod:
    """A rendered Deployment's volumes and environment, with `root` in the place of /."""

    def __init__(self, root, objects, secrets_by_name):
        self._root, self._secrets, self._updates = root, secrets_by_name, 0
        self.spec = objects["Deployment", "sysevent-monitor"]["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.update(objects)
        self.env = {}
        for source in self.container.get("envFrom", ()):
            self.env |= secrets_by_name[source["secretRef"]["name"]]
        self.env |= {each["name"]: self._rooted(each["value"]) for each in self.container["env"]}

    def update(self, objects):
        """Swaps each volume's files at once, behind links that stay. A subPath would get no update."""
        self._updates += 1
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            assert "subPath" not in mount
            volume, folder = volumes[mount["name"]], self._root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            if "configMap" in volume:
                self._project(folder, objects["ConfigMap", volume["configMap"]["name"]]["data"])
            elif "secret" in volume:
                self._project(folder, self._secrets[volume["secret"]["secretName"]])

    def _project(self, folder, files):
        version = folder / f"..{self._updates}"
        version.mkdir()
        for name, text in files.items():
            (version / name).write_text(self._rooted(text))
        (folder / "..data_tmp").symlink_to(version.name)
        (folder / "..data_tmp").replace(folder / "..data")
        for name in files:
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(f"..data/{name}")

    def _rooted(self, text):
        for top in ("/etc/", "/run/", "/var/"):
            text = text.replace(top, f"\0{top[1:]}")
        return text.replace("\0", f"{self._root}/")
