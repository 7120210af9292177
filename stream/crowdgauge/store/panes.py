"""What each row of a table did in each pane, which is all that is needed to take a pane out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.distinct import home_slot, new_spread, next_slot
from crowdgauge.decode.text import Ints, Keys, mix
from crowdgauge.store.columns import Flags, Rows32
from crowdgauge.store.key_index import MOST_LOAD
from crowdgauge.store.prefetch import AHEAD, prefetch
from estimators.compiled import loop
from estimators.profile import Floats

# An entry is one word: the row + 1 in the top 28 bits, and its count in the rest.
_COUNT_BITS = np.uint64(36)
_COUNT_MASK = np.uint64(2**36 - 1)
MAX_ROWS = 2**28 - 1
_SPARE = 2**19  # words that a small array may have beyond its need, so that it is seldom made anew
_MAPPED = 2**21  # words, from which an array's pages take no memory until they are touched
_GROWTH = 1.5  # more would copy a growing pane less often, and waste more memory
_OPENING_TOGETHER, _LIKE_THE_FULLEST = 2, 1.1
_SLOTS_A_SEARCH = 16  # can be read in turn in the time that one row is searched for
_NO_WEIGHTS = np.zeros(0)


class Panes:
    """A hash table of entries for each place in the ring, all in one array.

    A table that outgrows its stretch moves to the end of the array. Now and then the tables close
    up, and the panes that have had no event since the last time are packed: they lose their empty
    slots, and are sorted by row.
    If it is `weighted`, a second array has the weight of each entry. Otherwise that one is empty.
    """

    def __init__(self, panes: int, weighted: bool = False) -> None:
        self._words: Keys = np.zeros(0, np.uint64)
        self._weights, self._weighted = _NO_WEIGHTS, weighted
        self._used = self._touched = self._pack_at = 0  # in words
        self._starts, self._slots, self.sizes = np.zeros((3, panes), np.int64)
        self._active = np.zeros(panes, np.bool_)
        # It has its own, since rows that came in the order of another table's slots would pile up.
        self._spread = new_spread()

    @property
    def nbytes(self) -> int:
        return self._words[: self._touched].nbytes * (1 + self._weighted)

    def add(self, rows: Rows32, places: Ints, counts: Ints, weights: Floats | None) -> Flags:
        """Count distinct pairs of row and place, and return which rows are new to their pane."""
        coming = np.bincount(places, minlength=len(self.sizes))
        self._active |= coming > 0
        full = (coming > 0) & (self.sizes + coming >= self._slots * MOST_LOAD)
        if full.any():
            expected = (self.sizes + coming) * _GROWTH
            # A pane that opens will be much like the fullest, unless a batch opens many at once.
            if np.count_nonzero(opening := full & (self.sizes == 0)) <= _OPENING_TOGETHER:
                expected[opening] = expected[opening].clip(self.sizes.max() * _LIKE_THE_FULLEST)
            self._grow(np.flatnonzero(full), (expected[full] / MOST_LOAD).astype(np.int64) + 2)
        new = np.empty(len(rows), np.bool_)
        added = rows, places, counts, _NO_WEIGHTS if weights is None else weights
        _add(*self._arrays, self.sizes, self._spread, *added, new)
        return new

    def words(self, places: Ints) -> tuple[Keys, Floats | None]:
        """Return a copy of these panes' entries and of their weights, one pane after another."""
        words = np.empty(self.sizes[places].sum(), np.uint64)
        weights = np.empty(len(words) * self._weighted)
        offsets = np.zeros_like(self._starts)
        offsets[places] = np.cumsum(self.sizes[places]) - self.sizes[places]
        _move(*self._arrays, words, weights, offsets, self.sizes, places, self._spread)
        return words, weights if self._weighted else None

    def picked(self, rows: Ints, most: int) -> tuple[Rows32, Ints, Ints, Floats | None]:
        """Return the entries of these distinct rows, which are `most` or fewer.

        For each there is which of the rows it is of, and its place, count and weight.
        """
        found, slots, places = np.empty((3, most + 1), np.int64)
        tables, picks = (self._words, self._starts, self._slots), (found, slots, places)
        if len(rows) * np.count_nonzero(self.sizes) * _SLOTS_A_SEARCH < self._used:
            size = _search(*tables, self.sizes, self._spread, rows, np.argsort(rows), *picks)
        else:
            targets = np.full(rows.max(initial=0) + 2, -1, np.int32)
            targets[rows] = np.arange(len(rows))
            size = _sift(*tables, targets, *picks)
        weights = self._weights[slots[:size]] if self._weighted else None
        counts = entries(self._words[slots[:size]])[1]
        return found[:size].astype(np.int32), places[:size], counts, weights

    def weights_by_row(self, rows: int) -> Floats:
        """Add up each row's weights afresh. Nothing is ever subtracted, so no error builds up."""
        totals = np.zeros(rows)
        _total(*self._arrays, totals)
        return totals

    def clear(self, places: Ints) -> None:
        self._slots[places] = self.sizes[places] = 0
        if self.sizes.sum() * 8 < self._used:
            self._active[:] = False
            self._pack(0)

    def sums(
        self, targets: Rows32, columns: Ints, shape: tuple[int, int]
    ) -> tuple[Ints, Floats | None]:
        """Add up counts and weights at `[targets[row] - 1, columns[place]]`, but for target 0."""
        counts, weights = np.zeros(shape, np.int64), np.zeros(shape if self._weighted else (0, 0))
        _sum(*self._arrays, targets, columns, counts, weights)
        return counts, weights if self._weighted else None

    def marks(self, places: Ints, bits: Ints, into: NDArray[Any]) -> None:
        """Set `bits[place]` in `into[row]` for each entry of these panes."""
        _mark(self._words, self._starts, self._slots, places, bits, into)

    @property
    def _arrays(self) -> tuple[Keys, Floats, Ints, Ints]:
        return self._words, self._weights, self._starts, self._slots

    def _grow(self, places: Ints, wanted: Ints) -> None:
        if self._used + (more := int(wanted.sum())) > self._pack_at:
            self._pack(more)
        starts, slots = self._starts.copy(), self._slots.copy()
        starts[places], slots[places] = self._used + np.cumsum(wanted) - wanted, wanted
        _move(*self._arrays, self._words, self._weights, starts, slots, places, self._spread)
        self._starts, self._slots, self._used = starts, slots, self._used + more
        self._touched = max(self._touched, self._used)

    def _pack(self, more: int) -> None:
        """Close up the tables, so that `more` words can follow. Fresh pages are slow to get, so
        the arrays are made anew only if they are too short or mostly idle.
        """
        slots, places = np.where(self._active, self._slots, self.sizes), np.argsort(self._starts)
        starts, used = np.empty_like(slots), int(slots.sum())
        starts[places] = np.cumsum(slots[places]) - slots[places]
        # With weights, empty slots cost twice as much, so it is worth packing them more often.
        spare = max(used // (8 if self._weighted else 4), min(2 * used, _SPARE))
        self._pack_at, words, weights = used + more + spare, self._words, self._weights
        if self._pack_at > len(words) or self._touched > self._pack_at + spare:
            words = np.zeros(self._pack_at * (1 + (self._pack_at > _MAPPED)), np.uint64)
            weights, self._used, self._touched = np.zeros(len(words) * self._weighted), used, used
        else:
            places = places[((starts != self._starts) | (slots != self._slots))[places]]
        _move(*self._arrays, words, weights, starts, slots, places, self._spread)
        words[used : self._used], weights[used : self._used] = 0, 0
        packed = slots < self._slots
        for start, end in zip(starts[packed], (starts + slots)[packed], strict=True):
            if self._weighted:
                weights[start:end] = weights[start:end].take(words[start:end].argsort())
            words[start:end].sort()
        self._words, self._weights, self._starts, self._slots = words, weights, starts, slots
        self._used, self._active = used, np.zeros_like(self._active)


def entries(words: Keys) -> tuple[Rows32, Ints]:
    """Return the row and the count in each word."""
    return (words >> _COUNT_BITS).astype(np.int32) - 1, (words & _COUNT_MASK).astype(np.int64)


@loop
def _row_in(word: np.uint64) -> np.uint64:
    """Return an entry's row. An empty slot gives row 0, so that a scan needs no branch."""
    return max(word >> _COUNT_BITS, np.uint64(1)) - np.uint64(1)


@loop
def _home(slots: int, spread: np.uint64, tag: np.uint64) -> np.uint32:
    """Rows lie in the same order in a table of any size, so one that grows is written in turn."""
    return home_slot(mix(tag), spread, slots)


@loop
def _slot_of(words: Keys, start: int, slots: int, spread: np.uint64, tag: np.uint64) -> int:
    """Return the slot that holds a row's entry, or the empty one where it belongs."""
    slot = _home(slots, spread, tag)
    while words[np.uint64(start + slot)] and words[np.uint64(start + slot)] >> _COUNT_BITS != tag:
        slot = next_slot(slot, slots)
    return int(start + slot)


@loop
def _add(
    words: Keys,
    weights: Floats,
    starts: Ints,
    slots: Ints,
    sizes: Ints,
    spread: np.uint64,
    rows: Rows32,
    places: Ints,
    counts: Ints,
    added: Floats,
    new: Flags,
) -> None:
    for i in range(len(rows)):
        later = np.uint64(min(i + AHEAD, len(rows) - 1))
        place = np.uint64(places[later])
        home = starts[place] + _home(slots[place], spread, np.uint64(rows[later] + 1))
        prefetch(words, home)
        prefetch(weights, home * (len(added) > 0))
        place, tag = np.uint64(places[i]), np.uint64(rows[i] + 1)
        slot = np.uint64(_slot_of(words, starts[place], slots[place], spread, tag))
        new[i] = words[slot] == 0
        sizes[place] += new[i]
        words[slot] = (words[slot] | tag << _COUNT_BITS) + np.uint64(counts[i])
        if len(added):
            weights[slot] += added[i]


@loop
def _move(
    old: Keys,
    old_weights: Floats,
    old_starts: Ints,
    old_slots: Ints,
    new: Keys,
    weights: Floats,
    starts: Ints,
    slots: Ints,
    places: Ints,
    spread: np.uint64,
) -> None:
    """Copy panes to new stretches: as they are, hashed into more slots, or packed into fewer."""
    for place in places:
        to, change = starts[place], slots[place] - old_slots[place]
        for i in range(old_starts[place], old_starts[place] + old_slots[place]):
            word = old[np.uint64(i)]
            if change > 0 and word:
                slot = _slot_of(new, to, slots[place], spread, word >> _COUNT_BITS)
            elif change <= 0 and to < starts[place] + slots[place]:
                # An empty slot is copied too and then overwritten, which spares a branch.
                slot, to = to, to + ((word != 0) | (change == 0))
            else:
                continue
            new[np.uint64(slot)] = word
            if len(weights):
                weights[np.uint64(slot)] = old_weights[np.uint64(i)]


@loop
def _sum(
    words: Keys,
    weights: Floats,
    starts: Ints,
    slots: Ints,
    targets: Rows32,
    columns: Ints,
    counts: Ints,
    weighed: Floats,
) -> None:
    for place in range(len(starts)):
        for i in range(starts[place], starts[place] + slots[place]):
            word = words[np.uint64(i)]
            target = targets[_row_in(word)] * (word != 0)
            if target:
                counts[target - 1, columns[place]] += np.int64(word & _COUNT_MASK)
                if len(weights):
                    weighed[target - 1, columns[place]] += weights[i]


@loop
def _sift(
    words: Keys, starts: Ints, slots: Ints, targets: Rows32, found: Ints, picked: Ints, places: Ints
) -> int:
    """Read every entry, and pick those whose row has a target. The last stands for all beyond."""
    count, last = 0, np.uint64(len(targets) - 1)
    for place in range(len(starts)):
        for slot in range(starts[place], starts[place] + slots[place]):
            word = words[np.uint64(slot)]
            target = targets[min(_row_in(word), last)]
            found[count], picked[count], places[count] = target, slot, place
            count += (word != 0) & (target >= 0)
    return count


@loop
def _search(
    words: Keys,
    starts: Ints,
    slots: Ints,
    sizes: Ints,
    spread: np.uint64,
    rows: Ints,
    ascending: Ints,
    found: Ints,
    picked: Ints,
    places: Ints,
) -> int:
    """Look for the rows in each pane, by their hash, or by their order in a packed one."""
    count = 0
    for place in range(len(starts)):
        slot, end = starts[place], starts[place] + slots[place]
        for i in ascending[: len(rows) if sizes[place] else 0]:
            tag = np.uint64(rows[i] + 1)
            if slots[place] > sizes[place]:
                slot = _slot_of(words, starts[place], slots[place], spread, tag)
            else:
                slot = _gallop(words, slot, end - 1, tag << _COUNT_BITS)
            found[count], picked[count], places[count] = i, slot, place
            count += words[slot] >> _COUNT_BITS == tag
    return count


@loop
def _gallop(words: Keys, low: int, last: int, least: np.uint64) -> int:
    """Return the first slot from `low` whose sorted word is at least this one, or the `last`."""
    step = 1
    while low + step <= last and words[low + step - 1] < least:
        low, step = low + step, 2 * step
    while step > 1:
        step //= 2
        if low + step <= last and words[low + step - 1] < least:
            low += step
    return low


@loop
def _total(words: Keys, weights: Floats, starts: Ints, slots: Ints, totals: Floats) -> None:
    for place in range(len(starts)):
        for i in range(starts[place], starts[place] + slots[place]):
            totals[_row_in(words[np.uint64(i)])] += weights[np.uint64(i)]  # an empty slot has none


@loop
def _mark(
    words: Keys, starts: Ints, slots: Ints, places: Ints, bits: Ints, into: NDArray[Any]
) -> None:
    for place in places:
        for word in words[starts[place] : starts[place] + slots[place]]:
            if word:
                into[_row_in(word)] |= bits[place]
