"""Working under systemd: its notifications, its watchdog and its journal."""

import logging
import os
import socket
import sys
from typing import TextIO

log = logging.getLogger(__name__)


def notify(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if sys.platform == "win32" or not address:
        return
    path = "\0" + address[1:] if address[0] == "@" else address
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.settimeout(1)
            connection.sendto("\n".join(assignments).encode(), path)
    except OSError as error:
        log.warning("Could not notify systemd: %s", error)


def watchdog_period() -> float | None:
    """How often to ping, in seconds; None if no watchdog watches this process."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    if not microseconds.isdigit() or os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(microseconds) / 2e6 or None


def is_journal(stream: TextIO) -> bool:
    """Whether the stream leads to the journal. The variable alone may have been inherited."""
    try:
        status = os.fstat(stream.fileno())
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
