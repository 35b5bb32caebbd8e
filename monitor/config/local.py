"""Settings that say where the reader is: a time zone, a language and a time of day."""

import re
from datetime import time
from typing import Annotated, Any, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, WithJsonSchema

from monitor.config.fields import Keyword, narrow
from monitor.util.locale import LANGUAGES
from monitor.util.problems import FieldError, nearest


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


_TEXT = WithJsonSchema({"type": "string"})

Zone: TypeAlias = Annotated[ZoneInfo, BeforeValidator(read_zone), _TEXT]
Language: TypeAlias = Annotated[Keyword[str], AfterValidator(_language)]
TimeOfDay: TypeAlias = Annotated[time, BeforeValidator(_time_of_day), _TEXT]
TimeOrOff: TypeAlias = Annotated[
    time | None, BeforeValidator(_time_or_off), WithJsonSchema({"type": ["string", "boolean"]})
]
