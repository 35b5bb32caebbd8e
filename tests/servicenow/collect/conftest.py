import pytest

from tests.support.reading import rigged


@pytest.fixture
def rig():
    with rigged() as rig:
        yield rig
