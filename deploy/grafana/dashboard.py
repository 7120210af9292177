"""The Grafana dashboard. After a change here, run: python -m deploy.grafana.dashboard

Queries read only the service's own metrics, so the dashboard works without the recording rules.
"""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as model

OUTPUT = Path(__file__).with_name("dashboards") / "crowdgauge.json"
SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
STREAM = 'stream="$stream"'
# Grafana escapes a value for a regular expression; WHOLE matches only an absent label.
WINDOW = f'{STREAM}, window="$window", group=~"$group"'
WHOLE = "^$"


def figure(metric, matcher="", by="", place=WINDOW):
    """Replicas each serve the whole stream's figures, so they are never summed."""
    selector = f"crowdgauge_{metric}{{{', '.join(filter(None, [place, matcher]))}}}"
    return f"max by ({by}) ({selector})" if by else f"max({selector})"


def of_stream(metric, matcher="", by=""):
    """A figure that groups lack."""
    return figure(metric, matcher, by, place=f'{STREAM}, window="$window", group=""')


def either(events, weight, by=""):
    """A stream has the second metric only with --weight."""
    return f"({figure(weight, by=by)} or {figure(events, by=by)})"


def per_minute(name, by=""):
    return f"60 * {either(f'{name}_events_per_second', f'{name}_weight_per_second', by)}"


def _filled(panel, title, description, unit, queries):
    panel.title(title).description(description).datasource(SOURCE).unit(unit)
    for letter, (legend, expression) in zip("ABCDEFGH", queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(letter)
        panel.with_target(query.instant() if isinstance(panel, stat.Panel) else query.range())
    return panel


def number(title, description, expression, unit="short", red_from=None, words=()):
    steps = [model.Threshold(color="text" if red_from is None else "green")]
    if red_from is not None:
        steps.append(model.Threshold(value=red_from, color="red"))
    panel = (
        _filled(stat.Panel(), title, description, unit, {title: expression})
        .span(4)
        .height(4)
        .no_value("unknown")
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )
    if words:
        named = {str(value): model.ValueMappingResult(text=w) for value, w in enumerate(words)}
        panel.mappings([model.ValueMap(options=named)])
    return panel


def chart(title, description, queries, unit="short", span=8):
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(kinds.LegendDisplayMode.LIST)
        .placement(kinds.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(kinds.TooltipDisplayMode.MULTI)
        .sort(kinds.SortOrder.DESCENDING)
    )
    return (
        _filled(timeseries.Panel(), title, description, unit, queries)
        .span(span)
        .height(8)
        .legend(legend)
        .tooltip(tooltip)
        .show_points(kinds.VisibilityMode.NEVER)
        .axis_soft_min(0)
    )


def estimate(title, description, metric, beside=None, name="estimate"):
    """A line inside its shaded 90% interval."""
    queries = {
        legend: figure(metric, f'bound="{bound}"')
        for legend, bound in [(name, "value"), ("high", "high"), ("low", "low")]
    }
    panel = chart(title, description, queries | (beside or {}))
    blue = {"color": {"mode": "fixed", "fixedColor": "blue"}}
    edge = blue | {"custom.lineWidth": 0}
    band = edge | {"custom.fillBelowTo": "low", "custom.fillOpacity": 15}
    for legend, look in {name: blue, "high": band, "low": edge}.items():
        panel.override_by_name(legend, [model.DynamicConfigValue(*each) for each in look.items()])
    return panel


def glance():
    incidents = figure("incident_open", by="kind, group", place=STREAM)
    current = figure("window_old", place=STREAM)
    yield number(
        "Open incidents",
        "Of the stream and all its groups. The status page says who and what.",
        f"sum({incidents}) or ({current} == 0)",
        red_from=1,
    )
    yield number("Users seen", "Distinct users in the window.", figure("users_seen"))
    yield number(
        "Flagged as heavy",
        "The status page names them.",
        figure("flagged_users"),
        red_from=1,
    )
    yield number(
        "Limit",
        "From --heavy, or else automatic. It counts weight if there is one, and otherwise events.",
        per_minute("heavy_threshold"),
        "cpm",
    )
    yield number(
        "Window",
        "Alerts on the audience wait for a full window.",
        figure("window_partial"),
        red_from=1,
        words=("full", "partial"),
    )
    yield number(
        "Source",
        "Whether every replica can read it.",
        f"1 - min(crowdgauge_source_connected{{{STREAM}}})",
        red_from=1,
        words=("connected", "disconnected"),
    )


def audience():
    yield estimate(
        "Users, against usual",
        "The users that are usual at this time of the week, with a 90% interval, and those seen.",
        "usual_users",
        {"seen": figure("users_seen")},
        name="usual",
    )
    yield estimate(
        "Audience",
        "Users seen, plus those expected within the horizon, with a 90% interval.",
        "audience_users",
        {"this window alone": figure("pml_audience_users", 'bound="value"')},
    )
    yield estimate(
        "New users to come",
        "Not seen in this window and expected in the next, with a 90% interval.",
        "new_users",
        {"this window alone": figure("pml_new_users", 'bound="value"')},
    )
    for title, score in {"the audience": "audience_forecast", "new users": "forecast"}.items():
        yield chart(
            f"How forecasts of {title} have fared",
            "Mean error beside the best rule of thumb's, and how often the 90% interval held the "
            "truth. For the whole stream, and empty until a forecast has been checked.",
            {
                "{{forecaster}} error": of_stream(f"{score}_error_ratio", by="forecaster"),
                "coverage": of_stream(f"{score}_coverage_ratio"),
            },
            "percentunit",
        )


def usage():
    seconds = figure("window_observed_seconds")
    cost, top = (
        either("window_events", "window_weight"),
        either("top_user_events", "top_user_weight", "rank"),
    )
    yield chart(
        "Incidents",
        "How many of each kind are open, in the stream and all its groups.",
        {"{{kind}} {{group}}": figure("incident_open", by="kind, group", place=STREAM)},
    ).fill_opacity(30)
    yield chart(
        "Traffic, and the costliest users",
        "In weight if there is one, and otherwise in events. The status page names the users.",
        {
            "everyone": f"60 * {cost} / {seconds}",
            "rank {{rank}}": f"60 * topk(3, {top}) / scalar({seconds})",
        },
        "cpm",
    )
    yield estimate(
        "Heavy users",
        "How many users' true rate is above the limit, and how many are flagged.",
        "pml_heavy_users",
        {"flagged": figure("flagged_users")},
    )
    yield (
        chart(
            "Rates of users",
            "Percentiles of users' true rates, the limit, and limits that would hit few.",
            {
                "p{{percentile}}": per_minute("pml_user", by="percentile"),
                "limit": per_minute("heavy_threshold"),
                "hits 1 in {{one_in}}": per_minute("advised_limit", by="one_in"),
            },
            "cpm",
        )
        .axis_soft_min(0.1)
        .scale_distribution(
            common.ScaleDistributionConfig().type(kinds.ScaleDistribution.LOG).log(10)
        )
    )
    yield chart(
        "Concentration",
        "The busiest users' share of the traffic.",
        {"busiest {{percent}}%": figure("pml_top_traffic_ratio", by="percent")},
        "percentunit",
    )
    yield chart(
        "If the limit were enforced",
        "The share of users that it would hit, and of the traffic that it would shed.",
        {
            "users hit": f"{figure('limit_hit_users')} / {figure('users_seen')}",
            "traffic shed": figure("limit_shed_ratio"),
        },
        "percentunit",
    )


def symbols():
    shares = figure("mle_ratio", by="symbol")
    usual = figure("usual_symbol_ratio", 'bound="value"', by="symbol")
    implied = f"max by (symbol, pattern) (crowdgauge_msbe_ratio{{{WINDOW}}})"
    yield chart(
        "Mix",
        "The commonest actions' shares of the events (MLE), and what is usual for the first few.",
        {"{{symbol}}": f"topk(10, {shares})", "usual {{symbol}}": f"topk(3, {usual})"},
        "percentunit",
    )
    yield chart(
        "Mix by order, against mix by count",
        "The share of events on which the MSBE and the MLE disagree. Near 0 if order is random.",
        {"{{pattern}}": f"sum by (pattern) (abs({implied} - on (symbol) group_left {shares})) / 2"},
        "percentunit",
    )
    yield chart(
        "Burstiness",
        "A z-score: near 0 for independent symbols, positive for runs such as retries.",
        {
            "all": figure("burstiness"),
            "{{symbol}}": f"topk(3, {figure('symbol_burstiness', by='symbol')})",
        },
    )


def pipeline():
    def records(outcomes):
        selector = f"crowdgauge_records_total{{{STREAM}, {outcomes}}}"
        return f"max by (outcome) (rate({selector}[$__rate_interval]))"

    serving = f"and on (job, instance) crowdgauge_source_connected{{{STREAM}}}"
    kept, others = 'outcome=~"counted|filtered"', 'outcome!~"counted|filtered"'
    yield chart(
        "Records",
        "Every record read is counted, filtered or rejected.",
        {"{{outcome}}": records(kept), "rejected": f"sum({records(others)})"},
        "cps",
        span=6,
    )
    lag = figure("source_lag_records", by="topic, partition", place=STREAM)
    yield chart(
        "Lag",
        "Records still to be read from Kafka.",
        {"{{topic}}": f"sum by (topic) ({lag})"},
        span=6,
    )
    yield chart(
        "Refits",
        "How old the estimates are, and how long they took.",
        {
            "age": f"max(time() - crowdgauge_refit_timestamp_seconds {serving})",
            "duration": f"max(crowdgauge_refit_duration_seconds {serving})",
        },
        "s",
        span=6,
    )
    yield chart(
        "Memory",
        "Resident, for each replica.",
        {"{{instance}}": f"process_resident_memory_bytes {serving}"},
        "bytes",
        span=6,
    )


def variable(label, selector):
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def render():
    windows = f"crowdgauge_window_events{{{STREAM}}}"
    everyone = model.VariableOption(text="All", value="$__all")
    board = (
        dashboard.Dashboard("crowdgauge")
        .uid("crowdgauge")
        .tags(["crowdgauge"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(variable("stream", "crowdgauge_source_connected"))
        .with_variable(variable("window", windows))
        .with_variable(
            variable("group", windows).include_all(True).all_value(WHOLE).current(everyone)
        )
    )
    rows = {
        "Now": glance(),
        "Usage": usage(),
        "Audience": audience(),
        "Actions": symbols(),
        "Pipeline": pipeline(),
    }
    ids = iter(range(1, 1000))
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(render())
