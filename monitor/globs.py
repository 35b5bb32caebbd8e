"""Name patterns with `*`, `?` and `[a-z]`, in any letter case."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeAlias

Matcher: TypeAlias = Callable[[str], bool]


def matches(globs: str | Iterable[str], text: str) -> bool:
    """Whether any of the globs matches the whole text. An empty list matches nothing."""
    return compile_globs(globs)(text)


def compile_globs(globs: str | Iterable[str]) -> Matcher:
    return _compile((globs,) if isinstance(globs, str) else tuple(globs))


def is_exact(glob: str) -> bool:
    """Whether it surely names one thing."""
    return not any(character in glob for character in "*?[")


@lru_cache(maxsize=1024)
def _compile(globs: tuple[str, ...]) -> Matcher:
    # Brackets also stand for themselves: the platform has queues with names like `flow_engine.[0-9]`.
    readings = {reading.casefold() for glob in globs for reading in (glob, glob.replace("[", "[[]"))}
    pattern = re.compile("|".join(map(fnmatch.translate, sorted(readings))) or "(?!)")
    return lambda text: pattern.match(text.casefold()) is not None
