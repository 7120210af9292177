"""The distinct keys of a column, so that later steps work once for each and not for each event."""

import secrets
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Ints, Keys
from estimators.compiled import loop
from estimators.profile import Floats


def new_spread() -> np.uint64:
    """Return a factor by which a hash table spreads keys over its slots.

    It is random, so ids cannot be chosen to collide. No result depends on it.
    """
    return np.uint64(secrets.randbits(64) | 1)


SPREAD = new_spread()


@dataclass(frozen=True, slots=True)
class Distinct:
    """In order of first appearance. `keys[inverse]` is the column; `firsts` index into it."""

    keys: Keys
    counts: Ints
    firsts: Ints
    inverse: NDArray[np.int32]

    def sums(self, values: Floats | None) -> Floats | None:
        """Add up a column, if there is one, for each key."""
        return None if values is None else sums_by(self.inverse, values, len(self.keys))


def distinct(column: Keys) -> Distinct:
    size = len(column)
    keys, counts, firsts = np.empty_like(column), np.zeros(size, np.int64), np.empty(size, np.int64)
    inverse, slots = np.empty(size, np.int32), np.zeros(2 * size, np.int32)
    found = _collect(column, SPREAD, slots, keys, counts, firsts, inverse)
    return Distinct(keys[:found], counts[:found], firsts[:found], inverse)


def sums_by(labels: NDArray[np.int32] | Ints, values: Floats, size: int) -> Floats:
    """Do what `np.bincount` does for labels from 0 to `size` - 1, but without the GIL."""
    sums = np.zeros(size)
    _add_up(labels, values, sums)
    return sums


@loop
def home_slot(key: np.uint64, spread: np.uint64, slots: int) -> np.uint32:
    """Where the linear probe for a key starts, in a table of any size under 2^32.

    An unsigned index spares the test for a negative one, which is a third of a probe that hits.
    """
    top = np.uint64(32)
    return np.uint32((((key * spread) >> top) * np.uint64(slots)) >> top)


@loop
def next_slot(slot: np.uint32, slots: int) -> np.uint32:
    return np.uint32(slot + 1 if slot + 1 < slots else 0)


@loop
def _add_up(labels: NDArray[np.int32] | Ints, values: Floats, sums: Floats) -> None:
    for i in range(len(labels)):
        sums[np.uint32(labels[i])] += values[i]


@loop
def _collect(
    column: Keys,
    spread: np.uint64,
    slots: NDArray[np.int32],
    keys: Keys,
    counts: Ints,
    firsts: Ints,
    inverse: NDArray[np.int32],
) -> int:
    """A slot holds an index into `keys`, plus one."""
    found = 0
    for row in range(len(column)):
        key = column[row]
        slot = home_slot(key, spread, len(slots))
        while slots[slot] and keys[np.uint32(slots[slot] - 1)] != key:
            slot = next_slot(slot, len(slots))
        if not slots[slot]:
            keys[np.uint32(found)], firsts[np.uint32(found)] = key, row
            found += 1
            slots[slot] = found
        inverse[row] = index = np.uint32(slots[slot] - 1)
        counts[index] += 1
    return found
