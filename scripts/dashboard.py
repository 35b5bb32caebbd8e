"""Builds the Grafana dashboard: python -m scripts.dashboard

Every replica gives the same gauges from the store, so they are merged with `max by`. Counters are each
process's own, so their increases are summed.
"""

from collections.abc import Mapping
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from monitor.model.measures import MEASURES

TARGET = Path(__file__).parents[1] / "deploy/grafana/sysevent-monitor.json"

_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
_INSTANCE = '{sn_instance=~"$sn_instance"}'
_QUEUE = '{sn_instance=~"$sn_instance", queue=~"$queue"}'
_BY_INSTANCE, _BY_QUEUE, _BY_CHANNEL = "{{sn_instance}}", "{{sn_instance}} {{queue}}", "{{channel}}"
_UNITS = {"count": "short", "seconds": "s", "ratio": "percentunit"}
_FIRING = f"max by (sn_instance, rule, severity) (sysevent_alerts_firing{_INSTANCE})"


def _per_queue(measure: str) -> str:
    return f"max by (sn_instance, queue) ({MEASURES[measure].gauge}{_QUEUE})"


def _per_instance(gauge: str) -> str:
    return f"max by (sn_instance) (sysevent_{gauge}{_INSTANCE})"


def _hourly(counter: str, by: str, selector: str = "") -> str:
    """Over an hour, since a shorter range mostly falls between two checks."""
    return f"sum by ({by}) (increase(sysevent_{counter}_total{selector}[1h]))"


def _query(expression: str, legend: str = "", ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).expr(expression).legend_format(legend).ref_id(ref)


def _colours(base: str, *steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    thresholds = [models.Threshold(value, colour) for value, colour in ((None, base), *steps)]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(thresholds)


def _stat(title: str, description: str, expression: str, *alarms: tuple[float, str]) -> stat.Panel:
    """Instant, so that a figure which has vanished reads "unknown" and not its last value.

    Grafana gives "unknown" the base colour, which is why green is a step and not the base.
    """
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(_SOURCE)
        .with_target(_query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(_colours("text", (0, "green"), *alarms) if alarms else _colours("text"))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .no_value("unknown")
        .unit("short")
        .span(3)
        .height(4)
    )


def _graph(title: str, description: str, unit: str, queries: Mapping[str, str]) -> timeseries.Panel:
    """`queries` are by legend. Lines are steps, one for each check, and break where nothing is known."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI)
    lines = zip("ABCD", queries.items(), strict=False)
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(_SOURCE)
        .targets([_query(expression, name, ref).range() for ref, (name, expression) in lines])
        .line_interpolation(styles.LineInterpolation.STEP_AFTER)
        .span_nulls(False)
        .legend(legend.placement(styles.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(styles.SortOrder.DESCENDING))
        .unit(unit)
        .min(0)
        .span(8)
        .height(8)
    )


def _measures(*names: str, title: str = "") -> timeseries.Panel:
    measures = [MEASURES[name] for name in names]
    queries = {
        f"{_BY_QUEUE}: {m.title.lower()}" if title else _BY_QUEUE: _per_queue(m.name) for m in measures
    }
    description = " ".join(f"{measure.meaning}." for measure in measures)
    return _graph(title or measures[0].title, description, _UNITS[measures[0].unit], queries)


def _now() -> list[stat.Panel | table.Panel | timeseries.Panel]:
    hidden = {"excludeByName": {"Time": True}, "renameByName": {"sn_instance": "instance", "Value": "alerts"}}
    firing = (
        table.Panel()
        .title("Firing now")
        .description("The monitor's own pages give each alert's queue, cause and runbook.")
        .datasource(_SOURCE)
        .with_target(_query(f"{_FIRING} > 0").instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig("organize", options=hidden))
    )
    return [
        _stat(
            "Instances unread",
            "Their latest check failed or is stale, so the figures beside this one leave them out.",
            f"sum(1 - {_per_instance('up')})",
            (1, "red"),
        ),
        _stat("Alerts firing", "On the chosen instances, in any queue.", f"sum({_FIRING})", (1, "red")),
        _stat("Backlog", "Events that are due and unfinished.", f"sum({_per_queue('backlog')})"),
        _stat("Oldest wait", "In any of the chosen queues.", f"max({_per_queue('oldest_wait')})").unit("s"),
        _stat(
            "Started late",
            "The share of the events that finished in the window.",
            f"sum({_per_queue('late')}) / clamp_min(sum({_per_queue('finished')}), 1)",
        ).unit("percentunit"),
        _stat("Utilization", "Of the fullest queue.", f"max({_per_queue('utilization')})").unit(
            "percentunit"
        ),
        _stat("Errors", "Events that ended in error in the window.", f"sum({_per_queue('errors')})"),
        _stat(
            "Notices waiting",
            "In the outbox, for any channel.",
            "sum(max by (channel) (sysevent_notices_waiting))",
            (1, "orange"),
        ),
        firing.span(8).height(8),
        _graph("Alerts", "How many fire, by rule.", "short", {"{{sn_instance}} {{rule}}": f"{_FIRING} > 0"})
        .fill_opacity(30)
        .decimals(0)
        .span(16),
    ]


def _monitor() -> list[timeseries.Panel]:
    return [
        _graph(
            "Instance read",
            "1 while the latest check is complete and fresh.",
            "short",
            {_BY_INSTANCE: _per_instance("up")},
        ).decimals(0),
        _graph(
            "Check duration",
            "How long the latest check took to read the instance.",
            "s",
            {_BY_INSTANCE: _per_instance("check_duration_seconds")},
        ),
        _graph(
            "Requests an hour",
            "What the checks of all replicas ask of the instance.",
            "short",
            {_BY_INSTANCE: _hourly("requests", "sn_instance", _INSTANCE)},
        ),
        _graph(
            "Notices an hour",
            "Delivered, failed attempts, and given up on.",
            "short",
            {f"{_BY_CHANNEL}: {n}": _hourly(f"notices_{n}", "channel") for n in ("sent", "failed", "lost")},
        ),
        _graph(
            "Faults",
            "Each of these is 0 when all is well.",
            "short",
            {
                f"{_BY_INSTANCE}: broken rules": _per_instance("broken_rules"),
                "database unusable": "1 - min(sysevent_store_up)",
                "reload failed": "1 - min(sysevent_config_last_reload_successful)",
            },
        ).decimals(0),
        _graph(
            "Memory",
            "Resident, for each replica.",
            "bytes",
            {"{{instance}}": "process_resident_memory_bytes and on (job, instance) sysevent_build_info"},
        ),
    ]


def _variable(name: str, label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(_SOURCE)
        .query(f"label_values({selector}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .current(models.VariableOption(text="All", value="$__all"))
        .multi(True)
        .include_all(True)
        .all_value(".+")
    )


def build() -> str:
    rows = {
        "Now": _now(),
        "Backlog, wait and delay": [
            _measures("backlog"),
            _measures("oldest_wait"),
            _measures("max_delay"),
            _measures("waiting", "claimed", title="Waiting and claimed"),
            _measures("oldest_claim"),
            _measures("longest_wait"),
            _measures("late").span(12),
            _measures("late_ratio").span(12),
        ],
        "Throughput and errors": [
            _measures("created", "finished", title="Arrivals against throughput"),
            _measures("errors"),
            _measures("error_ratio"),
        ],
        "Processing time": [_measures("avg_duration"), _measures("max_duration"), _measures("busy_time")],
        "Processors": [
            _measures("utilization").max(1).span(12),
            _measures("jobs", "jobs_failing", "jobs_missing", title="Jobs").decimals(0).span(12),
            _measures("idle_for").span(12),
            _graph(
                "Active nodes",
                f"{MEASURES['nodes'].meaning}.",
                "short",
                {_BY_INSTANCE: _per_instance("active_nodes")},
            )
            .decimals(0)
            .span(12),
        ],
        "The monitor": _monitor(),
    }
    board = (
        dashboard.Dashboard("ServiceNow system events")
        .uid("sysevent-monitor")
        .description("The sysevent queues, as sysevent-monitor measures them. A gap means unknown, not zero.")
        .tags(["servicenow", "sysevent-monitor"])
        .time("now-24h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_variable("sn_instance", "Instance", "sysevent_up"))
        .with_variable(_variable("queue", "Queue", f"{MEASURES['backlog'].gauge}{_INSTANCE}"))
    )
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels, start=1):
        panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"


if __name__ == "__main__":
    TARGET.write_text(build())
    print(f"Wrote {TARGET}")
