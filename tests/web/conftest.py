import pytest

from tests.support.catalogue import marked_catalogue  # noqa: F401
from tests.web.watched import watching


@pytest.fixture
def watched(tmp_path):
    with watching(tmp_path) as watched:
        yield watched


@pytest.fixture
def held_up(watched):
    """With `queue_delayed` and `event_slow` firing."""
    watched.hold_up_the_queue()
    watched.check()
    return watched
