import pytest

from tests.support.receivers import Mailbox, Receiver


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def mailbox():
    with Mailbox() as running:
        yield running
