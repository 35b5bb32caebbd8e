"""Name patterns with `*`, `?` and `[a-z]`, in any letter case."""

import fnmatch
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeAlias

Matcher: TypeAlias = Callable[[str], bool]


def matches(globs: str | Iterable[str], text: str) -> bool:
    """Whether any of the globs matches the whole text. An empty list matches nothing."""
    return compile_globs(globs)(text)


def compile_globs(globs: str | Iterable[str]) -> Matcher:
    pattern = _pattern((globs,) if isinstance(globs, str) else tuple(globs))
    return lambda text: pattern.match(text.casefold()) is not None


def is_exact(glob: str) -> bool:
    """Whether it surely names one thing."""
    return not any(character in glob for character in "*?[")


class Names:
    """Many names, sorted so that a glob is tried only on those that begin as it does."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names, key=str.casefold)
        self._folded = [name.casefold() for name in self._names]

    def matching(self, globs: Iterable[str]) -> list[str]:
        found: set[int] = set()
        for glob in globs:
            start, *rest = re.split(r"\[.*\]|[*?[]", glob.casefold(), flags=re.DOTALL)
            part = max(rest, key=len, default="")  # far cheaper to look for than the whole pattern
            first, end = (bisect_left(self._folded, start + last) for last in ("", "\U0010ffff"))
            fits = _pattern((glob,)).match
            candidates = enumerate(self._folded[first:end], first)
            found.update([index for index, name in candidates if part in name and fits(name)])
        return [self._names[index] for index in sorted(found)]


@lru_cache(maxsize=4096)
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    # Brackets also stand for themselves: the platform has queues with names like `flow_engine.[0-9]`.
    readings = {reading.casefold() for glob in globs for reading in (glob, glob.replace("[", "[[]"))}
    return re.compile("|".join(map(fnmatch.translate, sorted(readings))) or "(?!)")
