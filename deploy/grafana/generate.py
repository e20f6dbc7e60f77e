"""Writes the dashboards in `dashboards/`. Run it with `make dashboards`."""

from pathlib import Path

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).with_name("dashboards")

_SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
_OURS = 'deployment=~"$deployment"'
_NEUTRAL = models.FieldColorModeId.FIXED


def series(name: str, *matchers: str) -> str:
    """Returns the selector of a samehand metric in the chosen deployment."""
    return f"samehand_{name}{{{', '.join((_OURS, *matchers))}}}"


def per_second(name: str, by: str = "", *matchers: str) -> str:
    """Returns a counter's summed rate."""
    return _sum(f"rate({series(name, *matchers)}[$__rate_interval])", by)


def within(span: str, name: str, *matchers: str, by: str = "") -> str:
    """Returns a counter's summed increase over a span of time."""
    return _sum(f"increase({series(name, *matchers)}[{span}])", by)


def quantile(share: float, name: str, by: str = "le") -> str:
    """Returns a quantile of a histogram."""
    return f"histogram_quantile({share}, {per_second(f'{name}_bucket', by)})"


def of_process(expression: str) -> str:
    """Limits a process metric, which other programs have too, to the job that has a worker."""
    return f"{expression} and on (job, deployment) {series('partitions')}"


def _sum(expression: str, by: str) -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def _query(expression: str, legend: str = "", number: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).legend_format(legend).ref_id("ABCDE"[number])


def number(title: str, about: str, expression: str, unit: str = "short") -> stat.Panel:
    """Returns a panel that shows one number."""
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(_SOURCE)
        .unit(unit)
        .color_scheme(dashboard.FieldColor().mode(_NEUTRAL).fixed_color("text"))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(_query(expression).instant())
        .span(4)
        .height(4)
    )


def chart(title: str, about: str, unit: str, lines: dict[str, str]) -> timeseries.Panel:
    """Returns a time series panel. `lines` holds an expression for each legend."""
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(_SOURCE)
        .unit(unit)
        .min(0)
        .fill_opacity(10)
        .legend(legend)
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .targets([_query(lines[name], name, at) for at, name in enumerate(lines)])
        .span(8)
        .height(8)
    )


def buckets(title: str, about: str, expression: str) -> bargauge.Panel:
    """Returns a panel that shows a histogram."""
    return (
        bargauge.Panel()
        .title(title)
        .description(about)
        .datasource(_SOURCE)
        .decimals(0)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(_NEUTRAL).fixed_color("blue"))
        .orientation(kinds.VizOrientation.VERTICAL)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(_query(expression, "{{le}}").format(PromQueryFormat.HEATMAP))
        .span(8)
        .height(8)
    )


def _banner() -> stat.Panel:
    """Returns a banner that says whether the service is detecting, and each reason why not."""
    levels = {
        "0": ("Detecting", "green"),
        "1": ("Degraded", "orange"),
        "2": ("Not detecting", "red"),
    }
    texts = {level: models.ValueMappingResult(*shown) for level, shown in levels.items()}
    problem = series("detection_problem")
    well = f'label_replace(max({problem}), "reason", "no problem", "", "")'
    expression = f"max by (reason) ({problem}) > 0 or on () {well}"
    return (
        number("Detection", "The runbook has the cure for each reason.", expression)
        .targets([_query(expression, "{{reason}}").instant()])
        .mappings([models.ValueMap(options=texts)])
        .text_mode(kinds.BigValueTextMode.VALUE_AND_NAME)
        .no_value("No worker or console answers")
        .span(24)
        .height(3)
    )


Panel = stat.Panel | timeseries.Panel | bargauge.Panel


def detection() -> list[Panel]:
    """Returns the panels on alerts and the watchlist."""

    def most(name: str, *matchers: str) -> str:
        return f"max({series(name, *matchers)})"  # every worker tells of the whole watchlist

    confirmed, dismissed = (
        most("verdicts", 'decision="same"'),
        most("verdicts", 'decision="different"'),
    )
    style = 'kind="style"'
    return [
        _banner(),
        number("Alerts", "New in the chosen time.", f"round({within('$__range', 'alerts_total')})"),
        number("Confirmed", "Verdicts of the same writer that stand.", confirmed),
        number("Dismissed", "Verdicts of a different writer that stand.", dismissed),
        number(
            "False-alert rate",
            "The share of unrelated accounts that may ever alert. The daily cap can tighten it.",
            most("false_alert_rate"),
            "percentunit",
        ),
        number("Watched authors", "Active entries on the watchlist.", most("watched_authors")),
        number(
            "About to expire",
            "Entries that will lapse unless they are renewed.",
            most("authors_expiring"),
        ),
        chart(
            "Alerts by strength",
            "New alerts in the hour before.",
            "short",
            {
                "{{strength}}": within("1h", "alerts_total", style, by="strength"),
                "copied text": within("1h", "alerts_total", 'kind="copy"'),
            },
        ),
        chart(
            "Observed against expected",
            "Style alerts in the hour before, and the false ones that its tests"
            " risked. The gap is true matches, or a fault.",
            "short",
            {
                "observed": within("1h", "alerts_total", style),
                "expected by chance": within("1h", "expected_false_alerts_total"),
            },
        ),
        buckets(
            "Scores of alerts",
            "Alerts and their revisions, up to each score. At n, one stranger in 10^n scores as"
            " high at one look.",
            within("$__range", "alert_score_bucket", by="le"),
        ),
        chart(
            "Verdicts",
            "Those that stand.",
            "short",
            {
                "confirmed": confirmed,
                "dismissed": dismissed,
                "unsure": most("verdicts", 'decision="unsure"'),
            },
        ),
        chart(
            "Watchlist",
            "An author is ready once there are enough of their posts, and of unwatched accounts.",
            "short",
            {
                "ready": f"{most('watched_authors')} - {most('authors_not_ready')}",
                "not ready": most("authors_not_ready"),
                "about to expire": most("authors_expiring"),
                "expired, and renewable": most("authors_expired"),
                "style has changed": most("authors_drifted"),
            },
        ),
        chart(
            "Unwatched accounts",
            "The sample that thresholds are set by, and accounts first seen in the hour before.",
            "short",
            {"sampled": most("sampled_strangers"), "new": within("1h", "new_accounts_total")},
        ),
    ]


def pipeline() -> list[Panel]:
    """Returns the panels on sources, workers and sinks."""
    # Neither has a series until there is a sink, or a source has skipped something.
    none = " or on () vector(0)"
    return [
        _banner(),
        number("Posts a second", "Over all workers.", per_second("posts_total")),
        number(
            "Lag",
            "How long the oldest waiting post has waited.",
            f"max({series('lag_seconds')})",
            "s",
        ),
        number("Workers", "Those that answer.", f"count({series('partitions')})"),
        number("Sources connected", "Over all connectors.", f"sum({series('source_connected')})"),
        number(
            "Dead letters",
            "Unreadable input in the chosen time.",
            f"round({within('$__range', 'dead_letters_total')})",
        ),
        number(
            "Waiting for sinks",
            "Messages not yet delivered.",
            f"sum({series('sink_queued')}){none}",
        ),
        chart(
            "Records by source",
            "Posts, edits and deletes read.",
            "cps",
            {"{{source}}": per_second("source_records_total", "source")},
        ),
        chart(
            "Lag by worker",
            "How long the oldest waiting post has waited.",
            "s",
            {"{{instance}}": series("lag_seconds")},
        ),
        chart(
            "Latency",
            "From a post's arrival until it is scored, and any alert is out.",
            "s",
            {
                "median": quantile(0.5, "batch_latency_seconds"),
                "99th percentile": quantile(0.99, "batch_latency_seconds"),
            },
        ),
        chart(
            "Skipped posts",
            "Posts that were not evidence, and input that held no post.",
            "cps",
            {
                "{{reason}}": " or ".join(
                    per_second(f"{name}_skipped_total", "reason") for name in ("posts", "source")
                )
            },
        ),
        chart(
            "Dead letters by source",
            "Input that could not be read.",
            "cps",
            {"{{source}}": per_second("dead_letters_total", "source")},
        ),
        chart(
            "Rebalances and partitions",
            "Rebalances in the hour before, and the partitions that each worker holds.",
            "short",
            {
                "rebalances": within("1h", "rebalances_total"),
                "partitions of {{instance}}": series("partitions"),
            },
        ),
        chart(
            "Sinks",
            "In the hour before.",
            "short",
            {
                "failures {{sink}}": within("1h", "sink_failures_total", by="sink") + none,
                "delivered {{sink}}": within("1h", "sink_delivered_total", by="sink") + none,
                "held back {{sink}}": within("1h", "sink_held_back_total", by="sink") + none,
            },
        ),
        chart(
            "Time by stage",
            "Seconds of work in each second, over all workers.",
            "percentunit",
            {"{{stage}}": per_second("stage_seconds_sum", "stage", 'stage!="wait"')},
        ),
        chart(
            "CPU",
            "A worker scores on one core.",
            "percentunit",
            {"{{instance}}": of_process("rate(process_cpu_seconds_total[$__rate_interval])")},
        ),
        chart(
            "Batches by path",
            "On Kafka, recovery reads what the agents skipped, as after a rebalance.",
            "cps",
            {"{{path}}": per_second("batches_total", "path")},
        ),
        chart(
            "Memory",
            "Resident, by process.",
            "bytes",
            {"{{instance}}": of_process("process_resident_memory_bytes")},
        ),
        chart(
            "State size",
            "Evidence on each worker's disk.",
            "bytes",
            {"{{instance}}": series("state_bytes")},
        ),
    ]


def _dashboard(name: str, panels: list[Panel]) -> str:
    deployment = (
        dashboard.QueryVariable("deployment")
        .label("Deployment")
        .datasource(_SOURCE)
        .query("label_values(samehand_partitions, deployment)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .include_all(True)
        .all_value(".*")
    )
    others = dashboard.DashboardLink("samehand").type(models.DashboardLinkType.DASHBOARDS)
    builder = (
        dashboard.Dashboard(f"samehand: {name}")
        .uid(f"samehand-{name}")
        .tags(["samehand"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["samehand"]).keep_time(True).include_vars(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(deployment)
    )
    for at, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(at))
    return JSONEncoder(sort_keys=True, indent=1).encode(builder.build()) + "\n"


def dashboards() -> dict[str, str]:
    """Returns each dashboard's JSON, by its file's name."""
    return {
        f"{make.__name__}.json": _dashboard(make.__name__, make()) for make in (detection, pipeline)
    }


if __name__ == "__main__":
    for file, text in dashboards().items():
        (FOLDER / file).write_text(text)
