"""Gives each 64-bit key a small row number, so that what is known of it can sit in arrays."""

import numpy as np

from crowdgauge.decode.distinct import SPREAD, home_slot, next_slot
from crowdgauge.decode.text import Keys
from crowdgauge.store.columns import Rows32, grown
from crowdgauge.store.prefetch import AHEAD, prefetch
from estimators.compiled import loop

_CACHED = 2**15  # slots, up to which a table stays in the cache
MOST_LOAD = 0.7  # of a hash table: probes grow long above it, memory is wasted below
_SMALL, _SMALL_LOAD = 2**13, 0.15  # up to so many slots cost little, so a probe seldom needs two


def positions(keys: Keys, among: Keys) -> Rows32:
    """Return where each key is among some distinct ones, or -1."""
    index = KeyIndex()
    index.add(among)
    return index.find(keys)


class KeyIndex:
    """A row keeps its number until it is removed, and is then used again."""

    def __init__(self) -> None:
        self.keys: Keys = np.zeros(8, np.uint64)  # by row; in a free row, the next free row + 1
        self.size = 0
        self.rows_used = 0
        self._free = 0  # the first free row + 1
        self._slots = np.zeros(128, np.int32)  # a row + 1

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self._slots.nbytes

    def rows(self) -> Rows32:
        """Return the rows that hold a key, in order."""
        return np.sort(self._slots[self._slots > 0] - 1)

    def find(self, keys: Keys) -> Rows32:
        """Return each key's row, or -1."""
        rows = np.empty(len(keys), np.int32)
        _find(self._slots, self.keys, SPREAD, keys, rows)
        return rows

    def reserve(self, more: int) -> None:
        """Make room for so many more keys."""
        most = self.size + more
        needed = max(most / MOST_LOAD, min(most / _SMALL_LOAD, _SMALL))
        if needed >= len(self._slots):
            held = np.compress(self._slots > 0, self._slots)
            self._slots = np.zeros(int(1.4 * needed), np.int32)
            _refill(held, self._slots, self.keys, SPREAD)
        self.keys = grown(self.keys, most)

    def add(self, keys: Keys) -> Rows32:
        """Return each key's row, a new one if need be."""
        self.reserve(len(keys))
        rows = np.empty(len(keys), np.int32)
        added, self.rows_used, self._free = _add(
            self._slots, self.keys, SPREAD, keys, rows, self.rows_used, self._free
        )
        self.size += added
        return rows

    def remove(self, rows: Rows32) -> None:
        self._free = _remove(self._slots, self.keys, SPREAD, rows, self._free)
        self.size -= len(rows)


@loop
def _slot_of(slots: Rows32, by_row: Keys, spread: np.uint64, key: np.uint64) -> np.uint32:
    """Return the slot that holds the key, or the empty one where it belongs."""
    slot = home_slot(key, spread, len(slots))
    while slots[slot] and by_row[np.uint32(slots[slot] - 1)] != key:
        slot = next_slot(slot, len(slots))
    return slot


@loop
def _look_ahead(slots: Rows32, by_row: Keys, spread: np.uint64, keys: Keys, i: int) -> None:
    if len(slots) > _CACHED and i + 2 * AHEAD < len(keys):
        prefetch(slots, home_slot(keys[i + 2 * AHEAD], spread, len(slots)))
        prefetch(by_row, slots[home_slot(keys[i + AHEAD], spread, len(slots))] - 1)


@loop
def _find(slots: Rows32, by_row: Keys, spread: np.uint64, keys: Keys, rows: Rows32) -> None:
    for i in range(len(keys)):
        _look_ahead(slots, by_row, spread, keys, i)
        rows[i] = slots[_slot_of(slots, by_row, spread, keys[i])] - 1


@loop
def _add(
    slots: Rows32, by_row: Keys, spread: np.uint64, keys: Keys, rows: Rows32, used: int, free: int
) -> tuple[int, int, int]:
    added = 0
    for i in range(len(keys)):
        _look_ahead(slots, by_row, spread, keys, i)
        slot = _slot_of(slots, by_row, spread, keys[i])
        if not slots[slot]:
            if free:
                slots[slot], free = free, int(np.int64(by_row[free - 1]))
            else:
                used += 1
                slots[slot] = used
            by_row[slots[slot] - 1] = keys[i]
            added += 1
        rows[i] = slots[slot] - 1
    return added, used, free


@loop
def _refill(held: Rows32, slots: Rows32, by_row: Keys, spread: np.uint64) -> None:
    """The keys are distinct, so each takes the first empty slot without being compared."""
    for i in range(len(held)):
        prefetch(by_row, held[min(i + 2 * AHEAD, len(held) - 1)] - 1)
        slot = home_slot(by_row[held[i] - 1], spread, len(slots))
        while slots[slot]:
            slot = next_slot(slot, len(slots))
        slots[slot] = held[i]


@loop
def _remove(slots: Rows32, by_row: Keys, spread: np.uint64, rows: Rows32, free: int) -> int:
    """Later keys of a probe run shift back into the hole, so there are no tombstones."""
    size = len(slots)
    for row in rows:
        hole = _slot_of(slots, by_row, spread, by_row[row])
        slot = next_slot(hole, size)
        while slots[slot]:
            home = home_slot(by_row[slots[slot] - 1], spread, size)
            if (size + slot - home) % size >= (size + slot - hole) % size:
                slots[hole], hole = slots[slot], slot
            slot = next_slot(slot, size)
        slots[hole], by_row[row], free = 0, free, row + 1
    return free
