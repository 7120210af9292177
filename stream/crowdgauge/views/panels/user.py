"""One user's own view: their standing, their activity over the window, and what they did."""

from collections.abc import Iterator

from crowdgauge.config.units import spell
from crowdgauge.printable import printable
from crowdgauge.quantities import about, counted, percent
from crowdgauge.views.panels.actions import actions_table, transitions_table
from crowdgauge.views.panels.incidents import KINDS, MOST_LISTED, in_group
from crowdgauge.views.panels.parts import (
    Chart,
    Column,
    Figure,
    Line,
    Panel,
    Series,
    Span,
    Subject,
    Table,
    Tone,
    Verdict,
    badge,
    name,
    rate,
)
from crowdgauge.views.panels.timeline import marks_of, time_ticks
from crowdgauge.views.user_figures import UserInWindow
from crowdgauge.views.wording import capitalised, chance, total

_STANDINGS = {
    "exempt": (badge("exempt"), "This user is never flagged."),
    "normal": (badge("nothing unusual", "good"), ""),
    "absent": (badge("not seen"), "No events {}."),
    "unknown": (badge("not known"), "Only a sample of users is kept, or a replica did not answer."),
}


def user_verdict(user: str, seen: UserInWindow, subject: Subject) -> Verdict:
    standing, text = _STANDINGS.get(seen.verdict) or (badge(KINDS[seen.verdict][0], "bad"), "")
    figures = list(_figures(seen, subject)) if seen.events else []
    tone: Tone = "bad" if standing.tone == "bad" else "plain"
    above = [standing, *in_group(seen.groups[0].group if len(seen.groups) == 1 else None)]
    return Verdict(tone, Span(printable(user), "name"), text.format(subject.period), above, figures)


def _figures(seen: UserInWindow, subject: Subject) -> Iterator[Figure]:
    units = subject.units
    if seen.rate is not None:
        against = ""
        if seen.limit:
            ratio = seen.rate / seen.limit
            part = f"{about(ratio)} times" if ratio > 1 else f"{percent(ratio)} of"
            against = f"{part} the limit of {units.amount(seen.limit)}"
            if 0.01 <= (seen.heavy_probability or 0) <= 0.99:
                against += f"; {chance(seen.heavy_probability or 0)} likely over it in the long run"
        yield Figure("Average rate", rate(seen.rate, units), against)
    events = f"{counted(seen.events, 'event')} {subject.period}"
    if seen.weight is None:
        yield Figure("Events", f"{seen.events:,}", subject.period)
    else:
        yield Figure(capitalised(units.cost), total(seen.weight), f"in {events}")
    if seen.rank is not None and seen.users_seen:
        rank = f"{'' if seen.rank_is_exact else 'about '}{seen.rank:,} of {seen.users_seen:,}"
        share = "" if seen.share is None else f"{percent(seen.share)} of all {units.cost}"
        yield Figure("Rank", rank, share)
    for label, time in (("Here since", seen.first_seen), ("Last seen", seen.last_seen)):
        if time is not None:
            yield Figure(label, subject.clock(time), subject.ago(time))


def user_panels(user: str, seen: UserInWindow, subject: Subject) -> Iterator[Panel]:
    if not seen.events:
        return
    if seen.activity and seen.step_seconds:
        yield _activity_panel(user, seen, seen.step_seconds, subject)
    symbols = subject.report.symbols
    if seen.actions:
        table = actions_table(seen.actions, None, "Everyone", symbols.mle if symbols else {})
        about = "Counted since they became one of the busiest."
        yield Panel("user-actions", "What they do", about, tables=[table], half=True)
    elif symbols:
        yield Panel("user-actions", "What they do", "Kept only for the busiest and the flagged.")
    if seen.transitions:
        about, table = "Their actions, two in a row.", transitions_table(seen.transitions, None)
        yield Panel("user-transitions", "In what order", about, tables=[table], half=True)
    if len(seen.groups) > 1:
        yield _groups_panel(seen, subject)


def _activity_panel(user: str, seen: UserInWindow, step: float, subject: Subject) -> Panel:
    units, start, end = subject.units, seen.activity[0].start, seen.activity[-1].start + step
    points = [
        (each.start + step / 2, each.events if each.weight is None else round(each.weight, 2))
        for each in seen.activity
    ]
    series = [Series(capitalised(units.cost), "bars", "accent", points)]
    # Where a step's part of the limit is only a few events, ordinary bars would tower over it.
    level, cost = round((seen.limit or 0) * step, 2), sum(y for _, y in points)
    if level and (level > 3 * cost / seen.events or seen.verdict == "heavy_user"):
        line = [(start, level), (end, level)]
        series.append(Series("The limit, spread evenly", "dashed", "bad", line))
    marks = marks_of([each for each in subject.own_incidents if user in each.users], start, end)
    chart = Chart(series, (start, end), time_ticks(start, end, units), units.timezone, marks)
    until = subject.clock(seen.end or end)
    about = f"{capitalised(units.cost)} in each {spell(round(step, 2))}, up to {until}."
    return Panel("activity", "Their activity", about, chart=chart)


def _groups_panel(seen: UserInWindow, subject: Subject) -> Panel:
    rows: list[list[Line]] = [
        [name(e.group, "group"), f"{e.events:,}", "" if e.weight is None else total(e.weight)]
        for e in seen.groups[:MOST_LISTED]
    ]
    cost = capitalised(subject.units.cost)
    columns = Column("Group"), Column("Events", 11, True), Column(cost, 14, True)
    table = Table(columns, rows).without_empty_columns()
    return Panel("user-groups", "Their groups", tables=[table])
