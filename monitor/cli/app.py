"""The commands, put together, and the one place where an error becomes a message and an exit status."""

import errno
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from monitor import __version__
from monitor.cli.output import ExitStatus, plain
from monitor.store.errors import StoreError
from monitor.util.problems import InputError

_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

# Each is a module of this package that holds a Typer `app`, or a function of the same name.
_COMMANDS = (
    *("demo", "init", "doctor", "check", "run"),
    *("analyze", "explain", "trace", "timeline", "changes", "report", "backfill"),
    *("incidents", "alerts", "silences", "notify", "rules", "accept-jobs"),
)


class _LazyCommands(Mapping[str, Any]):
    """Imports a command's module only when the command is used, so that each starts quickly."""

    def __getitem__(self, name: str) -> Any:
        if name not in _COMMANDS:
            raise KeyError(name)
        identifier = name.replace("-", "_")
        module, parent = import_module(f"monitor.cli.{identifier}"), typer.Typer()
        if hasattr(module, "app"):
            parent.add_typer(module.app, name=name)
        else:
            parent.command(name)(getattr(module, identifier))
        return typer.main.get_group(parent).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _Root(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = _LazyCommands()  # type: ignore[assignment]


app = typer.Typer(
    cls=_Root,
    name="sysevent-monitor",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, secrets among them
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"sysevent-monitor {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Watch ServiceNow's system-event queues from outside.

    New here? Try `sysevent-monitor demo`; then `init`, `doctor` and `run`.
    """


def main() -> None:
    if sys.argv[1:2] == ["run"] and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it would end the daemon during its slow imports
    with guarded_streams():
        try:
            app(prog_name="sysevent-monitor")
        except SystemExit as ending:
            # Typer and Rich each answer a closed pipe with status 1, which here means that a rule matches.
            if isinstance(ending.__context__, BrokenPipeError):
                sys.exit(ExitStatus.PIPE_CLOSED)
            raise
        except InputError as error:
            _fail(str(error), ExitStatus.BAD_INPUT)
        except StoreError as error:
            _fail(f"The database cannot be used: {error}", ExitStatus.UNKNOWN)
        except BrokenPipeError:
            sys.exit(ExitStatus.PIPE_CLOSED)
        except OSError as error:
            _fail(f"{_failed_step(error)}: {error.strerror or type(error).__name__}.", ExitStatus.UNKNOWN)


def _failed_step(error: OSError) -> str:
    if error.filename:
        return f"Cannot use {error.filename}"
    return "Cannot write the output" if error.errno in _WRITE_FAULTS else "The system refused a request"


def _fail(message: str, status: ExitStatus) -> NoReturn:
    with suppress(OSError):  # the status still tells
        sys.stderr.write(f"{plain(message)}\n")
    sys.exit(status)


@contextmanager
def guarded_streams() -> Iterator[None]:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # whoever closed it wants none of it
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115 (open until exit)
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):  # a Japanese name must not crash an ASCII terminal
            stream.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        for stream in streams:
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and replace the status with 120
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
