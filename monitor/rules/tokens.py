"""Splits a condition into words, signs and amounts, however a person spelt them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from monitor.model.measures import Unit
from monitor.util.units import DURATION_UNITS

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
    """One character for one, so that an offset stays true."""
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
