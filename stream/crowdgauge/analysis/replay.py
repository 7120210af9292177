"""`analyze --every`: a log's reports as a service that followed it would have given them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from msgspec import structs

from crowdgauge.analysis.spool import Spool
from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND, Duration
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.errors import UserError
from crowdgauge.refit.refitter import Refitter
from crowdgauge.refit.stream_history import REACH
from crowdgauge.report import Incident, Report, Step
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import Snapshot
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.task import NO_RECORDS, Task
from crowdgauge.watermarks.extent import Bounds

MAX_STEPS = 1_000_000
MAX_PANES = 10_080  # which is a week by minutes


@dataclass(frozen=True, slots=True)
class Period:
    """The part of the input that is asked for, in epoch microseconds: `since <= time < until`."""

    since: int | None = None
    until: int | None = None


def replay_rings(config: Counting, every: Duration) -> dict[str, Ring]:
    """Return the live windows, cut finely enough to end exactly at each step."""
    rings = {}
    for name, ring in Ring.of_windows(config).items():
        steps = ring.length // math.gcd(ring.length, every.micros)
        rings[name] = replace(ring, finer=math.lcm(ring.panes, steps) // ring.panes)
        if rings[name].panes > MAX_PANES:
            raise UserError(
                f"--every {every} does not fit --window {name}, which it would cut in over "
                f"{MAX_PANES:,} pieces; choose a longer step, or one that divides the window"
            )
    return rings


class Replay:
    """Iterating gives each step in turn. It can be done once."""

    def __init__(
        self,
        spool: Spool,
        bounds: Bounds,
        ends: range,
        task: Task,
        refitter: Refitter,
        config: Counting,
        period: Period,
    ) -> None:
        """The incidents are those of the whole `period`, even if it ends between two steps."""
        self._spool, self._bounds, self._ends = spool, bounds, ends
        self._since, self._until = period.since or 0, ends[-1]
        if period.until and self._until <= bounds.last:
            self._until = min(period.until, bounds.last + 1)
        self._task, self._refitter = task, refitter
        self._merger = SnapshotMerger(config, refitter.history)
        self._incidents: list[Incident] = []  # so far, in the order of their detection
        self._found: dict[tuple[str, float], Incident] = {}  # by id and detection
        self._latest: tuple[Incident, ...] = ()
        self.snapshot = Snapshot(task.records, ())  # that the latest reports were made from
        self.past = refitter.history.tables

    def __len__(self) -> int:
        return len(self._ends)

    def __iter__(self) -> Iterator[Step]:
        last = self._ends[-1]
        steps = self._steps(chain(self._ends, [self._until] * (self._until > last)))
        for end in self._ends:
            reports, self.snapshot = next(steps)
            incidents = self._incidents
            if end == last:
                next(steps, None)  # which finds those in the rest of the period
            yield Step(reports, incidents, self._incidents)

    def _steps(self, ends: Iterator[int]) -> Iterator[tuple[list[Report], Snapshot]]:
        self._refitter.history.stops_left, end = math.inf, next(ends, None)
        for batch in self._batches():
            # Each Batch is in the order of the steps, though not of the times within them.
            while end is not None and batch.times[-1] >= end:
                before = int(np.argmax(batch.times >= end))
                self._count(batch[:before])
                yield self._reports_at(end)
                batch, end = batch[before:], next(ends, None)
            self._count(batch)
        while end is not None:
            yield self._reports_at(end)
            end = next(ends, None)

    def _batches(self) -> Iterator[Batch]:
        longest = max(store.ring.length for store in self._task.stores)
        first = max(self._bounds.first, self._ends[0] - REACH - longest)
        # The history observes every twelfth of a window at most.
        step = math.gcd(self._ends.step, *(max(s.ring.length // 12, 1) for s in self._task.stores))
        return self._spool.in_order(first, min(self._bounds.last, self._until - 1), 0, step)

    def _count(self, events: Batch) -> None:
        outcomes = NO_RECORDS.copy()
        outcomes[Outcome.COUNTED] = len(events)
        self._task.count(events, outcomes)

    def _reports_at(self, end: int) -> tuple[list[Report], Snapshot]:
        self._task.move_on(lambda _: end - 1)
        cut_short = end - self._bounds.last > max(self._bounds.pause, SECOND)
        own = self._task.snapshot(self._merger.choose)
        self._task.move_on(lambda _: end)  # The window closes, so the history has seen it.
        snapshot = self._merger.merged([own], lacking=cut_short)
        reports = self._refitter.reports(snapshot)
        self._note_incidents()
        return [_ending_at(each, end / SECOND) for each in reports], snapshot

    def _note_incidents(self) -> None:
        """Keep all that were open in the period, though a service keeps only the latest."""
        if (latest := self._refitter.history.incidents) is self._latest:
            return
        self._latest = latest
        self._found |= {(each.id, each.detected): each for each in latest}
        # The silence after the input's end is no outage. A minute of it cannot pass for one.
        since, last = self._since / SECOND, self._bounds.last / SECOND + 60
        self._incidents = [
            each if (each.ended or 0) <= last else structs.replace(each, ended=None)
            for each in sorted(self._found.values(), key=Incident.turn)
            if (each.users or each.detected <= last) and (each.ended or since) >= since
        ]


def step_ends(bounds: Bounds, every: Duration, period: Period) -> range:
    """Return the multiples of `every` from just after the input's start to just after its end."""
    step, since, until = every.micros, period.since, period.until
    first = bounds.first + 1 if since is None else max(since, bounds.first + 1)
    last = bounds.last + step if until is None else min(until, bounds.last + step)
    ends = range(-(-first // step) * step, last + 1, step)
    if len(ends) > MAX_STEPS:
        raise UserError(
            f"--every {every} makes {len(ends):,} steps, over the limit of {MAX_STEPS:,}; choose "
            "a longer one, or a part of the input with --since and --until"
        )
    return ends


def _ending_at(report: Report, end: float) -> Report:
    """Name the instant after the window's last microsecond as its end."""
    activity, start = report.activity, report.start
    if activity and start is not None:
        activity = structs.replace(activity, duration_seconds=round(end - start, 6))
    return structs.replace(report, end=end, activity=activity)
