"""An alert's texts in the reader's language and time zone. Call these under `using(locale)`."""

from contextlib import suppress
from dataclasses import replace

from monitor.alerts.alert import Alert, Diagnosis, Moment, Usual
from monitor.causes.cause import worded_cause
from monitor.model.measures import format_value, title_of
from monitor.model.message import translated
from monitor.model.snapshot import Method
from monitor.rules.summaries import parse_summary
from monitor.rules.templating import TemplateError
from monitor.util.locale import ENGLISH, N_, _, current, lookup

_METHOD_TITLES: dict[Method, str] = {
    "aggregates": N_("measured with the Aggregate API"),
    "rows": N_("measured from rows of the Table API"),
    "counts": N_("measured from counts of the Table API"),
}


def worded(alert: Alert) -> Alert:
    """A copy to show, never to store. What an older version or a user wrote stays as it is."""
    moments = [each for each in (alert.latest, alert.worst) if each]
    source = next((each for each in moments if each.summary == alert.summary), None)
    return replace(
        alert,
        summary=_summary(alert, source) if source else translated(alert.summary),
        held=translated(alert.held),
        resolution=translated(alert.resolution),
        diagnosis=_diagnosis(alert.diagnosis),
        usual=alert.usual and _usual(alert.usual),
        last_cause=alert.last_cause and worded_cause(alert.last_cause),
        latest=alert.latest and _moment(alert, alert.latest),
        worst=alert.worst and _moment(alert, alert.worst),
    )


def method_title(method: Method) -> str:
    return _(_METHOD_TITLES[method])


def _diagnosis(diagnosis: Diagnosis) -> Diagnosis:
    texts = replace(diagnosis, remark=translated(diagnosis.remark), outlook=translated(diagnosis.outlook))
    return texts.with_causes(list(map(worded_cause, diagnosis.causes)))


def _usual(usual: Usual) -> Usual:
    return replace(usual, text=translated(usual.text), departure=translated(usual.departure))


def _moment(alert: Alert, moment: Moment) -> Moment:
    return replace(moment, summary=_summary(alert, moment), diagnosis=_diagnosis(moment.diagnosis))


def _summary(alert: Alert, moment: Moment) -> str:
    if current().language == ENGLISH or not alert.watches:
        return translated(moment.summary)
    if not moment.template:
        return _plain_summary(alert, moment)
    if (template := lookup(moment.template)) != moment.template:
        with suppress(TemplateError):  # a fault in a translation must not cost a notice
            return parse_summary(template).write(
                moment.values, alert.labels, moment.grounds, instance=alert.instance, window=moment.window
            )
    return moment.summary


def _plain_summary(alert: Alert, moment: Moment) -> str:
    """For a rule that has no `summary`."""
    figures = (f"{title_of(name)} {format_value(name, moment.values.get(name))}" for name in alert.watches)
    where = ", ".join(alert.labels.values()) or alert.instance
    return _(
        "%(rule)s in %(where)s: %(figures)s", rule=alert.rule, where=where, figures=_(", ").join(figures)
    )
