"""The building blocks of the settings and of rule files.

A file gives every scalar as text; code may give the final type. No message here repeats the value.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import time
from typing import Annotated, Any, NoReturn, TypeAlias, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
)

from monitor.model.severity import Severity
from monitor.util.locale import LANGUAGES
from monitor.util.problems import FieldError, InputError, Problem, nearest
from monitor.util.times import parse_duration

T = TypeVar("T")

MAX_DURATION = 36_500 * 86400  # anything longer overflows a date somewhere
_ITEM = re.compile(r'(?:"[^"]*"|[^,;\u3001\uff0c\n])+')
_ADDRESS = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]{1,64}@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, populate_by_name=True)


def narrow(text: str) -> str:
    """Without blanks around it, and with full-width letters and digits made ordinary."""
    return unicodedata.normalize("NFKC", text).strip()


def _duration(value: Any) -> Any:
    mend = "Write a number and a unit, such as 90s, 15m or 1h30m."
    if isinstance(value, str):
        try:
            value = parse_duration(value)
        except ValueError:
            bare = re.fullmatch(r"[\d.,]+", narrow(value))
            raise FieldError("needs a unit" if bare else "is not a duration", mend) from None
    if not isinstance(value, int | float):
        raise FieldError("is not a duration", mend)
    if value > MAX_DURATION:
        raise FieldError("must be at most 100 years")
    return value


def _whole_number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"[+-]?([0-9]{1,18}|[0-9]{1,3}([,_ ][0-9]{3}){1,5})", narrow(value)):
        raise FieldError("is not a whole number", "Write digits, such as 1000 or 1,000.")
    return int(re.sub("[,_ ]", "", narrow(value)))


def as_list(value: Any) -> Any:
    """One value stands for a list of one, and `a, b` for a list of two."""
    if isinstance(value, str):
        return [item.strip() for item in _ITEM.findall(value) if item.strip()] or [value]
    return value if isinstance(value, list | tuple | set | frozenset) else [value]


def _keyword(value: Any) -> Any:
    return narrow(value).lower() if isinstance(value, str) else value


def _address(text: str) -> str:
    named = re.fullmatch(r"([^<>\r\n]*)<([^<>]*)>", narrow(text))
    address = (named[2] if named else narrow(text)).removeprefix("mailto:")
    if not _ADDRESS.fullmatch(address):
        raise FieldError("is not an email address", "Write it like ops@example.com.")
    name = re.sub(r'"[^"]*"', "", named[1]).casefold() if named else ""
    if any(word.strip("'()") != address.casefold() for word in name.split() if re.search(".@.", word)):
        raise FieldError("holds two addresses with no comma between them", "Add the comma.")
    return address


def clean_line(text: str) -> str:
    if not text.strip():
        raise FieldError("is empty", "Give it a value, or remove it.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text.strip()):
        raise FieldError("holds a line break or a control character", "Give the value alone, on one line.")
    return text.strip()


class MissingSecret(SecretStr):
    """A secret that could not be read. A command that never uses it can still run."""

    def __init__(self, problem: Problem) -> None:
        super().__init__("")
        self.problem = problem

    def get_secret_value(self) -> NoReturn:
        raise InputError(self.problem)

    def __bool__(self) -> bool:
        return True  # it is configured


def secret_check(check: Callable[[str], str]) -> AfterValidator:
    """A validator for a secret's text, which `check` may rewrite. It passes over a missing secret."""

    def validate(secret: SecretStr) -> SecretStr:
        return secret if isinstance(secret, MissingSecret) else SecretStr(check(secret.get_secret_value()))

    return AfterValidator(validate)


def _ascii(text: str) -> str:
    if not text.isascii():
        raise FieldError("holds a character that an HTTP header cannot carry", "Copy it again as plain text.")
    return text


_WRITTEN_DURATION = WithJsonSchema(
    {"anyOf": [{"type": "string", "pattern": r"^(0|([0-9]+(\.[0-9]+)? *[^0-9 .,:]+ *)+)$"}, {"const": 0}]}
)
_WRITTEN_NUMBER = WithJsonSchema({"type": ["integer", "string"], "pattern": "^[+-]?[0-9][0-9,_ ]*$"})
_WRITTEN_FLAG = WithJsonSchema({"enum": [True, False, "yes", "no", "on", "off"]})

Duration: TypeAlias = Annotated[float, BeforeValidator(_duration), _WRITTEN_DURATION]  # in seconds
Line: TypeAlias = Annotated[str, AfterValidator(clean_line)]  # not empty, and with no blanks around it
WholeNumber: TypeAlias = Annotated[int, BeforeValidator(_whole_number), _WRITTEN_NUMBER]
Flag: TypeAlias = Annotated[bool, BeforeValidator(_keyword), _WRITTEN_FLAG]
Listed: TypeAlias = Annotated[tuple[T, ...], BeforeValidator(as_list)]
Keyword: TypeAlias = Annotated[T, BeforeValidator(_keyword)]  # any letter case
SeverityName: TypeAlias = Keyword[Severity]
Address: TypeAlias = Annotated[str, AfterValidator(_address)]  # for email; `Name <address>` loses its name

# The loader accepts KEY_file for every field of these types. Spaces inside are kept.
Secret: TypeAlias = Annotated[SecretStr, secret_check(clean_line)]
HeaderSecret: TypeAlias = Annotated[Secret, secret_check(_ascii)]


def _time_of_day(value: Any, info: ValidationInfo) -> time:
    if isinstance(value, time):
        return value
    text = narrow(value).lower() if isinstance(value, str) else ""
    if re.fullmatch("24:00(:00)?", text):
        if info.field_name == "start":
            raise FieldError("cannot be 24:00", "Write 00:00, and name the next day.")
        return time(0)
    found = re.fullmatch(r"([0-9]{1,2})(?::([0-5][0-9]))?(?::([0-5][0-9]))? ?([ap]m)?", text)
    if found and (found[2] or found[4]):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[4] and 1 <= hour <= 12:
            return time(hour % 12 + (12 if found[4] == "pm" else 0), minute, second)
        if not found[4] and hour < 24:
            return time(hour, minute, second)
    raise FieldError("is not a time of day", "Write it like 22:00.")


def read_zone(value: Any) -> ZoneInfo:
    if isinstance(value, ZoneInfo):
        return value
    wanted = narrow(value).lower().replace(" ", "_") if isinstance(value, str) else ""
    names = {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
    if wanted in names:
        return ZoneInfo(names[wanted])
    places = {name.rpartition("/")[2]: names[name] for name in names if "/" in name}
    # An abbreviation or an offset is near the wrong zone: JST is one letter from EST.
    close = nearest(wanted, names | places) if re.fullmatch(r"[a-z_/-]{5,40}", wanted) else None
    mend = f"Did you mean `{(names | places)[close]}`?" if close else "Write it like Asia/Tokyo or UTC."
    raise FieldError("is not an IANA time zone", mend)


def _language(written: str) -> str:
    language = re.split("[-_]", written)[0]  # ja-JP is ja
    if language not in LANGUAGES:
        raise FieldError("is not a language that the monitor has", f"Choose from: {', '.join(LANGUAGES)}.")
    return language


def _time_or_off(value: Any, info: ValidationInfo) -> Any:
    is_off = value in (None, False) or narrow(str(value)).lower() in ("off", "false", "no")
    return None if is_off else _time_of_day(value, info)


_WRITTEN_TEXT = WithJsonSchema({"type": "string"})

Zone: TypeAlias = Annotated[ZoneInfo, BeforeValidator(read_zone), _WRITTEN_TEXT]
Language: TypeAlias = Annotated[Keyword[str], AfterValidator(_language)]
TimeOfDay: TypeAlias = Annotated[time, BeforeValidator(_time_of_day), _WRITTEN_TEXT]
TimeOrOff: TypeAlias = Annotated[
    time | None, BeforeValidator(_time_or_off), WithJsonSchema({"type": ["string", "boolean"]})
]
