"""How many of each group's users have each value, kept up to date as their values change."""

import numpy as np

from crowdgauge.decode.distinct import SPREAD, home_slot, next_slot
from crowdgauge.decode.text import Ints, mix
from crowdgauge.store.columns import Rows32
from crowdgauge.store.prefetch import AHEAD, prefetch
from estimators.compiled import loop

_VALUE_BITS = 43  # which leaves 20 for the group
MAX_GROUPS = 1_000_000
_CACHED = 2**14  # bins, up to which a table stays in the cache


class Histogram:
    """A hash table with a bin for each group and value. The value 0 has no bin."""

    def __init__(self) -> None:
        self._bins: Ints = np.zeros((16, 2), np.int64)  # the group and value in one, and the users
        self._size = 0

    @property
    def nbytes(self) -> int:
        return self._bins.nbytes

    def move(self, groups: Rows32, before: Ints, after: Ints) -> None:
        """Move one user of each of these groups from one value to another."""
        done = 0
        while True:
            done, self._size = _move(self._bins, self._size, SPREAD, groups, before, after, done)
            if done == len(groups):
                return
            held = self._held()
            self._bins, self._size = np.zeros((3 * len(held) + 16, 2), np.int64), len(held)
            _refill(self._bins, SPREAD, held)

    def bins(self) -> tuple[Ints, Ints, Ints]:
        """Return the group, the value and the users of each bin that has any."""
        keys, users = self._held().T
        return keys >> _VALUE_BITS, keys & 2**_VALUE_BITS - 1, users

    def _held(self) -> Ints:
        return self._bins.compress(self._bins[:, 1] != 0, axis=0)


@loop
def _key(group: int, value: int) -> int:
    return int(np.int64(group) << _VALUE_BITS | value)


@loop
def _home(bins: Ints, spread: np.uint64, key: int) -> np.uint32:
    return home_slot(mix(np.uint64(key)), spread, len(bins))


@loop
def _add(bins: Ints, spread: np.uint64, key: int, users: int) -> bool:
    """Add users to a bin, and return whether it had to be made."""
    slot = _home(bins, spread, key)
    while bins[slot, 0] and bins[slot, 0] != key:
        slot = next_slot(slot, len(bins))
    new = bins[slot, 0] == 0
    bins[slot, 0] = key
    bins[slot, 1] += users
    return bool(new)


@loop
def _move(
    bins: Ints, size: int, spread: np.uint64, groups: Rows32, before: Ints, after: Ints, i: int
) -> tuple[int, int]:
    """Go on from move i until the table is too full, and return how far it came and its size."""
    while i < len(groups) and 3 * size < 2 * len(bins):
        if len(bins) > _CACHED:
            later = min(i + AHEAD, len(groups) - 1)
            prefetch(bins, 2 * _home(bins, spread, _key(groups[later], before[later])))
            prefetch(bins, 2 * _home(bins, spread, _key(groups[later], after[later])))
        if before[i] != after[i]:
            for value, users in ((before[i], -1), (after[i], 1)):
                if value:
                    size += _add(bins, spread, _key(groups[i], value), users)
        i += 1
    return i, size


@loop
def _refill(bins: Ints, spread: np.uint64, held: Ints) -> None:
    for i in range(len(held)):
        _add(bins, spread, held[i, 0], held[i, 1])
