"""`doctor`: prove access and assumptions, and say how to mend what fails."""

import time
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from typing import Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor import __version__
from monitor.cli import options
from monitor.cli.output import ExitStatus, console, plain, print_json, warn
from monitor.config.load import load_settings
from monitor.queries.native_alerts import CONFIGURATIONS
from monitor.rules.loading import load_rules
from monitor.service.doctor import Step, examine, examine_database
from monitor.service.warnings import setup_warnings
from monitor.servicenow.api.client import Client
from monitor.util.locale import format_duration

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}
_LONG_NAMED = ("Optional tables", "Secrets", "Table rules")


def doctor(
    config: options.Config = None, instance: options.Instances = None, as_json: options.Json = False
) -> None:
    """Test the database, the account and what is assumed of the instance, and say what would fire.

    Exits with 3 when something required fails. The JSON holds no secrets, so it can go in a bug report.

    Example: sysevent-monitor doctor --instance prod
    """
    settings = load_settings(config)
    rules = load_rules(settings)
    warn(setup_warnings(settings, rules))
    reports: list[dict[str, Any]] = []
    names, database = options.chosen_instances(settings, instance), examine_database(settings)
    for name in names:
        target = settings.instances[name]
        with closing(Client(target, time.time)) as client:
            taken = chain([database], examine(client, name, settings, rules, time.time))
            if as_json:
                steps = list(taken)
            else:
                out = console()
                out.print(Text.assemble("\n" if reports else "", (name, "bold"), "  ", plain(target.url)))
                steps = _show(out, taken)
                _conclude(out, steps)
        reports.append(_as_json(name, target.auth.type, client.requests, steps))
    if as_json:
        print_json({"version": __version__, "instances": reports})
    raise typer.Exit(
        ExitStatus.OK if all(report["status"] == "ok" for report in reports) else ExitStatus.UNKNOWN
    )


def _as_json(name: str, auth: str, requests: int, steps: list[Step]) -> dict[str, Any]:
    return {
        "name": name,
        "status": "failed" if any(step.outcome == "failed" for step in steps) else "ok",
        "auth": auth,
        "requests": requests,
        "steps": [
            {
                "section": step.section,
                "name": step.name,
                "outcome": step.outcome,
                "detail": step.detail,
                "mend": step.mend or None,
                "seconds": None if step.seconds is None else round(step.seconds, 3),
            }
            for step in steps
        ],
    }


def _show(out: Console, taken: Iterable[Step]) -> list[Step]:
    """Prints each step as it comes, since a query can take a minute."""
    steps: list[Step] = []
    for step in taken:
        if not steps or steps[-1].section != step.section:
            out.print(Text(f"\n{step.section}", "bold"))
        steps.append(step)
        said = plain(step.detail)
        if step.seconds is not None and step.section == "Queries":
            said.append(f" ({format_duration(step.seconds)})", "dim")
        to_copy = "\n" in step.mend or step.mend.startswith("http")
        if step.mend and not to_copy:
            said.append("\n").append(plain(step.mend, "bold"))
        row = Table.grid(padding=(0, 1))
        row.add_column(width=9)
        row.add_column(min_width=28 if step.section in _LONG_NAMED else 16, no_wrap=True)
        row.add_column(overflow="fold")
        row.add_row(Text(f"  {step.outcome}", _STYLES[step.outcome]), step.name, said)
        out.print(row, soft_wrap=False)
        if to_copy:  # neither indented nor folded
            out.print(plain(step.mend), soft_wrap=True)
    return steps


def _conclude(out: Console, steps: list[Step]) -> None:
    outcomes = [step.outcome for step in steps]
    out.print()
    if "failed" in outcomes:
        out.print(Text.assemble(("Not ready.", "bold red"), " Mend what failed, then run doctor again."))
    else:
        rest = " The warnings do not stop it." if "warning" in outcomes else ""
        out.print(Text.assemble(("Ready.", "bold green"), f" The monitor can watch this instance.{rest}"))
    if any(step.name == CONFIGURATIONS and step.outcome == "ok" for step in steps):
        out.print("To bring in its own alert conditions: sysevent-monitor rules import")
