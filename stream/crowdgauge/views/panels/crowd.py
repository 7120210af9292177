"""The window's main figures, and its busiest users."""

from collections.abc import Iterator

from crowdgauge.config.units import spell
from crowdgauge.quantities import counted, percent
from crowdgauge.report import ActivityReport, TopUserReport
from crowdgauge.simulation.narration import Truth
from crowdgauge.views.panels.incidents import MOST_LISTED, kind_of
from crowdgauge.views.panels.parts import (
    Column,
    Figure,
    Line,
    Panel,
    Subject,
    Table,
    Tone,
    badge,
    muted,
    name,
)
from crowdgauge.views.wording import capitalised, chance, people, span_of, total
from estimators import Estimate

_WORTH_A_MENTION = 0.2  # the chance of being over the limit, of a user who is not flagged


def figures_panel(subject: Subject, truth: Truth | None = None) -> Panel | None:
    report, time = subject.report, subject.units.time
    if report.activity:
        figures = list(_figures(report.activity, subject, truth))
    elif report.symbols:
        figures = [Figure("Events", f"{sum(report.symbols.counts.values()):,}")]
    else:
        return None
    title, period = "Whole input" if report.window == "all" else f"Last {report.window}", ""
    if report.start is not None and report.end is not None:
        clock = "%H:%M:%S" if report.end - report.start < 600 else "%H:%M"
        same_day = time(report.start, "%F") == time(report.end, "%F")
        until = time(report.end, f"{'' if same_day else '%a %F '}{clock} %Z")
        period = f"{time(report.start, f'%a %F {clock}')} to {until}"
    return Panel(
        "figures", f"{report.window} of old data" if report.old else title, period, figures=figures
    )


def _figures(activity: ActivityReport, subject: Subject, truth: Truth | None) -> Iterator[Figure]:
    units, seconds, usual = subject.units, subject.seconds, activity.usual_users
    once = f"{activity.profile.get(1, 0):,} of them acted only once" if activity.events else ""
    meaning = f"usually {span_of(usual)} at this time" if usual else once
    yield Figure("Users", f"{activity.users_seen:,}", meaning)
    busiest = (activity.top_shares or {}).get("1")
    spread = "" if busiest is None else f"the busiest 1% of users make {percent(busiest)}"
    if activity.weight is None:
        yield Figure("Events", f"{activity.events:,}", spread)
    else:
        meaning = "; ".join(filter(None, [f"in {counted(activity.events, 'event')}", spread]))
        yield Figure(capitalised(units.cost), total(activity.weight), meaning)
    if activity.heavy_rate:
        origin = ", chosen automatically" if activity.heavy_rate_is_automatic else ""
        meaning = f"the limit is {units.rate(activity.heavy_rate)}{origin}"
        tone: Tone = "bad" if activity.flagged and not subject.report.old else ""
        yield Figure("Flagged users", f"{len(activity.flagged):,}", meaning, tone)
    if not activity.events:
        return
    horizon = activity.horizon_windows
    soon, later = "in as many events again", f"in {horizon:g} times as many"
    if seconds:
        soon, later = f"in the next {spell(seconds)}", f"within {spell(seconds * horizon)}"
    yield _estimated(
        "Still to come",
        activity.new_users,
        f"other users expected {soon}",
        truth.new_users if truth else None,
    )
    yield _estimated(
        "Audience",
        activity.audience,
        f"users seen, or expected {later}",
        truth.audience if truth else None,
    )


def _estimated(label: str, estimate: Estimate | None, meaning: str, truth: float | None) -> Figure:
    if estimate is None:
        return Figure(label, muted("unknown"), "too little data to estimate")
    known = "" if truth is None else f"; simulated truth {people(truth)}"
    return Figure(label, people(estimate.value), f"{meaning}; likely {span_of(estimate)}{known}")


def busiest_panel(subject: Subject) -> Panel | None:
    """List the top users, and then any others who are flagged."""
    activity, units = subject.report.activity, subject.units
    if not activity or not activity.top:
        return None
    listed = sum(each.flagged for each in activity.top)
    users = [*activity.top, *activity.flagged[listed : listed + MOST_LISTED]]
    seconds, whole = activity.duration_seconds, activity.weight or activity.events or 1
    # In a window of about the unit's length, a rate would only repeat the total.
    as_rates = seconds is not None and abs(seconds / units.period - 1) > 0.03
    rows: list[list[Line]] = []
    for rank, each in enumerate(users, 1):
        cost = each.events if each.weight is None else each.weight
        who = muted(f"No. {rank}") if each.user is None else name(each.user, "user")
        amount = units.amount(cost / seconds) if as_rates and seconds else total(cost)
        events = f"{each.events:,}" if as_rates or each.weight is not None else ""
        rows.append([who, _standing(each, subject), amount, events, percent(cost / whole)])
    heading = capitalised(f"{units.cost} {units.per}" if as_rates else units.cost)
    columns = (
        Column("User"),
        Column("", 15),
        Column(heading, 14 if as_rates else 12, number=True),
        Column("Events", 9, number=True, minor=True),
        Column("Share", 6, number=True, minor=True),
    )
    notes = list(_notes(activity, len(activity.flagged) - sum(each.flagged for each in users)))
    return Panel(
        "heavy",
        "Busiest users",
        f"By their {'average rate' if as_rates else units.cost} {subject.period}.",
        tables=[Table(columns, rows).without_empty_columns()],
        notes=notes,
        half=True,
    )


def _standing(user: TopUserReport, subject: Subject) -> Line:
    if user.exempt or user.flagged:
        return badge("exempt") if user.exempt else badge("flagged", "bad")
    for each in subject.incidents:
        if each.ended is None and each.stream == subject.report.stream and user.user in each.users:
            return kind_of(each)
    if (probability := user.heavy_probability or 0) < _WORTH_A_MENTION:
        return ""
    if probability > 0.5 and (user.stopped or user.sustained is False):
        return muted("over, briefly" if user.sustained is False else "over, stopped")
    return muted(f"{chance(probability)} likely over")


def _notes(activity: ActivityReport, unlisted: int) -> Iterator[str]:
    if activity.flagged and activity.false_discovery_rate:
        yield (
            "Flagged: far over the limit, or steadily over it. At most "
            f"{percent(activity.false_discovery_rate)} of flags are expected to be mere chance."
        )
    if unlisted:
        yield f"{unlisted:,} more are flagged; /api/v1/flagged or --json lists them all."
    if activity.duration_seconds is None:
        yield "Rates and limits need times; add --time FIELD."
    elif not activity.heavy_rate:
        yield "There is too little data to choose a limit; --heavy sets one."
