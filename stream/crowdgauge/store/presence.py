"""In which stretches of the window each user was present, and how many users share a pattern."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Ints
from crowdgauge.store.columns import Flags, Rows32
from crowdgauge.store.histogram import Histogram
from crowdgauge.store.panes import Panes
from crowdgauge.store.prefetch import AHEAD, prefetch
from crowdgauge.store.ring import Ring
from estimators.compiled import loop


class Presence:
    """`marks[row]` has a bit for each of the ring's equal ranges in which the row has a pane.

    Users are binned by their mark or, with `by_number`, by how many bits it has. Where each range
    is a single pane there can be thousands, so the mark is then that number itself.
    """

    def __init__(self, ring: Ring, ranges: int, by_number: bool) -> None:
        self._has_bits = not by_number or ranges < ring.panes
        self._counts_bits = by_number and self._has_bits
        self._bits = 1 << ring.ranges(ranges) if self._has_bits else np.zeros(ring.panes, np.int64)
        self.marks: NDArray[Any] = np.zeros(0, np.int64 if self._counts_bits else np.uint16)
        self.histogram = Histogram()

    @property
    def nbytes(self) -> int:
        return self.marks.nbytes + self.histogram.nbytes

    def enter(self, rows: Rows32, groups: Rows32, places: Ints, new: Flags) -> None:
        """Note that the rows which are `new` have their first events in the panes at `places`."""
        self._change(rows, groups, new, self._bits.take(places), -1, int(not self._has_bits))

    def leave(self, rows: Rows32, groups: Rows32, places: Ints, panes: Panes) -> None:
        """Note that the panes at these places, which held these rows, are no longer in `panes`."""
        touched = int(np.bitwise_or.reduce(self._bits[places]))
        still = np.zeros_like(self.marks)
        panes.marks(np.flatnonzero(self._bits & touched), self._bits, still)
        everyone, bits = np.ones(len(rows), np.bool_), still.take(rows).astype(np.int64)
        self._change(rows, groups, everyone, bits, ~touched, -(not self._has_bits))

    def _change(
        self, rows: Rows32, groups: Rows32, due: Flags, bits: Ints, mask: int, step: int
    ) -> None:
        values, moved = np.empty((2, len(rows)), np.int64), np.empty(len(rows), np.int32)
        size = _change(self.marks, rows, groups, due, bits, mask, step, moved, *values)
        if self._counts_bits:
            values[:, :size] = np.bitwise_count(values[:, :size])
        self.histogram.move(moved[:size], *values[:, :size])


@loop
def _change(
    marks: NDArray[Any],
    rows: Rows32,
    groups: Rows32,
    due: Flags,
    bits: Ints,
    mask: int,
    step: int,
    moved: Rows32,
    before: Ints,
    after: Ints,
) -> int:
    """Mark the rows that are `due`. List the groups and marks that change, and return how many."""
    size = 0
    for i in range(len(rows)):  # It has no branch, since about half of the rows are due.
        prefetch(marks, np.int64(rows[min(i + AHEAD, len(rows) - 1)]))
        row, at = np.uint32(rows[i]), np.uint64(size)
        old = np.int64(marks[row])
        marks[row] = mark = old + due[i] * ((old & mask | bits[i]) + step - old)
        moved[at], before[at], after[at] = groups[i], old, mark
        size += mark != old
    return size
