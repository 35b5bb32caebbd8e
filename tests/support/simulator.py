"""What tests of any part want from the simulator: a clock to set, rows to insert, and TLS."""

import ssl
from dataclasses import dataclass

import trustme

from monitor.simulator.accounts import API_KEY, CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME

__all__ = ["API_KEY", "CLIENT_ID", "CLIENT_SECRET", "NODES", "NOW", "PASSWORD", "USERNAME"]
__all__ += ["ManualClock", "Tls", "add_healthy_jobs", "event"]

NOW = 1_793_534_400.0  # 2026-11-01 12:00:00 UTC
NODES = ("app01.example.service-now.com:acme001", "app02.example.service-now.com:acme002")


@dataclass
class ManualClock:
    now: float = NOW

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds
        return self.now


def event(name="incident.updated", *, state="ready", queue="", created=NOW, delay=0, duration=0.1, **columns):
    """A sysevent row that is due when it is created, unless `process_on` says otherwise.

    A processed or failed one started `delay` seconds after it was due and ran for `duration` seconds.
    Any column can be given outright, None for empty.
    """
    row = {"name": name, "state": state, "queue": queue, "sys_created_on": created, "process_on": created}
    row |= {"sys_updated_on": created, "processed": None, "processing_duration": None, "claimed_by": None}
    if state in ("processed", "error"):
        started = max(time for time in (created, columns.get("process_on"), 0) if time is not None) + delay
        row |= {"processed": started, "processing_duration": round(duration * 1000)}
        row |= {"sys_updated_on": started + duration, "claimed_by": NODES[0]}
    elif state and state.startswith(("queued", "resumed")):
        row["claimed_by"] = NODES[0]
    return row | columns


def add_healthy_jobs(instance, nodes=NODES):
    """Active nodes, the default queue's template with a job on each node, and the text index's job.

    `next_action` follows the clock at each request. To make a job overdue, call the function that this
    returns, which stops that, and then move the clock or the row.
    """
    now = instance.clock()
    job = {"state": 0, "trigger_type": 1, "next_action": now}
    default = job | {"name": "events process 0", "job_context": "GlideEventManager.processDelegatedEvents();"}
    template = instance.add(
        "sys_trigger", **default | {"system_id": "ACTIVE NODES", "next_action": now - 9e6}
    )
    jobs = []
    for node in nodes:
        instance.add(
            "sys_cluster_state", system_id=node, status="online", schedulers="any", most_recent_message=now
        )
        jobs.append(instance.add("sys_trigger", **default, system_id=node, parent=template))
        instance.add("sys_event_processor", processor=jobs[-1], state="active", processor_type="delegated")
    context = "fcScriptName=javascript\\:GlideEventManager('text_index').process();"
    jobs.append(instance.add("sys_trigger", **job, name="text index events process", job_context=context))

    def keep_up(request):
        instance.update("sys_cluster_state", {"most_recent_message": request.time}, status="online")
        for sys_id in jobs:
            instance.update("sys_trigger", {"next_action": request.time + 5}, sys_id=sys_id, state=0)

    instance.before_request.append(keep_up)
    return lambda: instance.before_request.remove(keep_up)


class Tls:
    """A throwaway CA. `ca_file` trusts the server; `client_file` holds the monitor's certificate and key."""

    def __init__(self, folder):
        self.ca = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self.client_file = folder / "client.pem"
        self.ca.cert_pem.write_to_path(self.ca_file)
        self.ca.issue_cert(USERNAME).private_key_and_cert_chain_pem.write_to_path(self.client_file)

    def server(self, *, mutual=False):
        """The context to pass to `serve`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        if mutual:
            self.ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def client(self, *, mutual=False):
        context = ssl.create_default_context(cafile=self.ca_file)
        if mutual:
            context.load_cert_chain(self.client_file)
        return context
