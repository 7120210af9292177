"""Keeps a partition's closed windows until every replica must have had them for its history."""

from collections import deque
from dataclasses import replace

import numpy as np
from msgspec import structs

from crowdgauge.refit.stream_history import StreamHistory
from crowdgauge.store.detail import Detail
from crowdgauge.store.snapshot import GroupSizes, WindowSnapshot

_KEPT = 12  # of all windows together
_MOST_GROUPS = 10_000  # of a partition, which is twice as many as can have a history
_FEWEST_SAMPLED = 512  # users of a partition


class ClosedWindows:
    """It listens to one partition's task, and has it close at the history's instants."""

    def __init__(self, history: StreamHistory, partitions: int) -> None:
        self._history, self._partitions = history, max(partitions, 1)
        self._new: deque[WindowSnapshot] = deque(maxlen=_KEPT)
        self._posted: list[tuple[float, WindowSnapshot]] = []  # with when each first was

    @property
    def detail(self) -> Detail:
        """This partition's share of what the history asks for now."""
        detail = self._history.detail
        sample = max(detail.sample // self._partitions, _FEWEST_SAMPLED)
        return replace(detail.for_one_of(self._partitions), sample=sample)

    def expect(self, partitions: int) -> None:
        """Note how many partitions the stream has now."""
        self._partitions = max(partitions, 1)

    def stops(self, window: str, after: int, until: int) -> list[int]:
        """Return only the latest, since older ones would be dropped before they were posted."""
        return self._history.instants(window, after, until)[-4:]

    def detail_at(self, window: str, stop: int) -> Detail:
        """It is always the same, since another replica may have to judge this window."""
        return self.detail

    def on_close(self, window: WindowSnapshot) -> None:
        largest = window.sizes[np.argsort(-window.sizes.events, kind="stable")[:_MOST_GROUPS]]
        self._new.append(structs.replace(window, sizes=GroupSizes.joined([largest])))

    def to_post(self, now: float, stale_after: float) -> tuple[WindowSnapshot, ...]:
        recent = [each for each in self._posted if each[0] > now - stale_after]
        self._posted = [*recent, *((now, each) for each in self._new)][-_KEPT:]
        self._new.clear()
        return tuple(each for _, each in self._posted)
