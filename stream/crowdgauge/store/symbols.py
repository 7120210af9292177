"""A window's symbols in every group: exact counts of all, and which of them a snapshot names."""

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store import sampling
from crowdgauge.store.columns import Flags, Rows32
from crowdgauge.store.counts import SlidingCounts
from crowdgauge.store.key_index import KeyIndex
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import TopSymbols


class SymbolTable(SlidingCounts):
    def __init__(self, ring: Ring, group_index: KeyIndex, shown: int) -> None:
        super().__init__(ring, group_index, shown)
        self._shown = shown

    def alphabet_sizes(self) -> Ints:
        """Return the number of symbols in each group."""
        held = self.groups[: self.index.rows_used][self.counts[: self.index.rows_used] > 0]
        return np.bincount(held, minlength=self.group_index.rows_used)

    def counts_in(self, group: int, keys: Keys) -> Ints:
        rows = self.find(keys, np.full(len(keys), group, np.int32))
        return np.where(rows < 0, 0, self.counts[rows]).astype(np.int64)

    def shed(self, events: Ints) -> Ints:
        """Drop rare symbols, whose events then count as OTHER. Return the groups left partial.

        The largest groups, by their `events`, keep all the symbols that their reports show.
        """
        held, largest_first = self.alphabet_sizes(), np.argsort(-events, kind="stable")
        shown = held.clip(max=self._shown)
        unprotected = largest_first[1:][np.cumsum(shown[largest_first])[1:] > held.sum() / 2]
        shown[unprotected] = 0
        keep = self.counts > sampling.busy_above(self.counts[self.counts > 0])
        keep[self.busiest(np.arange(len(events), dtype=np.int32), shown)] = True
        self.keep_only(keep)
        return np.compress(held[unprotected] > 0, unprotected)

    def shown(self) -> TopSymbols:
        """Return the symbols that each group's snapshot would give."""
        labels = np.arange(self.group_index.rows_used, dtype=np.int32)
        return self.top(self.group_index.keys[labels], labels, np.ones(len(labels), np.bool_))

    def top(self, keys: Keys, labels: Rows32, own: Flags) -> TopSymbols:
        """Return each label's commonest symbols. A label is a row of the snapshot's group `keys`.

        More are given than are shown, since one can be common in all parts and top of none. Groups
        that share a label give all of theirs.
        """
        held = self.alphabet_sizes()
        given = np.where(own, held.clip(max=2 * self._shown + 100), held)
        limits = np.bincount(labels + 1, given, len(keys) + 1)[1:].astype(np.int64)
        rows = self.busiest(labels, limits)
        rows = rows[np.argsort(self.names.numbers[rows] == 0, kind="stable")]  # Named ones first.
        top = replace(
            TopSymbols.of(keys[labels[self.groups[rows]]]),
            key=self.keys(rows),
            count=self.counts[rows].astype(np.int64),
            name=self.names.of(rows),
        )
        return TopSymbols.joined([top.reduced(top.pairs, count=np.add)])
