"""The files that the settings name: found beside the configuration, and read if they hold a secret."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from monitor.config.fields import as_list
from monitor.config.layers import SecretFile
from monitor.config.secrets import secret_warnings
from monitor.config.yaml import Document, read_text
from monitor.config.yaml.document import KeyPath
from monitor.config.yaml.shapes import Shape
from monitor.util.problems import FieldError, InputError, Problem

MAX_SECRET_BYTES = 64 * 1024
_SYSTEMD = re.compile(r"\$\{?((?:CREDENTIALS|STATE)_DIRECTORY)\b\}?")
DEFAULT_FOLDERS = {"rules": "rules.d", "templates": "templates.d"}  # the daemon watches them file by file


@dataclass
class Finder:
    document: Document
    folder: Path
    environ: Mapping[str, str] = field(repr=False)
    sources: list[Path] = field(default_factory=list)
    problems: dict[KeyPath, Problem] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def locate(self, written: str) -> Path:
        """Links are not followed: Kubernetes updates a mounted file by pointing its link elsewhere."""
        text = written.strip()
        if not text or not text.replace("\u3000", " ").isprintable():
            raise FieldError("is not a path", "Write it without quotes, or in single quotes.")
        if found := _SYSTEMD.match(text):
            if not self.environ.get(found[1]):
                mend = "systemd sets it for the service. Elsewhere, set it to the folder yourself."
                raise FieldError(f"needs ${found[1]}, which is not set", mend)
            text = self.environ[found[1]] + text[found.end() :]
        return self.folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user)

    def resolve(self, value: Any, shape: Shape, path: KeyPath = ()) -> Any:
        """The same data, with whole paths and with each secret file's text."""
        if isinstance(value, dict) and (shape.models or shape.entry):
            keys = shape.narrowed(value).keys
            return {
                key: self.resolve(each, shape.entry or keys.get(key, Shape()), (*path, key))
                for key, each in value.items()
            }
        if shape.item and shape.holds(Path):
            named = [
                (n, each) for n, each in enumerate(as_list(value)) if not self._skipped(each, (*path, n))
            ]
            return [self.resolve(each, shape.item, (*path, n)) for n, each in named]
        name = ".".join(step for step in path if isinstance(step, str))
        try:
            if isinstance(value, SecretFile):
                name += "_file"
                value = self._secret(value.path)
            elif isinstance(value, str) and shape.holds(Path):
                return None if self._skipped(value, path) else self._existing(value, path[0])
        except FieldError as error:
            self.problems[path] = self.document.problem(path, f"`{name}` {error.cause}.", error.mend)
        if isinstance(value, str) and shape.holds(SecretStr):
            for misreading in secret_warnings(value, path, self.document.spot(path)):
                self._warn(path, f"`{name}` {misreading}")
        return value

    def _warn(self, path: KeyPath, text: str) -> None:
        self.warnings.append(str(self.document.problem(path, text)))

    def _skipped(self, written: Any, path: KeyPath) -> bool:
        """A default folder may be missing, whether or not the configuration spells its name out."""
        name = DEFAULT_FOLDERS.get(str(path[0]))
        if not (name and isinstance(written, str) and Path(written.strip()) == Path(name)):
            return False
        folder = self.folder / name
        if os.path.lexists(folder):
            return False
        self.sources.append(folder)
        self._warn(path, f"`{path[0]}` names {folder}, which does not exist, so it adds no {path[0]}.")
        return True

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

    def _existing(self, written: str, section: str | int) -> Path:
        found = self.locate(written)
        if section not in DEFAULT_FOLDERS:
            self.sources.append(found)
        if not os.path.exists(found):  # noqa: PTH110 (Path's raises when a folder may not be entered)
            mend = f"Create it, or mend the path. A relative path starts at {self.folder}."
            raise FieldError(f"names {found}, which does not exist or cannot be reached", mend)
        if section != "rules" and found.is_dir() != (section == "templates"):
            raise FieldError(f"names {found}, which is not a {'file' if found.is_dir() else 'folder'}")
        return found
