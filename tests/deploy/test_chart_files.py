"""The chart holds copies of the shipped files, since a checkout on Windows has no symbolic links."""

import pytest

from tests.support.deploy import DEPLOY


@pytest.mark.parametrize(
    ("copy", "original"),
    [
        ("dashboard.json", "grafana/sysevent-monitor.json"),
        ("rules.yml", "prometheus/sysevent-monitor.rules.yml"),
    ],
)
def test_each_copy_is_a_plain_file_equal_to_its_original(copy, original):
    copy = DEPLOY / "helm/sysevent-monitor/files" / copy
    assert not copy.is_symlink()
    assert copy.read_bytes() == (DEPLOY / original).read_bytes(), f"run: cp deploy/{original} {copy}"
