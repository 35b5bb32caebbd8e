"""Loading the settings: the environment over .env over YAML. Each call reads everything afresh."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError

from monitor.config.environment import CONFIG, add_variables, from_dotenv, from_environment, variable_for
from monitor.config.fields import MissingSecret, as_list
from monitor.config.instance import BasicAuth, Instance
from monitor.config.layers import SETTINGS, Layers, SecretFile
from monitor.config.settings import Origin, Settings
from monitor.config.urls import SQLITE
from monitor.config.yaml import Document, kind_of, read_text, read_yaml, validate
from monitor.config.yaml.document import KeyPath, dotted
from monitor.config.yaml.shapes import Shape, shape_of
from monitor.util.locale import format_duration
from monitor.util.problems import FieldError, InputError, Place, Problem
from monitor.util.text import is_quoted

DEFAULT_FILES = ("monitor.yaml", "monitor.yml")
MAX_SECRET_BYTES = 64 * 1024
DEFAULT_FOLDERS = {"rules": "rules.d", "templates": "templates.d"}  # the daemon watches them file by file
_SYSTEMD = re.compile(r"\$\{?((?:CREDENTIALS|STATE)_DIRECTORY)\b\}?")


@dataclass
class NamedFiles:
    """Finds and reads the files that the settings name."""

    document: Document
    folder: Path
    sources: list[Path] = field(default_factory=list)  # those that were read or looked for
    unread: dict[KeyPath, Problem] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def locate(self, written: str) -> Path:
        """Makes a path absolute without following links, which Kubernetes repoints to update a file."""
        text = written.strip()
        if not text or not text.replace("\u3000", " ").isprintable():
            raise FieldError("is not a path", "Write it without quotes, or in single quotes.")
        if found := _SYSTEMD.match(text):
            if not os.environ.get(found[1]):
                mend = "systemd sets it for the service. Elsewhere, set it to the folder yourself."
                raise FieldError(f"needs ${found[1]}, which is not set", mend)
            text = os.environ[found[1]] + text[found.end() :]
        return self.folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user)

    def default_folders(self) -> dict[str, Path]:
        """Those that exist, and that the configuration does not replace."""
        usual = {
            key: self.folder / name for key, name in DEFAULT_FOLDERS.items() if key not in self.document.data
        }
        found = {key: path for key, path in usual.items() if kind_of(path) == "folder"}
        self.sources += (path for key, path in usual.items() if key not in found)
        return found

    def resolve(self, value: Any, shape: Shape, path: KeyPath = ()) -> Any:
        """The same data, with whole paths and with each secret file's text."""
        if isinstance(value, dict) and shape.is_section:
            keys = shape.narrowed(value).keys
            return {
                key: self.resolve(each, shape.entry or keys.get(key, Shape()), (*path, key))
                for key, each in value.items()
            }
        if shape.item and shape.holds(Path):
            found = (self.resolve(each, shape.item, (*path, n)) for n, each in enumerate(as_list(value)))
            return [each for each in found if each is not None]
        is_file = isinstance(value, SecretFile)
        try:
            if isinstance(value, str) and shape.holds(Path):
                return self._existing(value, path)
            value = self._secret(value.path) if is_file else value
        except FieldError as error:
            cause = f"`{dotted(path)}{'_file' if is_file else ''}` {error.cause}."
            self.unread[path] = self.document.problem(path, cause, error.mend)
            return MissingSecret(self.unread[path]) if is_file else value
        if isinstance(value, str) and shape.holds(SecretStr):
            self._check_secret(value, path)
        return value

    def _warn(self, path: KeyPath, text: str) -> None:
        self.warnings.append(str(self.document.problem(path, f"`{dotted(path)}` {text}")))

    def _check_secret(self, secret: str, path: KeyPath) -> None:
        """Warns of signs that it was not read as it was meant."""
        if re.fullmatch(r"\$\{\w+\}", secret):
            self._warn(path, f"is used as it is written: ${{...}} is not expanded. Set {variable_for(path)}.")
        if is_quoted(secret):
            self._warn(path, "starts and ends with a quote, and both are sent as part of it.")
        comment = self.document.comment_after(path)
        # Only a password is likely to hold a # between spaces.
        if comment and (str(path[-1]).endswith("password") or not comment.startswith("# ")):
            self._warn(path, "ends before ` #`, where a comment starts. Put it in single quotes.")

    def _secret(self, written: Any) -> str:
        if not isinstance(written, str):
            raise FieldError("must be the path of one file")
        file = self.locate(written)
        self.sources.append(file)
        try:
            text = read_text(file, limit=MAX_SECRET_BYTES).strip()
        except InputError as error:
            [problem] = error.problems
            # What does not look like a path may be the secret itself, given under the wrong key.
            shown = file if re.fullmatch(r"[/$~.][\w/{}. -]*/[\w. -]+|[a-z_./-]+", written) else "a file"
            raise FieldError(f"names {shown}. {problem.cause.rstrip('.')}", problem.mend) from None
        if not text:
            raise FieldError(f"names {file}, which is empty", "Write the secret in it.")
        return text

    def _existing(self, written: str, path: KeyPath) -> Path | None:
        """Returns a path that exists, or None for a default folder, which may be missing."""
        found, default = self.locate(written), DEFAULT_FOLDERS.get(str(path[0]))
        if default and Path(written.strip()) == Path(default) and not os.path.lexists(found):
            self.sources.append(found)
            self._warn(path, f"names {found}, which does not exist, so it adds no {path[0]}.")
            return None
        if not default:
            self.sources.append(found)
        if not os.path.exists(found):  # noqa: PTH110 (Path's raises when a folder may not be entered)
            mend = f"Create it, or mend the path. A relative path starts at {self.folder}."
            raise FieldError(f"names {found}, which does not exist or cannot be reached", mend)
        if path[0] != "rules" and found.is_dir() != (path[0] == "templates"):
            raise FieldError(f"names {found}, which is not a {'file' if found.is_dir() else 'folder'}")
        return found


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
        raise InputError.of(cause, "Change to another.") from None


def _default_file() -> Path | None:
    found = [Path(name) for name in DEFAULT_FILES if os.path.lexists(name)]
    if len(found) > 1:
        cause = f"Both {' and '.join(DEFAULT_FILES)} are here."
        raise InputError.of(cause, "Remove one, or choose with --config.")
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
