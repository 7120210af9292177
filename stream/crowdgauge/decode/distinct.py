"""The distinct keys of a column, so that later steps work once for each and not for each event."""

import secrets
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Ints, Keys
from estimators.compiled import loop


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

    def sums(self, values: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
        """Add up a column, if there is one, for each key."""
        return None if values is None else np.asarray(np.bincount(self.inverse, values), np.float64)


def distinct(column: Keys) -> Distinct:
    size = len(column)
    keys, counts, firsts = np.empty_like(column), np.zeros(size, np.int64), np.empty(size, np.int64)
    inverse, slots = np.empty(size, np.int32), np.zeros(2 * size, np.int32)
    found = _collect(column, SPREAD, slots, keys, counts, firsts, inverse)
    return Distinct(keys[:found], counts[:found], firsts[:found], inverse)


@loop
def home_slot(key: np.uint64, spread: np.uint64, slots: int) -> int:
    """Where the linear probe for a key starts, in a table of any size under 2^32."""
    top = np.uint64(32)
    return int(np.int64((((key * spread) >> top) * np.uint64(slots)) >> top))


@loop
def next_slot(slot: int, slots: int) -> int:
    return slot + 1 if slot + 1 < slots else 0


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
        while slots[slot] and keys[slots[slot] - 1] != key:
            slot = next_slot(slot, len(slots))
        if not slots[slot]:
            keys[found], firsts[found] = key, row
            found += 1
            slots[slot] = found
        inverse[row] = slots[slot] - 1
        counts[inverse[row]] += 1
    return found
