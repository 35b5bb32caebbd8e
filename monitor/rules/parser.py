"""Reads a condition, however a person spelt it, and checks its names and units."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal, TypeAlias

from monitor.model.measures import MEASURES, Unit, measures_from, unit_of
from monitor.rules.conditions import Comparison, Condition, Junction, Negation, Node
from monitor.util.problems import nearest
from monitor.util.times import DURATION_UNITS

# fmt: off
_SIGNS = {
    ">=": ">=", "=>": ">=", "≥": ">=", "≧": ">=", "<=": "<=", "=<": "<=", "≤": "<=", "≦": "<=",
    "==": "==", "!=": "!=", "<>": "!=", "≠": "!=", "=": "==", ">": ">", "<": "<",
}
# fmt: on
_MARKS = {"&&": "and", "||": "or", "!": "not", "(": "(", ")": ")"}
_SYMBOL = re.compile("|".join(map(re.escape, [*_SIGNS, *_MARKS])))
_WORD = re.compile(r"[^\W\d][\w.]*")
_AMOUNT = re.compile(r"(-?\.?[0-9][0-9,_.]*)(?:(\s*)(%|[^\W\d_]+))?\s*")
_NUMBER = re.compile(r"-?(?:[0-9]{1,15}|[1-9][0-9]{0,2}(?:[,_][0-9]{3}){1,4}|(?=\.))(?:\.[0-9]{1,17})?")
INVISIBLE = "\u200b\u2060\ufeff"  # they come along with text pasted from a web page
MAX_LENGTH = 2000
MAX_NESTING = 20
FIELD = re.compile(r"[a-z_][a-z0-9_]*(?:\.[a-z_][a-z0-9_]*)*")  # a column, or a dot-walk to one

Subject: TypeAlias = Literal["events", "events and jobs", "queues", "table"]  # what a rule's groups hold

_TABLE_FIGURES = ("count", "oldest")
_FUNCTIONS = ("min", "max", "avg", "sum")
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_KINDS: dict[Unit, str] = {"count": "a plain number", "seconds": "a duration", "ratio": "a ratio"}
_EXAMPLES: dict[Unit, str] = {"count": "100", "seconds": "5m", "ratio": "5%"}


class ConditionError(ValueError):
    def __init__(self, cause: str, mend: str, offset: int) -> None:
        super().__init__(cause)
        self.cause = cause
        self.mend = mend
        self.offset = offset  # of the character at fault, from 0


@dataclass(frozen=True)
class Token:
    kind: Literal["name", "amount", "sign", "mark", "end"]
    text: str
    offset: int
    value: float = 0
    unit: Unit | None = None  # None: a bare number


def tokenize(text: str) -> Iterator[Token]:
    plain = "".join(map(_plain, text))
    at = 0
    while at < len(plain):
        if plain[at].isspace():
            at += 1
        elif _AMOUNT.match(plain, at):
            token, at = _amount(plain, at)
            yield token
        elif found := _WORD.match(plain, at):
            yield Token("mark" if found[0] in ("and", "or", "not") else "name", found[0], at)
            at = found.end()
        elif found := _SYMBOL.match(plain, at):
            yield Token("sign" if found[0] in _SIGNS else "mark", (_SIGNS | _MARKS)[found[0]], at)
            at = found.end()
        else:
            mend = "A condition has comparisons, and, or, not and brackets, but no arithmetic or quotes."
            raise ConditionError(f"`{text[at]}` has no meaning in a condition", mend, at)
    yield Token("end", "", len(text.rstrip()))


def not_a_unit(word: str, offset: int) -> ConditionError:
    return ConditionError(f"`{word}` is not a unit", "The units are ms, s, m, h, d, w and %.", offset)


def _plain(character: str) -> str:
    """Normalises each character to exactly one, so that offsets stay valid."""
    plain = " " if character in INVISIBLE else unicodedata.normalize("NFKC", character).lower()
    return plain if len(plain) == 1 else character


def _amount(plain: str, start: int) -> tuple[Token, int]:
    at, seconds = start, Decimal(0)
    while found := _AMOUNT.match(plain, at):
        digits, gap, word = found.groups()
        if not _NUMBER.fullmatch(digits) or (at > start and "-" in plain[start : found.end(1)]):
            raise ConditionError(f"`{digits}` is not a clear number", "Write it like 1000, 1,000 or 1.5.", at)
        number = Decimal(re.sub("[,_]", "", digits))
        if word in DURATION_UNITS:
            seconds += number * Decimal(str(DURATION_UNITS[word]))
            at = found.end()
        elif at > start:
            raise ConditionError(f"{digits} lacks a unit of time", "Write it like 1h30m.", at)
        elif word in ("%", "percent"):
            return Token("amount", found[0].strip(), at, float(number / 100), "ratio"), found.end()
        elif word and not gap:
            raise not_a_unit(word, found.start(3))
        else:
            return Token("amount", digits, at, float(number)), found.end(1)
    return Token("amount", plain[start:at].strip(), start, float(seconds), "seconds"), at


def parse_condition(text: str, subject: Subject = "queues") -> Condition:
    """Parses and checks a condition, or raises ConditionError."""
    if len(text) > MAX_LENGTH:
        cause = f"the condition is longer than {MAX_LENGTH:,} characters"
        raise ConditionError(cause, "Split it into several rules.", 0)
    return Condition(" ".join(text.split()), _Parser(text, subject).whole())


def parse_value(name: str, text: str) -> float:
    """An amount on its own, such as `5m`, in the unit of a measure or figure. Raises ConditionError."""
    first, *rest = tokenize(text[:MAX_LENGTH])
    if first.kind != "amount" or len(rest) != 1:
        mend = f"Write it like {_EXAMPLES[unit_of(name)]}."
        raise ConditionError(f"{text!r} is not a value for {name}", mend, 0)
    _check_amount(name, first)
    return first.value


def measures_of(subject: Subject) -> list[str]:
    if subject == "table":
        return list(_TABLE_FIGURES)
    of_events = [name for name, each in MEASURES.items() if each.scope == "event"]
    return {"events": of_events, "events and jobs": of_events + measures_from("jobs")}.get(
        subject, [*MEASURES]
    )


class _Parser:
    def __init__(self, text: str, subject: Subject) -> None:
        self._tokens = list(tokenize(text))[::-1]
        self._subject = subject
        self._depth = 0

    def whole(self) -> Node:
        root = self._either()
        rest = self._tokens[-1]
        if rest.text == ")":
            raise ConditionError("this bracket closes nothing", "Remove it, or add its `(`.", rest.offset)
        if rest.kind != "end":
            raise _expected("`and` or `or`", rest, "Join comparisons like backlog > 10 and backlog < 100.")
        return root

    def _take(self, mark: str) -> bool:
        found = self._tokens[-1].text == mark
        if found:
            self._tokens.pop()
        return found

    def _either(self) -> Node:
        return self._joined("or", lambda: self._joined("and", self._term))

    def _joined(self, word: str, part: Callable[[], Node]) -> Node:
        parts = [part()]
        while self._take(word):
            parts.append(part())
        return parts[0] if len(parts) == 1 else Junction(word == "or", tuple(parts))

    def _term(self) -> Node:
        first = self._tokens[-1]
        if not (self._take("not") or self._take("(")):
            return self._comparison()
        self._depth += 1
        if self._depth > MAX_NESTING:
            cause = f"the condition is nested more than {MAX_NESTING} deep"
            raise ConditionError(cause, "Use fewer brackets.", first.offset)
        node = Negation(self._term()) if first.text == "not" else self._either()
        if first.text == "(" and not self._take(")"):
            if self._tokens[-1].kind != "end":
                raise _expected("`and`, `or` or `)`", self._tokens[-1], "")
            raise ConditionError("this bracket is never closed", "Add its `)`.", first.offset)
        self._depth -= 1
        return node

    def _comparison(self) -> Comparison:
        example = "count > 100" if self._subject == "table" else "backlog > 100"
        left = self._operand("a measure", f"A comparison looks like {example}.")
        sign = self._tokens.pop()
        if sign.kind != "sign":
            raise _expected("one of > >= < <= == !=", sign, f"A comparison looks like {example}.")
        mend = f"Write it like {left.text} {sign.text} {_EXAMPLES[unit_of(left.text)]}."
        right = self._operand("a number", mend if left.kind == "name" else "")
        if left.kind == "amount":
            left, right, sign = right, left, replace(sign, text=_MIRRORED.get(sign.text, sign.text))
        if left.kind == "amount":
            raise ConditionError("two numbers are compared", f"Name a measure: {example}.", right.offset)
        if right.kind == "amount":
            self._refuse_stray_unit(right)
            _check_amount(left.text, right)
            if unit_of(left.text) == "ratio" and (sign.text, right.text) == (">", "1"):
                raise ConditionError(f"{left.text} is never above 1 (100%)", "Did you mean 1%?", right.offset)
            return Comparison(left.text, sign.text, right.value)
        if unit_of(left.text) != unit_of(right.text):
            kinds = [_KINDS[unit_of(each.text)] for each in (left, right)]
            cause = f"{left.text} is {kinds[0]}, but {right.text} is {kinds[1]}"
            raise ConditionError(cause, mend, right.offset)
        return Comparison(left.text, sign.text, right.text)

    def _refuse_stray_unit(self, amount: Token) -> None:
        after = self._tokens[-1]
        if after.text == "for":
            mend = "Write it on a line of its own, like `for: 10m`."
            raise ConditionError("`for` is a key of the rule, not part of its condition", mend, after.offset)
        if amount.unit is None and after.kind == "name" and after.text not in measures_of(self._subject):
            raise not_a_unit(after.text, after.offset)

    def _operand(self, wanted: str, mend: str) -> Token:
        token = self._tokens.pop()
        if token.kind == "amount":
            return token
        if token.kind != "name":
            raise _expected(wanted, token, mend)
        if self._subject == "table" and token.text in _FUNCTIONS:
            return self._function(token)
        if token.text not in measures_of(self._subject):
            raise ConditionError(*_not_a_measure(token.text, self._subject), token.offset)
        return token

    def _function(self, name: Token) -> Token:
        if self._take("(") and FIELD.fullmatch(self._tokens[-1].text):
            field = self._tokens.pop()
            if self._take(")"):
                return replace(name, text=f"{name.text}({field.text})")
        raise ConditionError(f"{name.text} needs one field", f"Write {name.text}(priority).", name.offset)


def _expected(wanted: str, found: Token, mend: str) -> ConditionError:
    instead = "the condition ends" if found.kind == "end" else f"found `{found.text}`"
    return ConditionError(f"expected {wanted}, but {instead}", mend, found.offset)


def _not_a_measure(name: str, subject: Subject) -> tuple[str, str]:
    if subject != "table" and name in MEASURES:
        return (
            f"{name} does not exist for single events",
            "Take `event` out of `by`, `match` and `exclude`, or use another measure.",
        )
    if name in ("queue", "event", "sn_instance"):
        return f"{name} is a label, not a measure", f"Choose by name with match: {{{name}: ...}}."
    known = measures_of(subject)
    if meant := next((each for each in known if each.startswith(f"{name}_")), None) or nearest(name, known):
        mend = f"Did you mean `{meant}`?"
    elif subject == "table":
        mend = "A table rule has count, oldest, min(field), max(field), avg(field) and sum(field)."
    elif name in _TABLE_FIGURES + _FUNCTIONS:
        mend = "That is a figure of table rules. Add `table`, or use a measure such as backlog."
    else:
        mend = f"The measures are {', '.join(known)}."
    return f"unknown measure `{name}`", mend


def _check_amount(name: str, amount: Token) -> None:
    unit = unit_of(name)
    mend = f"Write it like {_EXAMPLES[unit]}."
    if amount.unit not in (None, unit):
        cause = f"{name} is {_KINDS[unit]}, but {amount.text} is {_KINDS[amount.unit or unit]}"
    elif amount.value < 0 and "(" not in name:
        cause = f"{name} is never below 0"
    elif unit == "seconds" and amount.unit is None and amount.value != 0:
        cause = f"{name} is a duration, so {amount.text} needs a unit"
        mend = f"Write {amount.text}s, {amount.text}m or {amount.text}h."
    elif unit == "count" and "(" not in name and re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", amount.text):
        cause = f"{name} is a whole number, and a point does not mark thousands"
        mend = f"Did you mean {amount.text.replace('.', '')}?"
    elif unit == "ratio" and amount.value > 1:
        cause = f"{name} is a ratio, and never above 1 (100%)"
        mend = f"Did you mean {amount.text}%?" if amount.unit is None and amount.value <= 100 else mend
    else:
        return
    raise ConditionError(cause, mend, amount.offset)
