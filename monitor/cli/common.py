"""What the commands share: options, exit statuses and output."""

import json
import sys
from collections.abc import Iterable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Annotated, TypeAlias

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.util.text import printable

SEVERITY_STYLES = {"info": "cyan", "warning": "yellow", "critical": "bold red"}
STANDARD_OUTPUT = Path("-")  # as the value of --output


class ExitStatus(IntEnum):
    OK = 0
    MATCH = 1  # a rule matches, or a test failed
    BAD_INPUT = 2
    UNKNOWN = 3  # something could not be read, judged or done
    PIPE_CLOSED = 141  # what a shell reports of a program that SIGPIPE ended


ConfigOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The configuration file. Default: $SYSEVENT_CONFIG, else ./monitor.yaml.",
        show_default=False,
    ),
]
JsonOption: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def console(*, stderr: bool = False) -> Console:
    """Never reads markup, since much of what it prints comes from an instance. Never folds into a pipe."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = 200 if piped else None
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=piped, width=width)


def plain(text: str, style: str = "") -> Text:
    """Outside text for a terminal, without the control characters that would drive it."""
    return Text(printable(text, keep="\n"), style=style)


def warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        console(stderr=True).print(plain(f"Warning: {warning}", "yellow"))


def table(*headings: str, right: tuple[str, ...] = ()) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return made


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2, allow_nan=False))


def labels_text(labels: Mapping[str, str]) -> Text:
    return plain(" ".join(f"{name}={value}" for name, value in labels.items()))
