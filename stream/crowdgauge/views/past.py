"""/api/v1/history: each window's past figures, with what was usual and what was forecast."""

import math
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from crowdgauge.published import Past
from crowdgauge.views.spreadsheet import BOUNDS, Cell, as_csv, iso_time
from estimators import Estimate

_ESTIMATES = ("usual_users", "new_users", "audience")
_OUTCOMES = ("actual_new_users", "actual_audience")
_COLUMNS = (
    *("time", "end", "stream", "window", "events", "users_seen"),
    *(name + suffix for name in _ESTIMATES for suffix in BOUNDS.values()),
    *_OUTCOMES,
)


class PastStep(Struct, frozen=True):
    """A window that ended at `end`. The `actual` figures are what the forecasts came to."""

    stream: str
    window: str
    end: float
    events: int
    users_seen: int
    usual_users: Estimate | None
    new_users: Estimate | None
    audience: Estimate | None
    actual_new_users: float | None
    actual_audience: float | None


class HistoryReply(Struct, frozen=True):
    history: list[PastStep]


def past_as_csv(past: Past, since: float, until: float) -> bytes:
    rows = ([row[name] for name in _COLUMNS] for row in _rows(past, since, until))
    return as_csv([_COLUMNS]) + as_csv(rows)


def history_of(past: Past, since: float, until: float) -> HistoryReply:
    steps = []
    for row in _rows(past, since, until):
        step: dict[str, object] = {
            name: row[name] for name in ("stream", "window", "end", "events", "users_seen")
        }
        for name in _ESTIMATES:
            bounds = {bound: row[name + suffix] for bound, suffix in BOUNDS.items()}
            step[name] = None if row[name] is None else bounds
        steps.append(step | {name: row[name] for name in _OUTCOMES})
    return msgspec.convert({"history": steps}, HistoryReply)


def _rows(past: Past, since: float, until: float) -> Iterator[dict[str, Cell]]:
    """Yield each window's steps that end from `since` to `until`, in time order."""
    for (stream, window), table in past.items():
        order = table["end"].argsort()
        order = order[(since <= table["end"][order]) & (table["end"][order] <= until)]
        for values in zip(*(column[order].tolist() for column in table.values()), strict=True):
            row = dict(zip(table, values, strict=True))
            yield {name: None if math.isnan(value) else value for name, value in row.items()} | {
                "time": iso_time(row["end"]),
                "stream": stream,
                "window": window,
                "events": round(row["events"]),
                "users_seen": round(row["users"]),
            }
