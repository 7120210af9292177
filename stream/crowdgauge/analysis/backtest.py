"""Lets a history learn from the windows that lie end to end before the one that is reported."""

from collections.abc import Collection
from dataclasses import replace

from msgspec import structs

from crowdgauge.analysis.spool import Spool
from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.refit.stream_history import StreamHistory
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.detail import Detail
from crowdgauge.store.ring import PARTS, Ring
from crowdgauge.store.snapshot import WindowSnapshot
from crowdgauge.tasks.task import NO_RECORDS, Task
from estimators.history.score import REMEMBERED

_CUTS = 4  # the whole input has nothing after it, so it is cut into this many windows
_SHORT_BY = 0.01  # of its length: the oldest window still counts, since no file starts on the dot
_FIVE_WEEKS = 35 * 86400 * SECOND
_MOST_WINDOWS = 840  # which is five weeks of hours; each takes a few milliseconds


def backtest_ring(ring: Ring, config: Counting, first: int, end: int) -> Ring:
    """Return the ring that moves over the input by whole windows, for a report on this one."""
    return (
        ring if config.window else Ring(max((end - first) // _CUTS, PARTS), None, end, slides=False)
    )


class Backtest:
    """It listens to its own task, whose window closes for the last time where the input ends."""

    def __init__(self, history: StreamHistory, name: str, ring: Ring, first: int) -> None:
        self._history, self._name, self._ring, self._first = history, name, ring, first
        wanted = min(_FIVE_WEEKS // ring.length, _MOST_WINDOWS)
        if wanted * ring.length < _FIVE_WEEKS // 16:  # They would not show even the daily cycle.
            wanted = 0
        held = int((ring.origin - first) / ring.length + _SHORT_BY)
        self._start = ring.origin - min(held, max(wanted, REMEMBERED + 1)) * ring.length

    def run(
        self, spool: Spool, config: Counting, roles: Collection[str], budget: MemoryBudget
    ) -> None:
        end, length = self._ring.origin, self._ring.length
        if end - self._start < 2 * length:
            return
        task = Task(
            config,
            roles,
            {self._name: self._ring},
            budget,
            self,
            with_order=False,
            in_time_order=True,
        )
        task.move_on(lambda _: self._start)
        for batch in spool.in_order(max(self._start, self._first), end - 1, end, length):
            texts = {role: text for role, text in batch.texts.items() if role in roles}
            task.count(replace(batch, texts=texts), NO_RECORDS)
        task.move_on(lambda _: end)

    def stops(self, window: str, after: int, until: int) -> range:
        length = self._ring.length
        return range(after + length - (after - self._start) % length, until + 1, length)

    def detail_at(self, window: str, stop: int) -> Detail:
        return StreamHistory.detail

    def on_close(self, window: WindowSnapshot) -> None:
        """Every window is whole. Those whose forecasts will be scored are fitted."""
        end = (window.end or 0) + 1
        whole = structs.replace(window, start=end - self._ring.length)
        self._history.learn(
            whole, with_fit=self._ring.origin - end <= REMEMBERED * self._ring.length
        )
