import pytest

from tests.support.watch import watching


@pytest.fixture
def watch(tmp_path):
    with watching(tmp_path) as watch:
        yield watch
