"""The commands, put together, and the one place where an error becomes a message and an exit status."""

import io
import sys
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
from monitor.cli.common import Status, console, plain
from monitor.problems import InputError
from monitor.store.errors import StoreError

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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Japanese name must not crash an ASCII terminal
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="sysevent-monitor")
    except InputError as error:
        _fail(str(error), Status.BAD_INPUT)
    except StoreError as error:
        _fail(f"The database cannot be used: {error}", Status.UNKNOWN)


def _fail(message: str, status: Status) -> NoReturn:
    console(stderr=True).print(plain(message), soft_wrap=True)
    sys.exit(status)
