"""Loading the settings: the environment over .env over YAML. Each call reads everything afresh."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from monitor.config import stand_ins
from monitor.config.environment import CONFIG, add_variables, variable_for
from monitor.config.layers import SETTINGS, Merged, Stack, merge
from monitor.config.paths import DEFAULT_FOLDERS, Finder
from monitor.config.settings import Origin, Settings
from monitor.config.urls import SQLITE
from monitor.config.variables import Variable, from_dotenv, from_environment
from monitor.config.yaml import kind_of, read_yaml, validate
from monitor.config.yaml.document import KeyPath
from monitor.util.problems import FieldError, InputError, Place, Problem
from monitor.util.units import format_duration

DEFAULT_FILES = ("monitor.yaml", "monitor.yml")
_CERTIFICATES = ("ca_file", "heartbeat_ca_file", "cert_file", "key_file")


def load_settings(path: Path | None = None, *, need_instances: bool = True) -> Settings:
    """Raises InputError with every problem.

    Without `need_instances` there may be no instance, and a secret that cannot be had is made up. Whoever
    sends one must first look in `origin.unread`.
    """
    here = _working_folder()
    environment = from_environment(os.environ)
    local = from_dotenv(here / ".env")
    named = path or _named_file([*local, *environment])
    file = named or _default_file()
    folder = (here / file).parent if file else here
    documents = read_yaml(file, secret=True) if file else []
    beside = [] if folder.resolve() == here.resolve() else from_dotenv(folder / ".env")

    stack = Stack()
    for document in documents:
        stack.add(document, str(file))
    warnings = add_variables(stack, [*local, *beside, *environment])
    merged = merge(stack.layers)
    finder = Finder(merged, folder, os.environ)
    data = finder.resolve(merged.data, SETTINGS)
    unread = {} if need_instances else _stand_in(data, finder)
    settings = _validated(replace(merged, data=_with_default_folders(data, finder)), stack, finder)
    if need_instances and not settings.instances:
        raise InputError(_no_instance(file))

    sources = [here / name for name in ([named] if named else DEFAULT_FILES)]
    sources += [here / ".env", folder / ".env", *finder.sources]
    warnings += [*finder.warnings, *_warnings(settings)]
    origin = Origin(merged, tuple(dict.fromkeys(sources)), tuple(warnings), unread)
    return _with_database_found(settings, merged, finder).loaded_from(origin)


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        cause = f"The working folder cannot be used: {error.strerror}."
        raise InputError(Problem(cause, "Change to another.")) from None


def _named_file(variables: list[Variable]) -> Path | None:
    named = [variable.value.strip() for variable in variables if variable.name == CONFIG]
    return Path(named[-1]) if named else None


def _default_file() -> Path | None:
    found = [Path(name) for name in DEFAULT_FILES if os.path.lexists(name)]
    if len(found) > 1:
        cause = f"Both {' and '.join(DEFAULT_FILES)} are here."
        raise InputError(Problem(cause, "Remove one, or choose with --config."))
    return found[0] if found else None


def _stand_in(data: dict[str, Any], finder: Finder) -> dict[KeyPath, Problem]:
    """What is missing where a secret was made up. A file that is out of reach is only a warning then."""
    unread = {at: finder.problems.pop(at) for at in list(finder.problems) if at[-1] in _CERTIFICATES}
    absent = {}
    for at in stand_ins.fill(data):
        if at in finder.problems:
            unread[at] = finder.problems.pop(at)
        else:
            cause = f"`{'.'.join(map(str, at))}` is missing or empty."
            absent[at] = finder.document.problem(at, cause, f"Add it, or set {variable_for(at)}.")
    finder.warnings += (f"{problem.place}: {problem.cause}" for problem in unread.values())
    return unread | absent


def _with_default_folders(data: dict[str, Any], finder: Finder) -> dict[str, Any]:
    for key, name in DEFAULT_FOLDERS.items():
        if key not in data and kind_of(finder.folder / name) == "folder":
            data = {**data, key: finder.folder / name}
        elif key not in data:
            finder.sources.append(finder.folder / name)
    return data


def _validated(merged: Merged, stack: Stack, finder: Finder) -> Settings:
    problems = [*stack.problems, *finder.problems.values()]
    try:
        settings = validate(Settings, merged)
    except InputError as error:
        # A secret file that could not be read also fails as a value, which tells nothing new.
        told = {problem.place for problem in finder.problems.values()}
        problems += (problem for problem in error.problems if problem.place not in told)
    if problems:
        raise InputError(*problems)
    return settings


def _no_instance(file: Path | None) -> Problem:
    variables = "set SYSEVENT_URL, SYSEVENT_USERNAME and SYSEVENT_PASSWORD."
    if file is None:
        cause = "No instance is configured, and there is no monitor.yaml here."
        return Problem(cause, f"Run `sysevent-monitor init`, name a file with --config, or {variables}")
    mend = f"Add `instances`, as in the file that `sysevent-monitor init` writes, or {variables}"
    return Problem("No instance is configured.", mend, Place(str(file)))


def _with_database_found(settings: Settings, merged: Merged, finder: Finder) -> Settings:
    address = settings.database.get_secret_value()
    if not address.startswith(SQLITE):
        return settings
    try:
        file = finder.locate(address.removeprefix(SQLITE))
    except FieldError as error:
        raise InputError(merged.problem(("database",), f"`database` {error.cause}.", error.mend)) from None
    return settings.model_copy(update={"database": SecretStr(f"{SQLITE}{file}")})


def _warnings(settings: Settings) -> Iterator[str]:
    if settings.interval < 60:
        every = format_duration(settings.interval)
        yield f"`interval` is {every}. Checks less than 1m apart can burden a real instance."
