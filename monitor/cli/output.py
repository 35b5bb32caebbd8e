"""What a command gives: its exit status, text on a terminal, and files."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from monitor.util.problems import InputError, Problem
from monitor.util.text import printable

SEVERITY_STYLES = {"info": "cyan", "warning": "yellow", "critical": "bold red"}
STANDARD_OUTPUT = Path("-")  # as the value of --output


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


@dataclass(frozen=True)
class Output:
    format: str  # html, csv or json
    path: Path | None  # None: standard output

    def write(self, contents: bytes) -> None:
        if self.path is None:
            typer.echo(contents, nl=False)
            return
        try:
            self.path.write_bytes(contents)
        except OSError as error:
            raise InputError(Problem(f"Cannot write {self.path}: {error.strerror}.")) from None


def choose_output(
    path: Path | None,
    *,
    html_name: str,
    as_json: bool = False,
    as_csv: bool = False,
    formats: Sequence[str] = ("html", "csv", "json"),
) -> Output:
    """Reads --output, --json and --csv. Call it before the work: it refuses a file that cannot be written.

    Without --output, JSON and CSV are printed, and HTML goes to the file `html_name`.
    """
    if as_json and as_csv:
        raise InputError(Problem("Give --json or --csv, not both."))
    flag = "json" if as_json else "csv" if as_csv else None
    if path == STANDARD_OUTPUT or (path is None and flag):
        return Output(flag or "html", None)
    path = path or Path(html_name)
    chosen = flag or ("html" if path.suffix.lower() == ".htm" else path.suffix.lower().removeprefix("."))
    if chosen not in formats:
        *endings, last = (f".{each}" for each in formats)
        flags = " or ".join(f"--{each}" for each in formats if each != "html")
        mend = f"End it in {', '.join(endings)} or {last}, or add {flags}."
        raise InputError(Problem(f"The name {path} does not say which format to write.", mend))
    if not _can_write(path):
        raise InputError(Problem(f"Cannot write {path}.", "Name a file in a folder that you can write to."))
    return Output(chosen, path)


def _can_write(path: Path) -> bool:
    try:
        return not path.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)
    except OSError:  # such as a name that is too long
        return False


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done and how much there is. It shows only on a terminal."""
    columns = (label, BarColumn(), MofNCompleteColumn())
    bar = Progress(*columns, console=console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("", total=None)
    with bar:
        yield lambda done, total: bar.update(task, completed=done, total=total)
