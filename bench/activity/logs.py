"""Forecasting cases cut from real logs: a window, and the new users that followed it."""

import gzip
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from estimators import Attendance, Profile

FOLDER = Path(__file__).parents[3] / "shared" / "data"
HORIZONS = (1, 3)
HOUR = 3600


@dataclass(frozen=True)
class Case:
    log: str
    profile: Profile
    attendance: Attendance
    horizon: float
    truth: int
    volume: float  # the users in each window to come, over those in this one


def cut(log, ids, times, windows, horizons=HORIZONS):
    """Every back-to-back window of each length that leaves room for the horizon."""
    ids, times = np.unique(ids, return_inverse=True)[1], np.asarray(times, dtype=float)
    for window in windows:
        for start in np.arange(times.min(), times.max() - 2 * window, window):
            end = start + window
            seen, counts = np.unique(ids[(times >= start) & (times < end)], return_counts=True)
            attendance = Attendance.of(ids, times, start, end)
            for horizon in horizons:
                if (stop := end + horizon * window) <= times.max():
                    later = np.setdiff1d(ids[(times >= end) & (times < stop)], seen)
                    ahead = (times - end) // window
                    users = np.mean([len(np.unique(ids[ahead == k])) for k in range(horizon)])
                    volume = users / max(len(seen), 1)
                    yield Case(log, Profile.of(counts), attendance, horizon, len(later), volume)


def real_cases(folder=FOLDER):
    with gzip.open(folder / "wikipedia-edits.jsonl.gz", "rt") as lines:
        edits = [json.loads(line) for line in lines]
    times = [datetime.fromisoformat(edit["time"]).timestamp() for edit in edits]
    for log, field in (("Wikipedia editors", "user"), ("Wikipedia pages", "page")):
        yield from cut(log, [edit[field] for edit in edits], times, [HOUR, 2 * HOUR, 4 * HOUR])

    with gzip.open(folder / "web-access.log.gz", "rt") as lines:
        requests = [line.split() for line in lines]
    clock = "[%d/%b/%Y:%H:%M:%S%z]"
    times = [datetime.strptime(row[3] + row[4], clock).timestamp() for row in requests]
    for log, column in (("web clients", 0), ("web paths", 6)):
        ids = [row[column] for row in requests]
        yield from cut(log, ids, times, [6 * HOUR, 12 * HOUR, 18 * HOUR])
