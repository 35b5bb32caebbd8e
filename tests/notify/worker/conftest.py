import pytest

from tests.support.office import Office
from tests.support.receivers import Mailbox, Receiver


@pytest.fixture
def office(database):
    with Receiver() as hook, Mailbox() as mailbox:
        yield Office(database, hook, mailbox)
