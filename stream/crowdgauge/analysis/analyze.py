"""Reads files to their end, and reports on the whole of them, their last window, or every step."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
from msgspec import structs

from crowdgauge.analysis.backtest import Backtest, backtest_ring
from crowdgauge.analysis.file_order import FileOrder
from crowdgauge.analysis.reading import Input, read_files, with_formats
from crowdgauge.analysis.replay import Period, Replay, replay_rings, step_ends
from crowdgauge.analysis.spool import Spool
from crowdgauge.config.model import DEFAULT_MEMORY, Counting
from crowdgauge.config.units import Duration, Size
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.errors import UserError
from crowdgauge.refit.refitter import Refitter
from crowdgauge.report import Records, Report
from crowdgauge.store.budget import HEADROOM_UNSAVED, MemoryBudget
from crowdgauge.store.ring import PARTS, Ring
from crowdgauge.store.snapshot import Snapshot
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.task import NO_RECORDS, Task
from crowdgauge.watermarks.extent import Bounds, Extent
from crowdgauge.watermarks.strays import leap_of

log = logging.getLogger(__name__)

WHOLE_INPUT = "all"
MAX_SLOTS = 50_000


class Analysis:
    """Ask it for `reports` or for a `replay`, once. `on_read` is told of the bytes read."""

    def __init__(
        self,
        paths: Sequence[Input],
        config: Counting,
        on_read: Callable[[int], None],
        memory: Size = DEFAULT_MEMORY,
        period: Period | None = None,
        stream: str = "default",
    ) -> None:
        self._config, self._on_read, self._stream = config, on_read, stream
        self._budget = MemoryBudget.of(memory, headroom=HEADROOM_UNSAVED)
        self._period = period or Period()
        self._outcomes = NO_RECORDS.copy()
        self.snapshot = Snapshot(self.records, ())  # that the reports were made from
        # Without --window, strays are judged as `run` judges them by default.
        self._leap = leap_of([window.micros for window in config.windows])
        self._unfiltered = Extent(self._leap)
        self._files = with_formats(paths, config)
        formats = sorted({name for _, name in self._files})
        self._roles, *others = {frozenset(Decoder(config, name).roles) for name in formats}
        if others:
            raise UserError(f"the files mix formats ({', '.join(formats)}); analyze each alone")
        self._require_time(window=config.window, slot=config.slot, heavy=config.heavy)
        self._require_time(since=self._period.since, until=self._period.until)

    @property
    def records(self) -> Records:
        """What became of the records that have been read."""
        return Records.of(self._outcomes)

    def reports(self) -> list[Report]:
        timed = "time" in self._roles
        task, of_symbols, refitter = self._count_timed() if timed else self._count_untimed()
        merger = SnapshotMerger(self._config, refitter.history)
        own = task.snapshot(merger.choose)
        if of_symbols:
            own = _with_order_of(own, of_symbols.snapshot(merger.choose))
        snapshot = merger.merged([own])
        windows = tuple(structs.replace(each, undated=not timed) for each in snapshot.windows)
        self.snapshot = structs.replace(snapshot, records=self.records, windows=windows)
        reports = refitter.reports(self.snapshot)
        _warn_of_unused_limits(refitter)
        if self._config.window:
            return reports
        return [structs.replace(r, partial=False, end=r.end if timed else None) for r in reports]

    @contextmanager
    def replay(self, every: Duration) -> Iterator[Replay]:
        """Read the input, and give its steps. Their reports count only the events before them."""
        self._require_time(every=every)
        config, rings = self._config, replay_rings(self._config, every)
        with closing(Spool()) as spool:
            bounds = self._read_into(spool, has_window=True)
            for batch in spool.outside(bounds.first, bounds.last):
                self._without_strays(batch, bounds)
            ends = step_ends(bounds, every, self._period)
            if not len(spool) or not ends:
                raise UserError(
                    f"no step of --every {every} has events before it{self._span_of(spool, bounds)}"
                )
            refitter = Refitter(self._stream, config, rings)
            task = Task(
                config, self._roles, rings, self._budget, refitter.history, in_time_order=True
            )
            yield Replay(spool, bounds, ends, task, refitter, config, self._period)
            _warn_of_unused_limits(refitter)

    def _require_time(self, **settings: object) -> None:
        for flag, value in settings.items():
            if value not in (None, ()) and "time" not in self._roles:
                raise UserError(f"--{flag} needs to know when events happened; add --time FIELD")

    def _count_untimed(self) -> tuple[Task, None, Refitter]:
        rings = {WHOLE_INPUT: Ring(PARTS, slides=False)}
        task = Task(self._config, self._roles, rings, self._budget)
        for batch in self._batches():
            task.count(replace(batch, times=np.zeros_like(batch.times)), NO_RECORDS)
        return task, None, Refitter(self._stream, self._config, rings)

    def _count_timed(self) -> tuple[Task, Task | None, Refitter]:
        """If the events had to be sorted, a second task has the symbols in their files' order."""
        config, (since, until) = self._config, (self._period.since, self._period.until)
        with closing(Spool()) as spool:
            bounds = self._read_into(spool, bool(config.window))
            first = bounds.first if since is None else max(since, bounds.first)
            last = bounds.last if until is None else min(until - 1, bounds.last)
            if first > last:
                raise UserError(
                    f"no event lies between --since and --until{self._span_of(spool, bounds)}"
                )
            rings = self._rings(first, last)
            sliding = {
                name: backtest_ring(ring, config, first, last + 1) for name, ring in rings.items()
            }
            refitter = Refitter(self._stream, config, sliding)
            # Nothing is usual for the whole input, so only its forecasts need a past.
            roles = self._roles if config.window else self._roles & {"user"}
            for name, ring in sliding.items() if roles else ():
                Backtest(refitter.history, name, ring, first).run(
                    spool, config, roles, self._budget
                )
            of_symbols = (
                self._count_symbols(spool, rings, first, last) if spool.was_sorted else None
            )
            task = Task(
                config,
                self._roles,
                rings,
                self._budget,
                with_order=not of_symbols,
                in_time_order=True,
            )
            if len(spool):
                task.move_on(lambda _: last)
            for batch in spool:
                events = self._without_strays(batch, bounds)
                task.count(
                    self._without(events, first, last, Outcome.FILTERED, Outcome.FILTERED),
                    NO_RECORDS,
                )
        return task, of_symbols, refitter

    def _count_symbols(self, spool: Spool, rings: dict[str, Ring], first: int, last: int) -> Task:
        task = Task(self._config, self._roles - {"user"}, rings, self._budget)
        task.move_on(lambda _: last)
        for batch in spool.before_sorting(first, last):
            texts = {role: text for role, text in batch.texts.items() if role != "user"}
            task.count(replace(batch, texts=texts), NO_RECORDS)
        return task

    def _read_into(self, spool: Spool, has_window: bool) -> Bounds:
        """Return the first and last time to report on. Filtered records bear out sparse events."""
        extent, order = Extent(self._leap), FileOrder()
        for batch in self._batches():
            extent.add(batch.times)
            order.add(batch)
            spool.add(batch)
        if not extent:
            return Bounds(0, 0, 0)
        now = time.time_ns() // 1000
        whole = self._unfiltered.bounds(now) if self._unfiltered else None
        bounds = extent.bounds(now, whole)
        if {"user", "symbol"} <= self._roles:
            if order.runs_forwards(bounds):
                spool.interleave(bounds.first, bounds.last)
            else:
                spool.sort(order.newest_first())
        goes_on = has_window and whole and whole.last > bounds.last + self._leap
        return replace(bounds, last=whole.last) if whole and goes_on else bounds

    def _span_of(self, spool: Spool, bounds: Bounds) -> str:
        first, last = (
            np.datetime64(each, "us").astype("M8[s]") for each in (bounds.first, bounds.last)
        )
        return f"; the input's are from {first}Z to {last}Z" if len(spool) else ""

    def _rings(self, first: int, last: int) -> dict[str, Ring]:
        """Return the windows, each of which ends exactly with the last event, so nothing slides."""
        slot = self._config.slot
        if self._config.window:
            live = Ring.of_windows(self._config).items()
            return {name: replace(ring, origin=last + 1, slides=False) for name, ring in live}
        if slot is None:
            return {WHOLE_INPUT: Ring(max(last + 1 - first, PARTS), None, last + 1, slides=False)}
        slots = last // slot.micros - first // slot.micros + 1
        if slots > MAX_SLOTS:
            raise UserError(
                f"--slot {slot} cuts the input into {slots:,} slots, over the limit of "
                f"{MAX_SLOTS:,}; choose a longer one"
            )
        # One slot more than is needed, so that the oldest is whole wherever the newest ends.
        return {WHOLE_INPUT: Ring((slots + 1) * slot.micros, slots + 1, slides=False)}

    def _without_strays(self, batch: Batch, bounds: Bounds) -> Batch:
        return self._without(batch, bounds.first, bounds.last, Outcome.LATE, Outcome.FUTURE)

    def _without(self, batch: Batch, first: int, last: int, early: Outcome, late: Outcome) -> Batch:
        """Leave out the events before `first` and after `last`, under these outcomes."""
        if first <= batch.times.min(initial=first) and batch.times.max(initial=last) <= last:
            return batch
        for outside, outcome in ((batch.times < first, early), (batch.times > last, late)):
            self._outcomes[[outcome, Outcome.COUNTED]] += np.array([1, -1]) * outside.sum()
        return batch[(first <= batch.times) & (batch.times <= last)]

    def _batches(self) -> Iterator[Batch]:
        for batch, sample, others in read_files(self._files, self._config, self._on_read):
            self._unfiltered.add(sample)
            self._outcomes += others
            self._outcomes[Outcome.COUNTED] += len(batch)
            if len(batch):
                yield batch


def _with_order_of(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Take the order of symbols, which the MSBE is made from, from the other's windows."""
    windows = (
        structs.replace(ours, symbols=theirs.symbols, log=theirs.log, patterns=theirs.patterns)
        for ours, theirs in zip(snapshot.windows, other.windows, strict=True)
    )
    return structs.replace(snapshot, windows=tuple(windows))


def _warn_of_unused_limits(refitter: Refitter) -> None:
    for notice in refitter.history.unused_limits.notices:
        log.warning("%s", notice.text)
