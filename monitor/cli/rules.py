"""`rules list`, `rules lint`, `rules test` and `rules import`."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from monitor.analysis.rule_tests import find_tests, load_tests
from monitor.cli import options
from monitor.cli.backtest import backtest
from monitor.cli.output import ExitStatus, console, fail, plain, print_json, say, table, warn
from monitor.config.load import DEFAULT_FILES, load_settings
from monitor.config.settings import Settings
from monitor.config.yaml import kind_of
from monitor.notify.templates import load_templates
from monitor.rules.entries import files_in, holds_rules, is_test
from monitor.rules.importing import Import
from monitor.rules.loading import load_files, load_rules
from monitor.rules.rule import Rule, Selector
from monitor.service.warnings import setup_warnings
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.native import read_native_alerts
from monitor.util.locale import format_duration, plural
from monitor.util.problems import InputError, Problem

T = TypeVar("T")

app = typer.Typer(help="List, check and test alert rules.", no_args_is_help=True)


def _files(help_text: str) -> Any:
    return typer.Argument(metavar="[FILE]...", help=help_text, show_default=False)


@app.command("list")
def list_rules(config: options.Config = None, as_json: options.Json = False) -> None:
    """Show the rules in force, and where each comes from.

    Example: sysevent-monitor rules list --json
    """
    rule_set = load_rules(_settings(config))
    rules = rule_set.rules + rule_set.disabled
    if as_json:
        print_json([_as_json(rule) for rule in rules])
        return
    listing = table("Rule", "Severity", "By", "When", "From")
    for rule in rules:
        severity = rule.severity if rule.enabled else "disabled"
        origins = ", ".join(map(str, rule.origins))
        cells = (rule.name, severity, ", ".join(rule.by), _in_words(rule), origins)
        listing.add_row(*map(plain, cells), style="" if rule.enabled else "dim")
    listing.columns[0].no_wrap = listing.columns[1].no_wrap = True
    out = console()
    if not out.is_terminal:
        out.width = 10_000  # one line for each rule, however long its condition
    out.print(listing)


@app.command()
def lint(
    files: Annotated[list[Path] | None, _files("Rule files or folders, laid over those in force.")] = None,
    config: options.Config = None,
) -> None:
    """Report every problem in rule files; without any, in the configuration, its rules and its templates.

    Example: sysevent-monitor rules lint rules.d/mail.yaml
    """
    problems: list[Problem] = []

    def attempt(step: Callable[[], T]) -> T | None:
        try:
            return step()
        except InputError as error:
            problems.extend(error.problems)
            return None

    config, named, whole = _split_arguments(config, files or [])
    settings = attempt(lambda: _settings(config))
    if settings:
        rule_set = attempt(lambda: load_rules(settings, named))
    else:  # a broken configuration names no rules, so look where they usually are
        usual = (config or Path()).parent / "rules.d"
        rule_set = attempt(lambda: load_files(named or ([usual] if kind_of(usual) == "folder" else [])))
    if settings and rule_set:
        paths = [*(settings.rules if whole else ()), *named]
        attempt(lambda: load_tests(filter(is_test, files_in(paths)), lambda: rule_set))
    if settings and whole:
        attempt(lambda: load_templates(settings))
    if problems or settings is None or rule_set is None:
        raise InputError(*dict.fromkeys(problems))
    found = setup_warnings(settings, rule_set)
    warn(found)
    warnings = f", {plural(len(found), 'warning')}" if found else ""
    say(f"{plural(len(rule_set.rules), 'rule')}, no errors{warnings}.")


@app.command("test")
def run_tests(
    files: Annotated[
        list[Path] | None,
        _files("Test files or folders. Default: each *_test.yaml beside the rules in force."),
    ] = None,
    config: options.Config = None,
) -> None:
    """Run rule tests: measures over time in, expected alerts out.

    Example: sysevent-monitor rules test rules.d/mail_test.yaml
    """
    found = find_tests(files) if files else list(filter(is_test, find_tests(_settings(config).rules)))
    if not found:
        mend = "Name a test file, or put NAME_test.yaml beside a rule file."
        raise InputError.of("No rule tests were found.", mend)
    tests = load_tests(found, cache(lambda: load_rules(_settings(config))))
    out, failed = console(), 0
    for test in tests:
        differences = test.run()
        failed += bool(differences)
        result = plain("FAIL  ", "bold red") if differences else plain("ok    ", "green")
        out.print(result + plain(f"{test.document.source.name}: {test.case.name}"))
        for difference in differences:
            say(str(difference))
    out.print(f"{len(tests) - failed} passed, {failed} failed.")
    if failed:
        raise typer.Exit(ExitStatus.MATCH)


app.command()(backtest)


@app.command("import")
def import_rules(
    config: options.Config = None,
    instance: options.Instances = None,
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
    output = None if output == options.STANDARD_OUTPUT else output
    if output and kind_of(output):
        raise _taken(output)

    made = Import(can_mail=any(channel.type == "email" for channel in settings.channels.values()))
    for name in options.chosen_instances(settings, instance):
        try:
            with closing(Client(settings.instances[name], time.time)) as client:
                made.add(name, *read_native_alerts(client))
        except ReadError as error:
            fail(f"{name}: {error}\nNothing was imported.")

    if output:
        _write(output, made.text)
    else:
        typer.echo(made.text, nl=False)
    count = plural(len(made.names), "rule")
    say(f"Imported {count} into {output}." if output else f"Imported {count}.", stderr=True)
    if made.notes:
        say("\n  ".join(["Not carried over:", *made.notes]), "yellow", stderr=True)
    elif not made.names:
        say("The instance shows this account no alert configurations. Check its read ACL.", stderr=True)


def _split_arguments(config: Path | None, paths: list[Path]) -> tuple[Path | None, list[Path], bool]:
    """The configuration; the rule files and folders; and whether the whole configuration is to be checked."""
    at_hand = (file for file in files_in(paths) if file in paths or file.parent in paths)
    config = config or next(
        (file for file in at_hand if file.name in DEFAULT_FILES and not holds_rules(file)), None
    )
    if config is None:
        return None, paths, not paths
    real = os.path.realpath(config)
    named, whole = [], not paths
    for path in paths:
        files = files_in([path])
        others = [file for file in files if os.path.realpath(file) != real]
        whole = whole or others != files
        # The configuration's own folder holds much that is no rule file, and is not worth a warning.
        named += [path] if others == files else others
    return config, named, whole


def _settings(config: Path | None) -> Settings:
    return load_settings(config, need_instances=False)


def _globs(selector: Selector) -> dict[str, tuple[str, ...]]:
    return {label: globs for label, globs in asdict(selector).items() if globs}


def _in_words(rule: Rule) -> str:
    parts = [rule.condition]
    if question := rule.question:
        within = f" within {format_duration(question.within)}" if question.within else ""
        parts.append(f"in {question.table} {question.query}".strip() + within)
    for word, selectors in (("only", [rule.selection.match]), ("except", rule.selection.exclude)):
        for globs in filter(None, map(_globs, selectors)):
            parts.append(f"{word} " + " with ".join(f"{label} {', '.join(globs[label])}" for label in globs))
    if rule.clear_when:
        parts.append(f"until {rule.clear_when.text}")
    if rule.pending_for:
        wait = rule.pending_for
        parts.append("two checks running" if wait <= 1 else f"for {format_duration(wait)}")
    if rule.keep_firing_for:
        parts.append(f"keep firing {format_duration(rule.keep_firing_for)}")
    return "; ".join(parts)


def _as_json(rule: Rule) -> dict[str, object]:
    question = rule.question
    return {
        "name": rule.name,
        "kind": rule.kind,
        "enabled": rule.enabled,
        "severity": rule.severity,
        "by": rule.by,
        "match": _globs(rule.selection.match),
        "exclude": [_globs(each) for each in rule.selection.exclude],
        "when": rule.condition,
        "clear_when": rule.clear_when and rule.clear_when.text,
        "for": rule.pending_for,
        "keep_firing_for": rule.keep_firing_for,
        **{key: question and getattr(question, key) for key in ("table", "query", "within", "time_field")},
        "notify": rule.notify,
        "watch_list": rule.watch_list,
        "repeat": rule.repeat,
        "digest": rule.digest,
        "labels": rule.labels,
        "summary": rule.summary and rule.summary.source,
        "runbook_url": rule.runbook_url or None,
        "origins": [str(place) for place in rule.origins],
    }


def _write(path: Path, text: str) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _taken(path) from None
    except OSError as error:
        raise InputError.of(f"Cannot write {path}: {error.strerror}.") from None


def _taken(path: Path) -> InputError:
    return InputError.of(f"{path} already exists.", "Name a new file, or remove that one first.")
