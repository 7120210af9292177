"""Users over time, against what is usual and what was forecast, with the incidents marked."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from crowdgauge.config.units import Duration
from crowdgauge.quantities import Units, about
from crowdgauge.report import Incident, Report
from crowdgauge.views.panels.incidents import MOST_LISTED, place_of, title_of
from crowdgauge.views.panels.parts import Chart, Line, Mark, Panel, Series, Subject, text_of
from estimators.profile import Floats

COLUMNS = ("end", "users", "events", "usual_users_low", "usual_users_high", "new_users")
_MOST_TICKS, _MOST_STRETCHES = 8, 300
_TICK_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(86400 * days for days in (1, 2, 7, 14, 28, 91, 364, 3640)),
)

# COLUMNS of `estimators.History.table`, and "actual_new_users". What is not known is NaN.
Rows: TypeAlias = Mapping[str, Floats]


def row_of(report: Report) -> tuple[float, ...]:
    """Return the report's COLUMNS."""
    activity, counts = report.activity, report.symbols.counts if report.symbols else {}
    usual, new = (activity.usual_users, activity.new_users) if activity else (None, None)
    return (
        report.end or math.nan,
        activity.users_seen if activity else math.nan,
        activity.events if activity else sum(counts.values()),
        *((usual.low, usual.high) if usual else (math.nan, math.nan)),
        new.value if new else math.nan,
    )


def timeline_panel(
    subject: Subject,
    rows: Rows,
    period: tuple[float, float],
    points: int,
    marked: Sequence[Incident],
    choices: Line = "",
) -> Panel | None:
    """Draw a period of the rows, which are in time order, in at most so many `points`."""
    report, units, (since, until) = subject.report, subject.units, period
    length, ends = Duration(report.window).seconds, rows["end"]
    measure = "users" if report.activity else "events"
    known = ~np.isnan(rows[measure]) & (ends <= until)
    if np.count_nonzero(known & (since <= ends)) < 2:
        return None
    first = float(ends[known & (since <= ends)][0])

    def drawn(*columns: str, later: float = 0) -> list[tuple[float, ...]]:
        """A forecast is drawn `later` than it was made, at the time that it is about."""
        values = np.column_stack([rows[column] for column in columns])
        usable = known & (first <= ends + later) & ~np.isnan(values).any(axis=1)
        shown = _thinned(np.flatnonzero(usable), rows[measure], points)
        is_count = columns[0] in (measure, "actual_new_users")
        return _points(ends[shown] + later, values[shown], is_count)

    series = [Series(measure.title(), "line", "accent", drawn(measure))]
    if report.activity:
        series += [
            Series("Usual", "band", "muted", drawn("usual_users_low", "usual_users_high")),
            Series(
                "Newly active",
                "thin",
                "second",
                drawn("actual_new_users", later=length),
            ),
            Series(
                "Forecast of newly active", "dashed", "second", drawn("new_users", later=length)
            ),
        ]
    series = [each for each in series if each.points]
    end = max(each.points[-1][0] for each in series)
    start = min(first, end - 2 * length)
    marks = marks_of(marked, start, min(until, report.end or until))
    chart = Chart(series, (start, end), time_ticks(start, end, units), units.timezone, marks)
    about = f"In the {report.window} up to each time ({units.time(end, '%Z')})."
    if any(each.colour == "second" for each in series):
        about += f" The newly active had no event in the {report.window} before that."
    return Panel("timeline", f"{measure.title()} over time", about, choices=choices, chart=chart)


def marks_of(incidents: Sequence[Incident], start: float, end: float) -> list[Mark]:
    """Mark each of the latest incidents, and the stretches of time that the others cover."""
    within = [e for e in incidents if e.began <= end and (e.ended is None or e.ended >= start)]
    marks = [
        Mark(max(e.began, start), min(e.ended or end, end), text_of(title_of(e)), place_of(e))
        for e in within
    ]
    earlier: list[Mark] = []
    for mark in sorted(marks[:-MOST_LISTED], key=lambda each: each.start):
        touches = earlier and mark.start - earlier[-1].end < (end - start) / _MOST_STRETCHES
        first = earlier.pop() if touches else mark
        earlier.append(Mark(first.start, max(first.end, mark.end), "Earlier incidents", None))
    return earlier + marks[-MOST_LISTED:]


def time_ticks(start: float, end: float, units: Units) -> list[tuple[float, str]]:
    """Return round times of the local clock. A midnight is labelled with its date."""
    step = next((each for each in _TICK_STEPS if end - start <= each * _MOST_TICKS), end - start)
    first = datetime.fromtimestamp(start, ZoneInfo(units.timezone))
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    passed = int((first - midnight).total_seconds() // step)
    times = (midnight + timedelta(seconds=step * (passed + i)) for i in range(_MOST_TICKS + 2))
    clock, date = "%H:%M" if step >= 60 else "%H:%M:%S", "%a %-d %b" if step < 9e5 else "%Y-%m-%d"
    return [
        (each.timestamp(), each.strftime(clock if each.time() != midnight.time() else date))
        for each in times
        if start <= each.timestamp() <= end
    ]


def _thinned(rows: np.typing.NDArray[np.intp], values: Floats, points: int) -> list[int]:
    """Keep the lowest and highest of each run of rows, so that no spike or outage is lost."""
    if len(rows) <= points:
        return list(rows.tolist())
    runs = np.array_split(rows, points // 2 - 1)
    ends = (
        run[pick(values[run])] for run in runs for pick in (np.ndarray.argmin, np.ndarray.argmax)
    )
    return sorted({int(rows[0]), int(rows[-1]), *map(int, ends)})


def _points(times: Floats, values: Floats, exact: bool) -> list[tuple[float, ...]]:
    """Round as the figures are rounded, and break the line where rows are missing."""
    gap = 6 * float(np.median(np.diff(times))) if len(times) > 2 else math.inf
    points: list[tuple[float, ...]] = []
    for time, row in zip(times.tolist(), values.round().tolist(), strict=True):
        if points and time - points[-1][0] > gap:
            points.append((time - 1,))
        points.append((time, *(int(y) if exact else int(about(y).replace(",", "")) for y in row)))
    return points
