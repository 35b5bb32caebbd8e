"""Finds rule files and reads their entries."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monitor.config.fields import Listed, Section, as_list
from monitor.config.yaml import Document, read_yaml, validate
from monitor.config.yaml.document import KeyPath, fold
from monitor.config.yaml.files import unreadable
from monitor.config.yaml.validation import MAX_PROBLEMS, validate_part
from monitor.rules.schema import RuleEntry
from monitor.util.problems import InputError, Place, Problem

NAMED_AS_TESTS = "These rules are not in force, since a name that ends in _test marks a file of tests."
# Notes, what editors and package managers leave behind, and what was plainly set aside.
_NOT_RULES = re.compile(
    r"(readme|licen[cs]e)\b.*|#.*#|.*(~|\.(md|bak|backup|old|orig|rej|save|sw[op]|tmp|disabled|off|dpkg-\w+|rpm\w+))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    """One item of a `rules` list, and where it stands."""

    keys: RuleEntry
    document: Document
    index: int

    @property
    def place(self) -> Place:
        place = self.problem(("name",), "").place
        return replace(place, column=None) if place else Place(self.document.source.name)

    def problem(self, at: KeyPath, cause: str, mend: str = "", **where: Any) -> Problem:
        return self.document.problem(("rules", self.index, *at), cause, mend, **where)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_test(path: Path) -> bool:
    return is_yaml(path) and path.stem.lower().endswith("_test")


def holds_rules(path: Path) -> bool:
    """Whether it has rules, well formed or not, as opposed to tests or the settings' list of rule files."""
    try:
        sections = [document.data for document in read_yaml(path) if isinstance(document.data, dict)]
    except InputError:
        return False
    lists = (value for section in sections for key, value in section.items() if fold(key) == "rules")
    return any(isinstance(item, dict) for value in lists for item in as_list(value))


def skipped_files(paths: Sequence[Path]) -> Iterator[Problem]:
    """A warning for each file below these folders that is not loaded, but may be meant as rules."""
    files = files_in(paths)
    for path in filter(holds_rules, filter(is_test, files)):
        yield Problem(NAMED_AS_TESTS, "Rename the file.", Place(str(path)))
    read = set(map(os.path.realpath, files))
    for path in files_in(paths, lambda path: not _NOT_RULES.fullmatch(path.name)):
        if os.path.realpath(path) not in read:
            cause = "This file is not read, since its name does not end in .yaml or .yml."
            yield Problem(cause, "Rename it, or move it out of the folder.", Place(str(path)))


def files_in(paths: Iterable[Path], wanted: Callable[[Path], bool] = is_yaml) -> list[Path]:
    """The named files, and the wanted ones below the named folders in name order, each once.

    Links are followed. What is hidden is skipped: editors' lock files, and the `..data` folders of a
    Kubernetes ConfigMap.
    """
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
        raise unreadable(folder, error) from None
    return sorted(shown, key=lambda path: (path.name.casefold(), path.name))


def read_entries(path: Path, problems: list[Problem]) -> Iterator[Entry]:
    """The entries that are well formed. What is wrong with the others is added to `problems`."""
    try:
        for document in read_yaml(path):
            for index, item in enumerate(_items(document)):
                try:
                    yield Entry(validate_part(RuleEntry, item, document, ("rules", index)), document, index)
                except InputError as error:
                    problems += error.problems
                    if len(problems) >= MAX_PROBLEMS:
                        return
    except InputError as error:
        problems += error.problems


class _Items(Section):
    """A rule file whose entries are not checked yet, so that a broken one hides no other."""

    rules: Listed[Any] = ()


def _items(document: Document) -> tuple[Any, ...]:
    data = document.data
    if isinstance(data, dict) and {"instances", "channels"} & set(map(fold, data)):
        cause = "This is a configuration, not a rule file."  # and so no line of it may be quoted
        mend = "Name it with --config, and keep rule files in a folder of their own."
        raise InputError.of(cause, mend, Place(document.source.name))
    if isinstance(data, list) or (isinstance(data, dict) and "name" in data):
        mend = "Put `rules:` on the first line, and below it each rule after a dash."
        raise InputError(document.problem((), "The file does not begin with `rules:`.", mend))
    return validate(_Items, document).rules
