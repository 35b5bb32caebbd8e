from typer.testing import CliRunner

from monitor.cli.app import app
from tests.support.exports import analyzed


def test_the_sample_export_shows_a_slow_handler_and_its_remedy(tmp_path):
    assert CliRunner().invoke(app, ["demo", "--export", str(tmp_path / "sample.csv")]).exit_code == 0
    found = analyzed(tmp_path / "sample.csv", "--move", "vendor.ticket.sync")
    assert [each["cause"]["kind"] for each in found["incidents"]] == ["slow_handler"]
    assert (found["problems"], found["what_if"]["queues"]["default"]["late"]) == ([], 0)
