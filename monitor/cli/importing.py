"""`rules import`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import STANDARD_OUTPUT, ConfigOption, ExitStatus, console, plain
from monitor.cli.instances import InstancesOption, chosen_instances
from monitor.config.load import load_settings
from monitor.config.yaml import kind_of
from monitor.rules.importing import Import
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.native import read_native_alerts
from monitor.util.problems import InputError, Problem
from monitor.util.units import plural


def import_rules(
    config: ConfigOption = None,
    instance: InstancesOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A new file. Default: print.", show_default=False
        ),
    ] = None,
) -> None:
    """Write an instance's own event alert configurations as table rules. Overwrites no file.

    Example: sysevent-monitor rules import --instance prod --output rules.d/native.yaml
    """

    settings = load_settings(config)
    output = None if output == STANDARD_OUTPUT else output
    if output and kind_of(output):
        raise _taken(output)

    messages = console(stderr=True)
    made = Import(can_mail=any(channel.type == "email" for channel in settings.channels.values()))
    for name in chosen_instances(settings, instance):
        try:
            with closing(Client(settings.instances[name], time.time)) as client:
                made.add(name, *read_native_alerts(client))
        except ReadError as error:
            messages.print(plain(f"{name}: {error}", "red"))
            messages.print("Nothing was imported.")
            raise typer.Exit(ExitStatus.UNKNOWN) from None

    if output:
        _write(output, made.text)
    else:
        typer.echo(made.text, nl=False)
    count = plural(len(made.names), "rule")
    messages.print(plain(f"Imported {count} into {output}." if output else f"Imported {count}."))
    if made.notes:
        messages.print(plain("\n  ".join(["Not carried over:", *made.notes]), "yellow"))
    elif not made.names:
        messages.print("The instance shows this account no alert configurations. Check its read ACL.")


def _write(path: Path, text: str) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _taken(path) from None
    except OSError as error:
        raise InputError(Problem(f"Cannot write {path}: {error.strerror}.")) from None


def _taken(path: Path) -> InputError:
    return InputError(Problem(f"{path} already exists.", "Name a new file, or remove that one first."))
