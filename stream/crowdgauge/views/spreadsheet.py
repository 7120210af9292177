"""Figures as CSV: a row for each report of `analyze`, or for each step of a service's history."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeAlias

from crowdgauge.printable import printable
from crowdgauge.report import Incident, Report, Step

CONTENT_TYPE = "text/csv; charset=utf-8"
BOUNDS = {"value": "", "low": "_low", "high": "_high"}  # how an estimate's columns end

Cell: TypeAlias = str | float | None

_ESTIMATES = (
    "usual_users",
    "new_users",
    "audience",
    "pml_new_users",
    "pml_audience",
    "heavy_users",
)
_COLUMNS = (
    *("time", "end", "stream", "window", "group", "partial", "events", "users_seen"),
    *(name + suffix for name in _ESTIMATES for suffix in BOUNDS.values()),
    *("flagged_users", "burstiness", "open_incidents", "weight"),
)


def steps_as_csv(steps: Iterable[Step]) -> Iterator[bytes]:
    """Yield the header, and then each step's rows."""
    yield as_csv([_COLUMNS])
    for reports, incidents, _ in steps:
        still_open = [each for each in incidents if each.ended is None]
        rows = (_row(report, still_open) for report in reports)
        yield as_csv([row.get(name) for name in _COLUMNS] for row in rows)


def as_csv(rows: Iterable[Iterable[Cell]]) -> bytes:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_spelt, row) for row in rows)
    return out.getvalue().encode()


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _row(report: Report, incidents: Sequence[Incident]) -> dict[str, Cell]:
    """The whole stream's row names its groups' incidents too, since a silent group has no row."""
    own = (
        each.kind if each.group == report.group else f"{each.kind} in {each.group}"
        for each in incidents
        if each.window == report.window and report.group in (None, each.group)
    )
    row: dict[str, Cell] = {
        "time": None if report.end is None else iso_time(report.end),
        "end": report.end,
        "stream": report.stream,
        "window": report.window,
        "group": report.group,
        "partial": int(report.partial),
        "open_incidents": ", ".join(own),
    }
    if symbols := report.symbols:
        row |= {"events": sum(symbols.counts.values()), "burstiness": symbols.burstiness}
    if activity := report.activity:
        row |= {"events": activity.events, "users_seen": activity.users_seen}
        row |= {"flagged_users": len(activity.flagged), "weight": activity.weight}
        for name in _ESTIMATES:
            if estimate := getattr(activity, name):
                row |= {name + end: getattr(estimate, bound) for bound, end in BOUNDS.items()}
    return row


def _spelt(cell: Cell) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        text = printable(cell)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return f"{cell:.6f}".rstrip("0").removesuffix(".")
