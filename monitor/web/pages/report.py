"""`/report`: a month or any period, as a page or a file."""

from datetime import timedelta

from starlette.responses import Response

from monitor.analysis.criteria import read_criteria
from monitor.analysis.report import any_period, month_period
from monitor.store.report import DEFAULT_LENGTH, first_observed, make_report
from monitor.util.clock import Timestamp
from monitor.util.locale import _, local_time
from monitor.web import downloads, report_files, report_wording
from monitor.web.site import Visit

_MONTHS_OFFERED = 120


def show(visit: Visit) -> Response:
    choices, settings = visit.choices, visit.settings
    instance = choices.one_of("instance", settings.instances)
    ending = choices.one_of("format", report_files.WRITERS)
    # The form offers months in the same list as lengths such as 30d.
    if month := choices.text("month") or ("-" in choices.text("period") and choices.text("period")):
        period = month_period(month, _("month"), settings.timezone)
        chosen, params = None, {"month": f"{period.month:%Y-%m}"}
    else:
        chosen = choices.period(visit.now, DEFAULT_LENGTH)
        period, params = any_period(chosen.since, chosen.until), chosen.params
    typed = {
        "event": choices.listed("event"),
        "exclude_event": choices.listed("exclude_event", "exclude-event"),
    }
    typed |= {name: choices.text(name) for name in ("hours", "target")}
    criteria = read_criteria([typed["event"]], [typed["exclude_event"]], typed["hours"], typed["target"])
    with visit.database.reading() as connection:
        names = [instance] if instance else settings.instances
        report = make_report(connection, settings, names, period, criteria, visit.now)
        first = first_observed(connection)
    if ending:
        name = report_files.name_of(period, instance, ending)
        return downloads.attachment(name, report_files.WRITERS[ending](report))
    return visit.page(
        "report.html",
        **report_files.template_values(report),
        chosen=chosen,
        params={"instance": instance, **params, **typed},
        months=_months(first or visit.now, visit.now),
    )


def _months(since: Timestamp, until: Timestamp) -> dict[str, str]:
    """The months between two times, the newest first, as an address and a person spell them."""
    months: dict[str, str] = {}
    day, earliest = local_time(until).date(), local_time(min(since, until)).date()
    while day >= earliest and len(months) < _MONTHS_OFFERED:
        months[f"{day:%Y-%m}"] = report_wording.month(day)
        day -= timedelta(day.day)
    return months
