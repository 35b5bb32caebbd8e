import shutil

import pytest

from tests.support.deploy import DEPLOY, flooded_instance


def pytest_configure(config):
    # Grafana's SDK urges its newer schema, which older Grafanas cannot load.
    config.addinivalue_line("filterwarnings", "ignore:Prefer using dashboardv2")


@pytest.fixture
def deploy(tmp_path):
    """A copy of deploy/ that a test may break."""
    return shutil.copytree(DEPLOY, tmp_path / "deploy", symlinks=True)


@pytest.fixture
def chart(deploy):
    return deploy / "helm/sysevent-monitor"


@pytest.fixture
def instance_url():
    with flooded_instance() as url:
        yield url
