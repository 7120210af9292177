"""The order of one group's symbols, as occluded pattern counters that slide with the window."""

from collections.abc import Callable

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.state.format import State
from crowdgauge.store.columns import Rows32
from crowdgauge.store.key_index import KeyIndex
from crowdgauge.store.ranking import largest
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import OTHER, Patterns, key_array
from estimators.symbols import OccludedCounters


class PatternCounters:
    """The commonest symbols each have a code in the counters. All others share code 0."""

    def __init__(self, ring: Ring, config: Counting, oldest: int) -> None:
        self._ring, self._oldest = ring, oldest
        self._counters = OccludedCounters(ring.tables, config.pattern_length, not config.disjoint)
        self._codes = KeyIndex()
        self._codes.add(key_array(OTHER))

    @property
    def nbytes(self) -> int:
        return self._counters.nbytes

    @property
    def keys(self) -> Keys:
        """The symbol that has each code."""
        return self._codes.keys[: self._codes.size].copy()

    def give_codes(self, keys: Keys, most: int, count: Callable[[Keys], Ints]) -> Rows32:
        """Return the symbols' codes. A new one gets a free code, or that of a much rarer one."""
        codes = self._codes.find(keys)
        if codes.min(initial=0) >= 0:
            return codes
        held = self.keys[1:]
        rivals = np.append(held, distinct(keys[codes < 0]).keys)
        incumbent = np.arange(len(rivals)) < len(held)
        winners = largest(count(rivals), rivals, incumbent, max(most, len(held)))
        if len(new := rivals[winners[winners >= len(held)]]):
            losers = np.setdiff1d(np.arange(len(held)), winners).astype(np.int32) + 1
            self._codes.remove(losers)
            given = self._codes.add(new)
            # An unused code stands for a symbol that never occurred, but these may have, as OTHER.
            overflowed = len(new) > len(losers) and self._counters.total().patterns[0].any()
            for code in (given if overflowed else losers).tolist():
                self._counters.forget(code)
        return self._codes.find(keys).clip(0)

    def add(self, codes: Rows32, sequences: Rows32, panes: Rows32 | Ints, oldest: int) -> None:
        """Count events in order of arrival. Panes count from `oldest`, and -1 is before it."""
        self._slide(oldest)
        tables = np.append((oldest + np.arange(self._ring.panes)) % self._ring.tables, -1)
        self._counters.add(codes, sequences, tables.astype(np.int32).take(panes))

    def patterns(self, group: int, oldest: int) -> Patterns:
        self._slide(oldest)
        return Patterns(group, self.keys, self._counters.total())

    def state(self) -> State:
        return {"keys": self.keys, "oldest": self._oldest, "counters": self._counters.state()}

    def restore(self, state: State) -> None:
        """Counters that were saved without their oldest pane had slid along with the window."""
        self._codes.add(np.array(state["keys"]))
        self._counters.restore(state["counters"])
        self._oldest = self._oldest if state["oldest"] is None else state["oldest"]

    def _slide(self, oldest: int) -> None:
        if oldest > self._oldest:
            gone = np.arange(max(self._oldest, oldest - self._ring.tables), oldest)
            self._counters.clear(gone % self._ring.tables)
        self._oldest = oldest
