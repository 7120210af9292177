"""A task counts events in its windows, for a topic, a file, a replica's partition or `analyze`."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.report import Records
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.carry_over import restore_windows
from crowdgauge.store.columns import Rows32, sorted_by
from crowdgauge.store.ring import NEVER, Ring
from crowdgauge.store.snapshot import Snapshot, WindowSnapshot
from crowdgauge.store.window import Detail, WindowStore
from estimators.compiled import loop

# Given a window's name and its groups' keys and events, it says what a snapshot must tell.
Chooser = Callable[[str, Keys, Ints], Detail]

NO_RECORDS = np.zeros(len(Outcome), np.int64)
_SILENT_STOPS = 300  # in a row at most, when time leaps; with 1h windows that is three days


class WindowListener(Protocol):
    """It has a task close its windows at chosen times. It is called under the task's lock."""

    def detail_at(self, window: str, stop: int) -> Detail:
        """Return what the window must tell when it closes at this time."""

    def stops(self, window: str, after: int, until: int) -> Sequence[int]:
        """Return the times at which the window is to close, with `after < time <= until`."""

    def on_close(self, window: WindowSnapshot) -> None:
        """Take the window that ends just before one of those times."""


class Task:
    """One thread counts and saves. Any other may take a snapshot."""

    def __init__(
        self,
        config: Counting,
        roles: Collection[str],
        rings: Mapping[str, Ring],
        budget: MemoryBudget | None = None,
        listener: WindowListener | None = None,
        with_order: bool = True,
        in_time_order: bool = False,
    ) -> None:
        self._counting, self._roles, self.budget = config, roles, budget or MemoryBudget.of()
        self.stores = [
            WindowStore(n, ring, config, roles, self.budget, with_order, in_time_order)
            for n, ring in rings.items()
        ]
        self._retired: list[WindowStore] = []  # saved under other settings, and not reported
        self._records = np.zeros(len(Outcome), np.int64)
        self.listener = listener
        self.complete_from = NEVER  # before this time, records were lost
        self.lock = threading.RLock()

    @property
    def records(self) -> Records:
        return Records.of(self._records)

    @property
    def clock(self) -> int:
        return max(store.clock for store in self.stores)

    def count(
        self,
        events: Batch,
        outcomes: Ints,
        until: int = NEVER,
        is_whole_at: Callable[[int], bool] = lambda _: True,
    ) -> None:
        """Count events, and then move on to `until`. `outcomes` has all the records they came with.

        A window that passes a stop of the listener's is closed there, if it `is_whole_at` the time.
        """
        with self.lock:
            events = events.hashed()
            self._records += outcomes
            for store in self.stores:
                self._count_and_close(store, events, until, is_whole_at)
            for store in self._retired:
                store.add(events)
                store.advance(until)
            self._retired = [each for each in self._retired if each.clock < (each.retires_at or 0)]

    def move_on(self, clock_for: Callable[[int], int], is_whole: bool = True) -> None:
        """Move each window, with no events, to the time that is given for its length."""
        nothing = Batch(np.zeros(0, np.int64), np.zeros(0, np.int32), {})
        with self.lock:
            for store in self.stores:
                self._count_and_close(
                    store, nothing, clock_for(store.ring.length), lambda _: is_whole
                )
            for store in self._retired:
                store.advance(clock_for(store.ring.length))

    def snapshot(self, detail: Detail | Chooser) -> Snapshot:
        with self.lock:
            windows = tuple(
                store.snapshot(
                    detail(store.name, *store.groups.sizes()) if callable(detail) else detail,
                    self.complete_from,
                )
                for store in self.stores
            )
            return Snapshot(self.records, windows)

    def state(self) -> State:
        with self.lock:
            return {
                "records": {outcome.label: int(self._records[outcome]) for outcome in Outcome},
                "windows": [store.state() for store in (*self.stores, *self._retired)],
            }

    def restore(self, state: State) -> None:
        self._records[:] = [state["records"].get(outcome.label, 0) for outcome in Outcome]
        self._retired = restore_windows(
            self.stores, state["windows"], self._counting, self._roles, self.budget
        )

    def _count_and_close(
        self, store: WindowStore, events: Batch, until: int, is_whole_at: Callable[[int], bool]
    ) -> None:
        if self.listener and (len(events) or store.clock > NEVER):
            after = store.clock if store.clock > NEVER else int(events.times.min())
            if stops := self.listener.stops(
                store.name, after, int(events.times.max(initial=until))
            ):
                events, starts = _by_stop(events, np.array(stops))
                silent = 0
                for i, stop in enumerate(stops):
                    silent = silent + 1 if starts[i] == starts[i + 1] else 0
                    if silent <= _SILENT_STOPS:
                        store.add(events[starts[i] : starts[i + 1]])
                        store.advance(stop - 1)
                        if is_whole_at(stop - 1):
                            detail = self.listener.detail_at(store.name, stop)
                            self.listener.on_close(store.snapshot(detail, self.complete_from))
                events = events[starts[-2] :]
        store.add(events)
        store.advance(until)


def _by_stop(events: Batch, stops: Ints) -> tuple[Batch, list[int]]:
    """Sort events by the stops that their partition has passed, so that its order is kept."""
    reached = np.empty_like(events.times)
    _note_reach(
        events.times,
        events.partitions,
        np.full(events.partitions.max(initial=0) + 1, NEVER),
        reached,
    )
    passed = np.searchsorted(stops, reached, "right").astype(np.int32)
    order, starts = sorted_by(passed, len(stops) + 1)
    return events[order] if (passed[1:] < passed[:-1]).any() else events, starts


@loop
def _note_reach(times: Ints, partitions: Rows32, latest: Ints, reached: Ints) -> None:
    for i in range(len(times)):
        reached[i] = latest[partitions[i]] = max(latest[partitions[i]], times[i])
