"""What a visitor chose in an address or a form."""

from collections.abc import Collection, Mapping

from starlette.datastructures import ImmutableMultiDict

from monitor.util import times
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_, _, current, lookup
from monitor.util.problems import InputError
from monitor.util.times import Period

LONGEST_TEXT = 500
_LONG_AGO: Seconds = 5 * 365 * 86400
_BETWEEN = "between"  # the choice of period that leaves it to `since` and `until`
# An error names its parameter in the reader's language. The other names are in the catalogue as labels.
PARAMETERS = (
    N_("alert"),
    N_("baseline"),
    N_("duration"),
    N_("format"),
    N_("page"),
    N_("period"),
    N_("state"),
)


class Choices:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = ImmutableMultiDict(given)

    def text(self, name: str) -> str:
        return self._checked(name, self._given.get(name, ""))

    def listed(self, *names: str) -> str:
        """Joins every value of a parameter that may be repeated, and of its other spellings, with commas."""
        values = (each for name in names for each in self._given.getlist(name))
        return self._checked(names[0], ",".join(filter(None, values)))

    def _checked(self, name: str, given: str) -> str:
        text = given.strip()
        if len(text) > LONGEST_TEXT or "\0" in text:
            cause = _(
                "The %(field)s is longer than %(limit)s characters, or is not text.",
                field=lookup(name),
                limit=LONGEST_TEXT,
            )
            raise InputError.of(cause)
        return text

    def one_of(self, name: str, allowed: Collection[str]) -> str:
        """Spelt as in `allowed`; empty if none was chosen."""
        text = self.text(name)
        found = spelt_as(text, allowed)
        if text and found not in allowed:
            raise InputError.of(
                _("There is no %(field)s “%(text)s”.", field=lookup(name), text=text),
                _("Choose from: %(names)s.", names=", ".join(allowed)),
            )
        return found

    def number(self, name: str, default: int) -> int:
        text = self.text(name) or str(default)
        if not (text.isdecimal() and 0 < int(text) < 10**9):
            raise InputError.of(_("The %(field)s must be a whole number from 1.", field=lookup(name)))
        return int(text)

    def duration(self, name: str, default: Seconds) -> Seconds:
        seconds = times.duration(self.text(name), lookup(name)) if self.text(name) else default
        if seconds < 1:
            raise InputError.of(_("The %(field)s must be at least a second.", field=lookup(name)))
        return seconds

    def period(self, now: Timestamp, default: Seconds) -> Period:
        """From `since`, or else `period` long; up to `until`, or else now."""
        now //= 1
        until = times.moment(self.text("until") or "now", _("until"), now)
        if self.text("since"):
            since = times.moment(self.text("since"), _("since"), now)
        else:
            since = until - (default if self.text("period") == _BETWEEN else self.duration("period", default))
        if since >= until:
            raise InputError.of(
                _("The period ends before it begins."),
                _("Times are in %(zone)s unless they name an offset.", zone=current().zone),
            )
        return Period(since, until, rolling=not self.text("until") and ":" not in self.text("since"))

    def period_if_any(self, now: Timestamp) -> Period | None:
        """For a page that shows all time by default. With only `until`, the period reaches back years."""
        is_given = self.text("since") or self.text("until") or self.text("period") not in ("", _BETWEEN)
        return self.period(now, _LONG_AGO) if is_given else None


def spelt_as(text: str, names: Collection[str]) -> str:
    """The name that differs from the text at most in letter case, or else the text."""
    return text if text in names else next((n for n in names if n.casefold() == text.casefold()), text)
