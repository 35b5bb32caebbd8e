"""What a command gives: its exit status, and text on a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from monitor.util.text import printable

SEVERITY_STYLES = {"info": "cyan", "warning": "yellow", "critical": "bold red"}


class ExitStatus(IntEnum):
    OK = 0
    MATCH = 1  # a rule matches, or a test failed
    BAD_INPUT = 2
    UNKNOWN = 3  # something could not be read, judged or done
    PIPE_CLOSED = 141  # what a shell reports of a program that SIGPIPE ended


def console(*, stderr: bool = False) -> Console:
    """Never reads markup, since much of what it prints comes from an instance. Never folds into a pipe."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = 200 if piped else None
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=piped, width=width)


def plain(text: str, style: str = "") -> Text:
    """Outside text for a terminal, without the control characters that would drive it."""
    return Text(printable(text, keep="\n"), style=style)


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    """Prints a line unfolded, so that a path or link in it can be copied."""
    console(stderr=stderr).print(plain(text, style), soft_wrap=True)


def warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)


def fail(text: str) -> NoReturn:
    """Ends a command that could not read or do what was asked."""
    say(text, "red", stderr=True)
    raise typer.Exit(ExitStatus.UNKNOWN)


def table(*headings: str, right: tuple[str, ...] = ()) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return made


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2, allow_nan=False))


def labels_text(labels: Mapping[str, str]) -> Text:
    return plain(" ".join(f"{name}={value}" for name, value in labels.items()))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done and how much there is. It shows only on a terminal."""
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("", total=None)
    with bar:
        yield lambda done, total: bar.update(task, completed=done, total=total)
