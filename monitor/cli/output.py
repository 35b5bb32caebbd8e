"""Where a command's result goes and in which format, and its progress bar."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from monitor.cli.common import STANDARD_OUTPUT, console
from monitor.util.problems import InputError, Problem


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
