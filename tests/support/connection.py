"""A simulated instance on a real socket, and clients of it that share one memory."""

from contextlib import ExitStack, closing, contextmanager

import pytest

from monitor import simulator
from monitor.config.instance import Instance
from monitor.servicenow.api.client import Client, ReadError
from monitor.util.memory import Memory
from tests.support.simulator import PASSWORD, USERNAME, ManualClock


def basic(password=PASSWORD):
    return {"type": "basic", "username": USERNAME, "password": password}


class Connection:
    def __init__(self, stack, tls):
        self.clock = ManualClock()
        self.instance = simulator.Instance(self.clock)
        self.stored = {}  # stands in for the daemon's database
        self.memory = Memory(self.stored.get, self.stored.__setitem__)
        self.url = stack.enter_context(simulator.serve(self.instance, tls)).url
        self._stack = stack
        self.client = self.new_client()

    def new_client(self, auth=None, deadline=5, **settings):
        """As after a restart: it knows only what the memory holds."""
        instance = Instance(url=self.url, auth=auth or basic(), **settings)
        return self._stack.enter_context(
            closing(Client(instance, self.clock, self.memory, deadline=deadline))
        )


@contextmanager
def connect(tls=None):
    with ExitStack() as stack:
        yield Connection(stack, tls)


def error_of(call, *arguments, **options):
    with pytest.raises(ReadError) as caught:
        call(*arguments, **options)
    return caught.value
