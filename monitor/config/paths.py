"""The files that the settings name: found beside the configuration, and read if they hold a secret."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from monitor.config.fields import MissingSecret, as_list
from monitor.config.layers import SecretFile
from monitor.config.variables import variable_for
from monitor.config.yaml import Document, kind_of, read_text
from monitor.config.yaml.document import KeyPath, dotted
from monitor.config.yaml.shapes import Shape
from monitor.util.problems import FieldError, InputError, Problem
from monitor.util.text import is_quoted

MAX_SECRET_BYTES = 64 * 1024
DEFAULT_FOLDERS = {"rules": "rules.d", "templates": "templates.d"}  # the daemon watches them file by file
_SYSTEMD = re.compile(r"\$\{?((?:CREDENTIALS|STATE)_DIRECTORY)\b\}?")


@dataclass
class NamedFiles:
    document: Document
    folder: Path
    sources: list[Path] = field(default_factory=list)  # those that were read or looked for
    unread: dict[KeyPath, Problem] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def locate(self, written: str) -> Path:
        """Links are not followed: Kubernetes updates a mounted file by pointing its link elsewhere."""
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
        """None for a default folder, which may be missing even if the configuration names it."""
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
