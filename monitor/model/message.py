"""Text that is stored now and read later, perhaps in another language and time zone.

A `Message` is an English string that remembers its catalogue message and its figures. JSON, logs and
machines use it as it is. Whoever shows it to a person passes it to `translated`.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import PlainSerializer, PlainValidator

from monitor.model.measures import format_value
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_, Locale, _, format_duration, format_time, using


class Amount(NamedTuple):
    """A figure whose wording depends on the reader."""

    unit: Literal["seconds", "time"]
    value: float


Part: TypeAlias = str | float | Amount  # a bare number is a count


class Message(str):
    __slots__ = ("parts", "source")
    source: str
    parts: Mapping[str, Part]


def message(source: str, /, **parts: Part) -> str:
    """Fills each `%(name)s` of a catalogue message. Mark one that is passed by name with `N_`."""
    with using(Locale()):
        made = Message(_fill(source, parts))
    made.source, made.parts = source, parts
    return made


def duration(seconds: Seconds) -> Amount:
    return Amount("seconds", seconds)


def timestamp(time: Timestamp) -> Amount:
    return Amount("time", time)


def joined(texts: Sequence[str], pattern: str = N_("%(first)s %(rest)s")) -> str:
    """Joins the texts that are not empty. By default they are sentences."""
    first, *rest = [text for text in texts if text] or [""]
    return message(pattern, first=first, rest=joined(rest, pattern)) if rest else first


def translated(text: str) -> str:
    """The text in the current locale. A plain string, as in an older record, stays as it is."""
    return _fill(text.source, text.parts) if isinstance(text, Message) else text


def _fill(source: str, parts: Mapping[str, Part]) -> str:
    return _(source, **{name: _worded(part) for name, part in parts.items()})


def _worded(part: Part) -> str:
    if isinstance(part, Amount):
        return format_time(part.value) if part.unit == "time" else format_duration(part.value)
    return translated(part) if isinstance(part, str) else format_value("count", part)


def pack(part: Part) -> Any:
    """Returns a message or one of its parts in the form that is stored as JSON."""
    if isinstance(part, Message):
        return {"source": part.source, "parts": {name: pack(each) for name, each in part.parts.items()}}
    return part


def unpack(stored: Any) -> Any:
    if isinstance(stored, dict):
        return message(stored["source"], **{name: unpack(each) for name, each in stored["parts"].items()})
    return Amount(*stored) if isinstance(stored, list) else stored


# The type of a stored field that may hold a `Message`. A field of type `str` would keep only the English.
Text: TypeAlias = Annotated[str, PlainValidator(unpack), PlainSerializer(pack)]
