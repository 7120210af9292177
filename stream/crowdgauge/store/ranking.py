"""Chooses the largest: the busiest rows of each group, and the names that get a series."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.distinct import home_slot
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.columns import Flags, Rows32, paired_one
from estimators.compiled import loop

# A newcomer must be this much larger than the one whose place it takes, so that series do not flap.
ADVANTAGE = 1.25
TRACE = 1e-30  # the score of a user whose events all weigh nothing, since 0 marks a free row
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # picks pivots that no order of the rows makes poor

_Columns: TypeAlias = tuple[NDArray[Any], Rows32, Keys, Rows32]


def scores_of(sizes: Ints, incumbent: Flags) -> NDArray[np.float64]:
    return np.where(incumbent, ADVANTAGE * sizes, sizes)


def largest(sizes: Ints, keys: Keys, incumbent: Flags, count: int) -> Ints:
    """Return where the `count` largest are, largest first. Ties go to the lowest key."""
    scores, rows = scores_of(sizes, incumbent), np.arange(len(sizes))
    if len(sizes) > count > 0:
        rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return rows[np.lexsort((keys[rows], ~incumbent[rows], -scores[rows]))[:count]]


def busiest(columns: _Columns, salts: Keys, labels: Rows32, limits: Ints) -> Ints:
    """Return the rows with the highest counts under each label, at most `limits[label]` of them.

    `columns` are each row's count, name (0 for none), key and group. A group has its key, with
    which its rows' keys are paired, in `salts`, and its label, or -1 to leave it out, in `labels`.
    Ties go to rows that have a name, and then to the lowest key and row. The labels come in turn,
    and one that has its full number begins with the least busy.
    """
    lists, starts = np.empty(2 * limits.sum(), np.int64), 2 * (np.cumsum(limits) - limits)
    sizes, least = np.zeros(len(limits), np.int64), np.full(len(limits), -1)
    return lists[: _keep_busiest(columns, salts, labels, starts, limits, sizes, least, lists)]


@loop
def _keep_busiest(
    columns: _Columns,
    salts: Keys,
    labels: Rows32,
    starts: Ints,
    limits: Ints,
    sizes: Ints,
    least: Ints,
    lists: Ints,
) -> int:
    """Each label lists up to twice its limit, and then keeps the busier half.

    A later row must beat the `least` of those. In the end the lists close up.
    """
    counts, _, _, groups = columns
    for row in range(len(counts)):
        label = labels[groups[row]]
        if counts[row] == 0 or label < 0 or not limits[label]:
            continue
        if least[label] < 0 or _is_less(least[label], row, columns, salts):
            start, limit = starts[label], limits[label]
            lists[start + sizes[label]] = row
            sizes[label] += 1
            if sizes[label] == 2 * limit:
                least[label] = _select(lists[start : start + 2 * limit], limit, columns, salts)
                sizes[label] = limit
    total = 0
    for label in range(len(limits)):
        start, size = starts[label], min(sizes[label], limits[label])
        if size and size == limits[label]:
            _select(lists[start : start + sizes[label]], size, columns, salts)
            lists[start], lists[start + size - 1] = lists[start + size - 1], lists[start]
        for i in range(size):
            lists[total + i] = lists[start + i]
        total += size
    return total


@loop
def _select(rows: Ints, count: int, columns: _Columns, salts: Keys) -> int:
    """Move the `count` busiest rows to the front by quickselect. Return the last and least."""
    low, high = 0, len(rows) - 1
    while low < high:
        middle = low + home_slot(np.uint64(rows[low] + 1), _SCATTER, high - low + 1)
        pivot, rows[middle], busier = rows[middle], rows[high], low
        for i in range(low, high):  # It swaps every row, which spares a branch.
            row = rows[i]
            rows[i], rows[busier] = rows[busier], row
            busier += _is_less(pivot, row, columns, salts)
        rows[high], rows[busier] = rows[busier], pivot
        if busier < count:
            low = busier + 1
        if busier >= count - 1:
            high = busier - 1
    return int(rows[count - 1])


@loop
def _is_less(a: int, b: int, columns: _Columns, salts: Keys) -> bool:
    counts, names, keys, groups = columns
    if counts[a] != counts[b]:
        return bool(counts[a] < counts[b])
    if (names[a] > 0) != (names[b] > 0):
        return bool(names[b] > 0)
    key, other = paired_one(keys[a], salts[groups[a]]), paired_one(keys[b], salts[groups[b]])
    # Pooled groups share keys, and many equal rows would make quickselect quadratic.
    return bool(key > other if key != other else a > b)
