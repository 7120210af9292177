"""The folded panels for those who want to know how the estimates were made."""

from collections.abc import Iterator

from crowdgauge.config.units import spell
from crowdgauge.quantities import about, percent
from crowdgauge.report import ActivityReport, ForecastRecord, SymbolReport
from crowdgauge.views.panels.actions import action_name, commonest_first
from crowdgauge.views.panels.parts import Chart, Column, Figure, Line, Panel, Series, Subject, Table
from crowdgauge.views.wording import NOTABLE_Z, people, span_of

_RULES = {
    "as last time": "repeating the last window",
    "yesterday": "repeating yesterday",
    "last week": "repeating last week",
    "all are new": "taking all users to be different",
}


def forecast_panel(subject: Subject) -> Panel | None:
    activity = subject.report.activity
    if not activity or not activity.curves:
        return None
    curves, seconds, record = activity.curves, subject.seconds, activity.forecast_record
    seen = [(0.0, 0), *((x, round(users)) for x, users in curves.discovery)]
    series = [Series("Seen", "line", "accent", seen)]
    if curves.ahead:
        now, users = seen[-1]
        ahead = [(x, round(each.value)) for x, each in curves.ahead]
        band = [(x, round(each.low), round(each.high)) for x, each in curves.ahead]
        series.append(Series("Forecast", "dashed", "accent", [(now, users), *ahead]))
        series.append(Series("Likely range", "band", "accent", [(now, users, users), *band]))
    end = series[-1].points[-1][0]
    ticks = [(x / 2, _from_the_end(x / 2 - 1, seconds)) for x in range(round(2 * end) + 1)]
    records = (("Still to come", record), ("Audience", activity.audience_record))
    figures = [_track_record(label, each) for label, each in records if each]
    notes = ["A likely range is meant to hold the truth 9 times in 10."]
    if record and round(record.widening, 1) > 1:
        notes.append(f"Ranges are now {about(record.widening)} times as wide, for having missed.")
    return Panel(
        "discovery",
        "How good the forecasts are",
        "Distinct users since the window began, and then the forecast. A flat curve means that "
        "all have been seen.",
        f"off by {percent(record.error)} on average" if record else _why_unchecked(subject),
        figures=figures,
        chart=Chart(series, (0, end), ticks),
        notes=notes,
    )


def _from_the_end(windows: float, seconds: float | None) -> str:
    if not windows:
        return "end"
    size = spell(abs(windows) * seconds) if seconds else f"{abs(windows):.0%}"
    return f"{'+' if windows > 0 else '-'}{size}"


def _why_unchecked(subject: Subject) -> str:
    return "checked only for the whole stream" if subject.report.group else "none checked yet"


def _track_record(label: str, record: ForecastRecord) -> Figure:
    rule = _RULES.get(record.rule, "a rule of thumb")
    return Figure(
        label,
        f"off by {percent(record.error)}",
        f"on average over {record.checked:,} forecasts, where {rule} was off by "
        f"{percent(record.naive_error)}; the truth was in the likely range "
        f"{percent(record.coverage)} of the time",
    )


def spread_panel(subject: Subject) -> Panel | None:
    activity = subject.report.activity
    if not activity or not activity.curves or not (bins := activity.curves.counts):
        return None
    observed = [(i, round(users)) for i, (_, _, users, _) in enumerate(bins) if users]
    fitted = [(i, round(users, 1)) for i, (*_, users) in enumerate(bins) if users >= 0.5]
    series = Series("Users", "bars", "accent", observed), Series("Model", "thin", "second", fitted)
    ticks = [
        (i, f"{low:,}" if low == high else f"{low:,} to {high:,}")
        for i, (low, high, _, _) in enumerate(bins)
    ]
    rates = activity.rate_quantiles
    return Panel(
        "distribution",
        "How usage is spread",
        "Users by their number of events. Trust the estimates less where the line misses the bars.",
        f"a typical user makes {subject.units.rate(rates['50'])}" if rates else "users by events",
        figures=list(_spread(activity, subject)),
        chart=Chart(series, (-0.5, len(bins) - 0.5), ticks, logarithmic=True),
    )


def _spread(activity: ActivityReport, subject: Subject) -> Iterator[Figure]:
    units = subject.units
    if rates := activity.rate_quantiles:
        tail = f"1 in 10 is above {units.amount(rates['90'])}, 1 in 100 above "
        yield Figure("Typical user", units.rate(rates["50"]), tail + units.amount(rates["99"]))
    if (share := (activity.top_shares or {}).get("10")) is not None:
        yield Figure("The busiest 10% make", percent(share), f"of all {units.cost}")
    if heavy := activity.heavy_users:
        meaning = f"likely {span_of(heavy)}; unlike flags, it counts the brief and the doubtful too"
        yield Figure("Users over the limit", people(heavy.value), meaning)


def estimators_panel(symbols: SymbolReport | None) -> Panel | None:
    if not symbols or not symbols.counts:
        return None
    scores = symbols.burstiness_by_symbol
    rows: list[list[Line]] = [
        [
            action_name(action, symbols.overflow),
            percent(symbols.mle[action]),
            *(percent(each[action]) if action in each else "" for each in symbols.msbe.values()),
            f"{scores[action]:.1f}" if action in scores else "",
        ]
        for action in commonest_first(symbols.counts, symbols.overflow)
    ]
    columns = (
        Column("Action"),
        Column("MLE", 6, number=True),
        *(Column(f"MSBE {p}", 9, number=True, minor=i > 0) for i, p in enumerate(symbols.msbe)),
        Column("Burstiness", 10, number=True),
    )
    brief, detail = _order(symbols)
    return Panel(
        "estimators",
        "The order of all events",
        "The MLE is an action's share of the events. The MSBE is the share that their order "
        "implies, all users together. The two agree while that order is random.",
        brief,
        tables=[Table(columns, rows).without_empty_columns()],
        notes=[detail],
    )


def _order(symbols: SymbolReport) -> tuple[str, str]:
    if len(symbols.counts) == 1:
        return "there is only one action", "Order takes at least two different actions."
    if (score := symbols.burstiness) is None:
        return "not known", "All but one of the actions are too rare for their order to be judged."
    detail = (
        f"Burstiness is {score:.1f}. It is a z-score of how often an action repeats, which chance "
        f"alone keeps within {NOTABLE_Z:g} of zero. Real traffic often repeats, so look for a "
        "change."
    )
    if abs(score) < NOTABLE_Z:
        return "it looks random", detail
    return f"actions repeat {'more' if score > 0 else 'less'} often than by chance", detail
