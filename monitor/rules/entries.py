"""Finds rule files and reads their entries."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from monitor.config.yaml import Document, read_yaml, validate
from monitor.config.yaml.document import KeyPath, Spot, fold
from monitor.config.yaml.validation import MAX_PROBLEMS
from monitor.rules.schema import RuleEntry, RuleFile
from monitor.util.problems import InputError, Place, Problem

# Notes, what editors and package managers leave behind, and what was plainly set aside.
_NOT_MEANT = re.compile(
    r"(readme|licen[cs]e)\b.*|#.*#|.*(~|\.(md|bak|backup|old|orig|rej|save|sw[op]|tmp|disabled|off|dpkg-\w+|rpm\w+))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    """One item of a `rules` list, and where it stands."""

    keys: RuleEntry
    document: Document
    index: int
    refused: tuple[str, ...] = ()  # keys that were left out for a mistake in them

    @property
    def place(self) -> Place:
        place = self.problem(("name",), "").place
        return replace(place, column=None) if place else Place(self.document.source.name)

    def problem(self, at: KeyPath, cause: str, mend: str = "", **where: Any) -> Problem:
        return self.document.problem(("rules", self.index, *at), cause, mend, **where)

    def spot(self, key: str) -> Spot | None:
        return self.document.spot(("rules", self.index, key))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_test(path: Path) -> bool:
    return is_yaml(path) and path.stem.lower().endswith("_test")


def holds_rules(path: Path) -> bool:
    return any(read_entries(path, []))


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The named files, and the YAML files below the named folders in name order, each once."""
    return _walk(paths, is_yaml)


def passed_over(paths: Sequence[Path]) -> Iterator[Problem]:
    """The files below these folders that are not read, though they may have been meant as rules."""
    read = set(map(os.path.realpath, files_in(paths)))
    for path in _walk(paths, lambda path: not _NOT_MEANT.fullmatch(path.name)):
        if os.path.realpath(path) not in read:
            cause = "This file is not read, since its name does not end in .yaml or .yml."
            yield Problem(cause, "Rename it, or move it out of the folder.", Place(str(path)))


def _walk(paths: Iterable[Path], wanted: Callable[[Path], bool]) -> list[Path]:
    """What is hidden is skipped: editors' lock files, and the `..data` folders of a Kubernetes ConfigMap."""
    seen: set[str] = set()

    def walk(path: Path, *, named: bool) -> Iterator[Path]:
        real = os.path.realpath(path)
        if real in seen:
            return
        if os.path.isdir(path):  # noqa: PTH112 - it does not raise, and reading the file will say what is wrong
            seen.add(real)
            for child in _children(path):
                yield from walk(child, named=False)
        elif named or wanted(path):
            seen.add(real)
            yield path

    return [file for path in paths for file in walk(path, named=True)]


def _children(folder: Path) -> list[Path]:
    try:
        shown = [path for path in folder.iterdir() if path.name[0] != "." and path.name != "lost+found"]
    except OSError as error:
        mend = "Let the user that runs sysevent-monitor read it."
        problem = Problem(f"The folder cannot be read: {error.strerror}.", mend, Place(str(folder)))
        raise InputError(problem) from None
    return sorted(shown, key=lambda path: (path.name.casefold(), path.name))


def read_entries(path: Path, problems: list[Problem]) -> Iterator[Entry]:
    """Adds what is wrong to `problems`, and yields all that can still be checked."""
    try:
        documents = read_yaml(path)
    except InputError as error:
        problems += error.problems
        return
    for document in documents:
        if isinstance(document.data, dict) and {"instances", "channels"} & set(map(fold, document.data)):
            cause = "This is a configuration, not a rule file."  # and so no line of it may be quoted
            mend = "Name it with --config, and keep rule files in a folder of their own."
            problems.append(Problem(cause, mend, Place(str(path))))
            return
        if isinstance(document.data, list) or (isinstance(document.data, dict) and "name" in document.data):
            mend = "Put `rules:` on the first line, and below it each rule after a dash."
            problems.append(document.problem((), "The file does not begin with `rules:`.", mend))
            continue
        try:
            rules = validate(RuleFile, document).rules
        except InputError as error:
            problems += error.problems
            yield from islice(_salvage(document), MAX_PROBLEMS)
        else:
            yield from (Entry(keys, document, index) for index, keys in enumerate(rules))


def _salvage(document: Document) -> Iterator[Entry]:
    """The entries without their refused keys, so that one mistake does not hide the next."""
    top = document.data if isinstance(document.data, dict) else {}
    items = next((value for key, value in top.items() if fold(key) == "rules"), None)
    for index, item in enumerate(items if isinstance(items, list) else [items]):
        if not isinstance(item, dict):
            continue
        kept = item if _read(item, document) else {key: item[key] for key in item if fold(key) == "name"}
        for key in (key for key in item if key not in kept):
            if _read({**kept, key: item[key]}, document):
                kept[key] = item[key]
        if keys := _read(kept, document):
            yield Entry(keys, document, index, refused=tuple(key for key in item if key not in kept))


def _read(item: dict[str, Any], document: Document) -> RuleEntry | None:
    with suppress(InputError):
        return validate(RuleEntry, Document(item, document.source))
    return None
