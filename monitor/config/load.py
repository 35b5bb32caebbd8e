"""Loading the settings: the environment over .env over YAML. Each call reads everything afresh."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError

from monitor.config.environment import CONFIG, add_variables
from monitor.config.fields import MissingSecret
from monitor.config.instance import BasicAuth, Instance
from monitor.config.layers import SETTINGS, Layers
from monitor.config.paths import DEFAULT_FOLDERS, NamedFiles
from monitor.config.settings import Origin, Settings
from monitor.config.urls import SQLITE
from monitor.config.variables import from_dotenv, from_environment, variable_for
from monitor.config.yaml import Document, read_yaml, validate
from monitor.config.yaml.document import KeyPath, dotted
from monitor.config.yaml.shapes import shape_of
from monitor.util.problems import FieldError, InputError, Place, Problem
from monitor.util.units import format_duration

DEFAULT_FILES = ("monitor.yaml", "monitor.yml")


def load_settings(path: Path | None = None, *, need_instances: bool = True) -> Settings:
    """Raises InputError.

    Without `need_instances` there may be no instance. A secret that cannot be had is then an error only when
    it is used, and `origin.unread` lists it.
    """
    here = _working_folder()
    environment, local = from_environment(os.environ), from_dotenv(here / ".env")
    chosen = [Path(each.value.strip()) for each in (*local, *environment) if each.name == CONFIG]
    named = path or next(reversed(chosen), None)
    file = named or _default_file()
    folder = (here / file).parent if file else here

    layers = Layers()
    layers.add(read_yaml(file, secret=True) if file else [])
    beside = [] if folder.resolve() == here.resolve() else from_dotenv(folder / ".env")
    warnings = add_variables(layers, local, beside, environment)
    merged = layers.merged()
    files = NamedFiles(merged, folder)
    data = files.resolve(merged.data, SETTINGS) | files.default_folders()
    logins = {} if need_instances else _defer_logins(data, merged)
    problems = [
        problem
        for at, problem in files.unread.items()
        if need_instances or at[0] in ("database", *DEFAULT_FOLDERS)
    ]
    try:
        settings = validate(Settings, replace(merged, data=data))
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*problems)
    if need_instances and not settings.instances:
        raise InputError(_no_instance(file))

    warnings += [*files.warnings, *(f"{each.place}: {each.cause}" for each in files.unread.values())]
    if settings.interval < 60:
        every = format_duration(settings.interval)
        warnings.append(f"`interval` is {every}. Checks less than 1m apart can burden a real instance.")
    sources = [here / name for name in ([named] if named else DEFAULT_FILES)]
    sources += [here / ".env", folder / ".env", *files.sources]
    origin = Origin(merged, tuple(dict.fromkeys(sources)), tuple(warnings), files.unread | logins)
    return _with_database_found(settings, files).loaded_from(origin)


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        cause = f"The working folder cannot be used: {error.strerror}."
        raise InputError(Problem(cause, "Change to another.")) from None


def _default_file() -> Path | None:
    found = [Path(name) for name in DEFAULT_FILES if os.path.lexists(name)]
    if len(found) > 1:
        cause = f"Both {' and '.join(DEFAULT_FILES)} are here."
        raise InputError(Problem(cause, "Remove one, or choose with --config."))
    return found[0] if found else None


def _defer_logins(data: dict[str, Any], document: Document) -> dict[KeyPath, Problem]:
    """Makes each login that is incomplete, but otherwise right, an error only when it is used."""
    deferred: dict[KeyPath, Problem] = {}
    instances = data.get("instances")
    for name, instance in list(instances.items()) if isinstance(instances, dict) else ():
        if instance in ({}, {"auth": {}}):  # as `init` leaves it
            del data["instances"][name]
        elif isinstance(instance, dict) and (key := _missing_login_key(instance)):
            at = ("instances", name, "auth", key)
            cause, mend = f"`{dotted(at)}` is missing or empty.", f"Add it, or set {variable_for(at)}."
            deferred[at] = document.problem(at, cause, mend)
            instance["auth"] = BasicAuth.model_construct(username="", password=MissingSecret(deferred[at]))
    return deferred


def _missing_login_key(instance: dict[str, Any]) -> str | None:
    """The last key that its login lacks, if nothing else is wrong with the login."""
    try:
        Instance.model_validate(shape_of(Instance).respell({"auth": {}} | instance))
    except ValidationError as error:
        errors = [each for each in error.errors() if each["loc"][:1] == ("auth",)]
        if errors and all(each["type"] == "missing" for each in errors):
            return str(errors[-1]["loc"][-1])
    return None


def _no_instance(file: Path | None) -> Problem:
    variables = "set SYSEVENT_URL, SYSEVENT_USERNAME and SYSEVENT_PASSWORD."
    if file is None:
        cause = "No instance is configured, and there is no monitor.yaml here."
        return Problem(cause, f"Run `sysevent-monitor init`, name a file with --config, or {variables}")
    mend = f"Add `instances`, as in the file that `sysevent-monitor init` writes, or {variables}"
    return Problem("No instance is configured.", mend, Place(str(file)))


def _with_database_found(settings: Settings, files: NamedFiles) -> Settings:
    address = settings.database.get_secret_value()
    if not address.startswith(SQLITE):
        return settings
    try:
        file = files.locate(address.removeprefix(SQLITE))
    except FieldError as error:
        problem = files.document.problem(("database",), f"`database` {error.cause}.", error.mend)
        raise InputError(problem) from None
    return settings.model_copy(update={"database": SecretStr(f"{SQLITE}{file}")})
