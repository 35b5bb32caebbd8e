import pytest
import typer
from typer.testing import CliRunner

from monitor.cli.accept_jobs import accept_jobs
from monitor.util.problems import InputError
from tests.support.daemon import write_config
from tests.web.watched import watching

WEEK = 7 * 86400


def accept(*arguments):
    app = typer.Typer()
    app.command()(accept_jobs)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.fixture
def short(tmp_path, monkeypatch):
    """An instance whose flow queue has lost 4 of its 6 handlers."""
    monkeypatch.chdir(tmp_path)
    with watching(tmp_path) as watched:
        write_config(tmp_path, watched.instance_url, database=f"sqlite:///{tmp_path / 'monitor.db'}")
        watched.instance.update("sys_trigger", {"next_action": None})
        for number in range(6):
            watched.instance.add("sys_trigger", name="Flow Engine Event Handler", job_id=str(number // 2))
        watched.check()
        for lost in "01":
            watched.instance.delete("sys_trigger", job_id=lost)
        watched.check(after=900)
        watched.check(after=900)
        yield watched


def test_a_shortfall_lasts_until_it_is_accepted(short):
    short.check(after=2 * WEEK)
    alert = short.alert("processor_down")
    assert (alert.state, alert.values["jobs_missing"]) == ("firing", 4)
    assert "2 jobs is the usual number for flow_engine on prod" in accept("Flow_Engine").stdout
    short.check(after=900)
    assert short.alert("processor_down").state == "resolved"


def test_only_what_was_counted_can_be_accepted(short):
    with pytest.raises(InputError, match="flow_engine"):
        accept("flow_engin")
    short.instance.switches.refused_tables.add("sys_trigger")
    short.check(after=900)
    assert accept("flow_engine").exit_code == 3
