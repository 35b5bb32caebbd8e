"""The commands, put together, and the one place where an error becomes a message and an exit status."""

import errno
import sys
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from monitor import __version__
from monitor.cli import (
    alerts,
    backtest,
    check,
    demo,
    doctor,
    importing,
    init,
    notify,
    rules,
    run,
    silences,
    timeline,
)
from monitor.cli.common import ExitStatus, plain
from monitor.cli.streams import guarded_streams
from monitor.store.errors import StoreError
from monitor.util.problems import InputError

_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

app = typer.Typer(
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


app.command()(demo.demo)
app.command()(init.init)
app.command()(doctor.doctor)
app.command()(check.check)
app.command()(run.run)
app.command()(timeline.timeline)
app.add_typer(alerts.app, name="alerts")
app.add_typer(silences.app, name="silences")
app.add_typer(notify.app, name="notify")
rules.app.command()(backtest.backtest)
rules.app.command("import")(importing.import_rules)
app.add_typer(rules.app, name="rules")


def main() -> None:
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
