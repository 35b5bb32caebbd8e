"""What a condition means, in a logic with three values: true, false and None for unknown."""

import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

from monitor.model.measures import Values

# The second argument names the measures that are absent: without a value, yet not unknown.
Judge: TypeAlias = Callable[[Values, Collection[str]], bool | None]

_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}


@dataclass(frozen=True)
class Comparison:
    name: str
    sign: str
    other: float | str  # a threshold, or another measure

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name, self.other) if isinstance(self.other, str) else (self.name,)

    @cached_property
    def judge(self) -> Judge:
        name, other, compare = self.name, self.other, _OPERATORS[self.sign]
        if not isinstance(other, str):
            threshold = other

            def with_threshold(values: Values, absent: Collection[str]) -> bool | None:
                value = values[name]
                if value is None:
                    return False if name in absent else None
                return compare(value, threshold)

            return with_threshold
        other_name = other

        def with_measure(values: Values, absent: Collection[str]) -> bool | None:
            left, right = values[name], values[other_name]
            if left is not None and right is not None:
                return compare(left, right)
            lacking = (left is None and name in absent) or (right is None and other_name in absent)
            return False if lacking else None

        return with_measure

    def reasons(self, values: Values, absent: Collection[str], result: bool) -> tuple[str, ...]:
        """The measures that give it this result; none if it has another."""
        return self.names if self.judge(values, absent) is result else ()

    def comparisons(self, negated: bool) -> Iterator[tuple["Comparison", bool]]:
        yield self, negated


@dataclass(frozen=True)
class Negation:
    part: "Node"

    @cached_property
    def judge(self) -> Judge:
        inner = self.part.judge
        return lambda values, absent: None if (result := inner(values, absent)) is None else not result

    def reasons(self, values: Values, absent: Collection[str], result: bool) -> tuple[str, ...]:
        return self.part.reasons(values, absent, not result)

    def comparisons(self, negated: bool) -> Iterator[tuple[Comparison, bool]]:
        return self.part.comparisons(not negated)


@dataclass(frozen=True)
class Junction:
    """`or`, which one true part decides, or `and`, which one false part decides."""

    decisive: bool
    parts: tuple["Node", ...]

    @cached_property
    def judge(self) -> Judge:
        decisive, judges = self.decisive, [part.judge for part in self.parts]

        def judge(values: Values, absent: Collection[str]) -> bool | None:
            result: bool | None = not decisive
            for each in judges:
                outcome = each(values, absent)
                if outcome is decisive:
                    return decisive
                if outcome is None:
                    result = None
            return result

        return judge

    def reasons(self, values: Values, absent: Collection[str], result: bool) -> tuple[str, ...]:
        names: tuple[str, ...] = ()
        for part in self.parts:
            found = part.reasons(values, absent, result)
            if not found and result is not self.decisive:
                return ()
            names += found
        return names

    def comparisons(self, negated: bool) -> Iterator[tuple[Comparison, bool]]:
        for part in self.parts:
            yield from part.comparisons(negated)


Node: TypeAlias = Comparison | Negation | Junction


@dataclass(frozen=True)
class Condition:
    text: str
    root: Node

    @property
    def judge(self) -> Judge:
        return self.root.judge

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The measures that it names, in order."""
        return tuple(dict.fromkeys(name for each, _ in self.root.comparisons(False) for name in each.names))

    @cached_property
    def falling(self) -> frozenset[str]:
        """The measures that only ever make it true by being low."""
        low: set[str] = set()
        high: set[str] = set()
        for each, negated in self.root.comparisons(False):
            below = each.sign in ("<", "<=") or (each.sign == "==" and each.other == 0)
            sides = (low, high) if below != negated else (high, low)
            for side, name in zip(sides, each.names, strict=False):
                side.add(name)
        return frozenset(low - high)

    def grounds(self, values: Values, absent: Collection[str]) -> frozenset[str]:
        """For values on which it is true: the measures that make it so."""
        names = _as_set(self.root.reasons(values, absent, True))
        if names.isdisjoint(absent):
            return names
        return names.difference(name for name in absent if values.get(name) is None)


@lru_cache(maxsize=1024)  # thousands of findings have the same few grounds
def _as_set(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(names)


NEVER = Condition("", Junction(True, ()))
