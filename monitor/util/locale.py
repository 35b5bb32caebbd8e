"""The reader's language and time zone, and text, times and durations worded for them.

Code that words something for a person calls `_`, `ngettext` and `format_time`. They follow the locale that
the edge has set with `using`: for a page, a notice, a report or a command's tables. Elsewhere it is English
and UTC, as logs, JSON and stored text need.
"""

import gettext
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import jinja2
from babel.dates import format_datetime
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from monitor.util.clock import Seconds, Timestamp
from monitor.util.resources import CATALOGUES

ENGLISH = "en"
LANGUAGES = (ENGLISH, *sorted(path.stem for path in CATALOGUES.glob("*.po")))
UTC_ZONE = ZoneInfo("UTC")


@dataclass(frozen=True)
class Locale:
    language: str = ENGLISH
    zone: ZoneInfo = UTC_ZONE


_current = ContextVar("locale", default=Locale())  # noqa: B039 (it is frozen)


def current() -> Locale:
    return _current.get()


@contextmanager
def using(locale: Locale) -> Iterator[None]:
    """Sets the locale for this thread."""
    token = _current.set(locale)
    try:
        yield
    finally:
        _current.reset(token)


def _(message: str, /, **values: object) -> str:
    """Translates a message, and fills in each `%(name)s`. Write a percent sign as `%%`."""
    return lookup(message) % values


def lookup(message: str) -> str:
    """Translates a text that is no format string, such as a runbook's paragraph."""
    return _catalogue(current().language).gettext(message)


def ngettext(singular: str, plural: str, count: float, /, **values: object) -> str:
    """Translates a message that depends on a count, which `%(num)s` shows."""
    return _catalogue(current().language).ngettext(singular, plural, round(count)) % (
        {"num": f"{count:,.0f}"} | values
    )


def without_gaps(text: str, *, is_html: bool) -> str:
    """Removes the blanks that a template leaves after Japanese punctuation, unless an address follows."""
    if text.isascii() or current().language == ENGLISH:
        return text
    kept = r"<(?:script|style|pre|bdi)\b.*?</(?:script|style|pre|bdi)>|<[^>]*>" if is_html else "(?!)"
    blank = r"\s" if is_html else " "
    gap = rf"([\u3001\u3002\uff1a](?:</(?:b|strong|span)>)?){blank}+(?!{blank}|https?:)"
    return re.sub(f"({kept})|{gap}", r"\1\2", text, flags=re.DOTALL)


def N_(message: str) -> str:  # noqa: N802 (gettext's usual name)
    """Marks a constant for the catalogue. Whoever shows it passes it to `_`."""
    return message


def translate_templates(environment: jinja2.Environment) -> None:
    """Gives templates `_`, `ngettext` and `{% trans %}`, which follow the current locale."""
    environment.add_extension("jinja2.ext.i18n")
    environment.policies["ext.i18n.trimmed"] = True
    environment.install_gettext_callables(  # type: ignore[attr-defined]
        lookup,
        lambda singular, plural, count: _catalogue(current().language).ngettext(singular, plural, count),
        newstyle=True,
    )


def local_time(time: Timestamp) -> datetime:
    return datetime.fromtimestamp(time, current().zone)


def zone_name(time: Timestamp) -> str:
    """The zone's abbreviation at that time, such as JST; or its offset, such as UTC+04, if it has none."""
    name = local_time(time).tzname() or ""
    return name if name.isalpha() else f"UTC{name}"


def format_time(time: Timestamp, *, seconds: bool = False) -> str:
    """A date and time that names its zone: `2026-11-06 02:15 JST`."""
    # Translators: these are Unicode date patterns.
    pattern = _("yyyy-MM-dd HH:mm:ss") if seconds else _("yyyy-MM-dd HH:mm")
    return f"{format_datetime(local_time(time), pattern, locale=current().language)} {zone_name(time)}"


_AMOUNTS = (N_("%(amount)sd"), N_("%(amount)sh"), N_("%(amount)sm"), N_("%(amount)ss"))


def format_duration(seconds: Seconds) -> str:
    """The two largest units, in a form that `parse_duration` reads: `250ms`, `4.2s`, `13m 20s`, `2d 3h`."""
    if 0 < seconds < 1:
        return _("%(amount)sms", amount=f"{seconds * 1000:.0f}")
    if seconds < 10:
        return _("%(amount)ss", amount=f"{round(seconds, 1):g}")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = list(zip((days, hours, minutes, rest), _AMOUNTS, strict=True))
    first = next(index for index, (amount, _unit) in enumerate(parts) if amount)
    larger, *smaller = (_(unit, amount=amount) for amount, unit in parts[first : first + 2] if amount)
    return _("%(larger)s %(smaller)s", larger=larger, smaller=smaller[0]) if smaller else larger


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@cache
def _catalogue(language: str) -> gettext.NullTranslations:
    if language == ENGLISH:
        return gettext.NullTranslations()
    compiled = io.BytesIO()
    with (CATALOGUES / f"{language}.po").open("rb") as file:
        write_mo(compiled, read_po(file))
    return gettext.GNUTranslations(io.BytesIO(compiled.getvalue()))
