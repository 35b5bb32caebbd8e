"""docs/metrics.md and the Prometheus rules, held to what /metrics really exposes."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.model.measures import MEASURES
from tests.support.daemon import Daemon, eventually, write_config
from tests.support.deploy import DEPLOY, flooded_instance
from tests.support.programs import ROOT
from tests.support.receivers import Mailbox

PAGE = (ROOT / "docs/metrics.md").read_text()
RULES = (DEPLOY / "prometheus/sysevent-monitor.rules.yml").read_text()


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    """Each metric's type and labels, with a notice held up so that every one has a sample."""
    with flooded_instance() as url, Mailbox(refused={"ops@example.com": "450 Try later"}) as mailbox:
        config = write_config(tmp_path_factory.mktemp("metrics"), url, channels={"ops": mailbox.settings()})
        with Daemon(config) as daemon:
            eventually(lambda: daemon.metrics()["sysevent_notices_waiting", "ops"])
            families = list(text_string_to_metric_families(daemon.get("/metrics").text))
    assert [family.name for family in families if not family.samples] == []
    return {each.name: (family.type, set(each.labels)) for family in families for each in family.samples}


def check_page(page, exposed):
    groups = re.findall(r"(?m)^- (Gauge|Counter)s(?: by ([^:]*))?:(.*(?:\n  .*)*)", page)
    listed = {
        name: (kind.lower(), set(re.findall(r"\w+", labels)))
        for kind, labels, names in groups
        for name in re.findall(r"`(\w+)`", names)
    }
    measures = {measure.gauge for measure in MEASURES.values()}
    assert listed == {name: shape for name, shape in exposed.items() if name not in measures}
    severities = dict(re.findall(r"(?s)alert: (\w+).*?severity: (\w+)", RULES))
    assert dict(re.findall(r"(?m)^\| `(SyseventMonitor\w+)` \| (\w+) \|", page)) == severities


def check_rules(rules, exposed):
    assert set(re.findall(r"sysevent_\w+", rules)) <= exposed.keys()


def test_the_page_lists_every_metric_and_rule(exposed):
    check_page(PAGE, exposed)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("`sysevent_store_up`", "`sysevent_db_up`"),
        ("- Counters", "- Gauges"),
        ("`rule`, `severity`:", "`rule`:"),
        ("Stale` | critical", "Stale` | warning"),
    ],
)
def test_a_wrong_page_is_noticed(exposed, old, new):
    with pytest.raises(AssertionError):
        check_page(PAGE.replace(old, new), exposed)


def test_the_rules_read_only_metrics_that_exist(exposed):
    check_rules(RULES, exposed)


def test_a_renamed_metric_is_noticed(exposed):
    with pytest.raises(AssertionError, match="sysevent_db_up"):
        check_rules(RULES.replace("sysevent_store_up", "sysevent_db_up"), exposed)
