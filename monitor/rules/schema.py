"""The shape of a rule file."""

import re
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field

from monitor.config.fields import (
    Address,
    Duration,
    Flag,
    Keyword,
    Listed,
    Section,
    SeverityName,
    clean_line,
    narrow,
)
from monitor.config.matchers import clean_glob, split_globs
from monitor.config.urls import check_login
from monitor.rules.parser import FIELD, INVISIBLE
from monitor.util.problems import FieldError

RESERVED_LABELS = ("alertname", "severity", "sn_instance")


def _line(text: str) -> str:
    return clean_line(" ".join(re.sub(f"[{INVISIBLE}]", "", text).split()))


def _glob(text: str) -> str:
    return clean_glob(_line(text), "List alternatives, and negate with `exclude`.")


def _glob_list(given: Any) -> Any:
    return (split_globs(given) or [given]) if isinstance(given, str) else given


def _column(text: str) -> str:
    if not FIELD.fullmatch(text):
        raise FieldError("is not a table's or a field's name", "Use the name, like ecc_queue, not the label.")
    return text


def _label(name: str) -> str:
    if name.lower() in RESERVED_LABELS:
        raise FieldError("is a label that the monitor sets itself", "Choose another name.")
    if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name):
        raise FieldError("is not a label name that receivers accept", "Use only a to z, digits and _.")
    return name


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://\S+", text, re.IGNORECASE):
        raise FieldError("is not a web address", "Start it with https://, and write a space as %20.")
    check_login(text)
    return text


ShortLine: TypeAlias = Annotated[str, Field(max_length=200), AfterValidator(_line)]
Glob: TypeAlias = Annotated[str, Field(max_length=200), AfterValidator(_glob)]
Globs: TypeAlias = Annotated[Listed[Glob], BeforeValidator(_glob_list)]
Column: TypeAlias = Annotated[Keyword[str], AfterValidator(_column)]
LabelName: TypeAlias = Annotated[str, AfterValidator(narrow), AfterValidator(_label)]
PositiveDuration: TypeAlias = Annotated[Duration, Field(gt=0)]
RunbookUrl: TypeAlias = Annotated[str, Field(max_length=2000), AfterValidator(_line), AfterValidator(_url)]


class SelectorEntry(Section):
    """Globs, in any letter case. It picks what fits all the keys that are given."""

    queue: Globs = ()
    event: Globs = ()
    sn_instance: Globs = ()


class RuleEntry(Section):
    """A new rule, or changes to a built-in one."""

    name: ShortLine = Field(description="With a built-in rule's name, only the keys that are given change.")
    enabled: Flag = Field(True, description="False turns the rule off.")
    severity: SeverityName = Field("warning", description="Channels can be limited by it.")

    by: Listed[Column] | None = Field(None, description="[queue], [queue, event], [event], [], or fields.")
    match: SelectorEntry = SelectorEntry()
    exclude: Listed[SelectorEntry] = Field((), description="What to leave out: one selector or a list.")
    when: str | None = Field(None, description="The condition, such as: oldest_wait > 3m and backlog >= 5")
    clear_when: str | None = Field(None, description="The alert ends only once this is true as well.")
    pending_for: Duration = Field(0, alias="for", description="How long it must hold before it fires.")
    keep_firing_for: Duration = Field(0, description="How long it must stay clear before it resolves.")

    table: Column | None = Field(None, description="Makes it a table rule, which counts rows of this table.")
    query: str = Field("", description="An encoded query, as copied from a list's filter.")
    within: PositiveDuration | None = Field(
        None, description="Counts only rows whose time_field is this recent."
    )
    time_field: Column = Field("sys_created_on", description="The time that `within` and `oldest` go by.")

    notify: Listed[ShortLine] | None = Field(None, description="Channels. Default: all of them.")
    watch_list: Listed[Address] = Field((), description="Who else is mailed.")
    repeat: PositiveDuration | None = Field(
        None, description="Time between reminders. Default: 4h if critical, else 24h."
    )
    digest: Flag = Field(
        False, description="Whether its usual warnings wait for the digest. True in the built-in rules."
    )
    labels: dict[LabelName, ShortLine] = Field(
        {}, description="Added to each alert, for receivers and silences."
    )
    summary: str | None = Field(None, description="One line of Jinja2.")
    runbook_url: RunbookUrl | None = Field(None, description="A link in each notice.")
