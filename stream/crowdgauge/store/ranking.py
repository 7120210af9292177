"""Chooses the largest: the busiest rows of each group, and the names that get a series."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.columns import Flags, Rows32, paired_one
from estimators.compiled import loop

# A newcomer must be this much larger than the one whose place it takes, so that series do not flap.
ADVANTAGE = 1.25
TRACE = 1e-30  # the score of a user whose events all weigh nothing, since 0 marks a free row


def scores_of(sizes: Ints, incumbent: Flags) -> NDArray[np.float64]:
    return np.where(incumbent, ADVANTAGE * sizes, sizes)


def largest(sizes: Ints, keys: Keys, incumbent: Flags, count: int) -> Ints:
    """Return where the `count` largest are, largest first. Ties go to the lowest key."""
    scores, rows = scores_of(sizes, incumbent), np.arange(len(sizes))
    if len(sizes) > count > 0:
        rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return rows[np.lexsort((keys[rows], ~incumbent[rows], -scores[rows]))[:count]]


def busiest(
    columns: tuple[NDArray[Any], Rows32, Keys, Rows32], salts: Keys, labels: Rows32, limits: Ints
) -> Ints:
    """Return the rows with the highest counts under each label, at most `limits[label]` of them.

    `columns` are each row's count, name (0 for none), key and group. A group has its key, with
    which its rows' keys are paired, in `salts`, and its label, or -1 to leave it out, in `labels`.
    Ties go to rows that have a name, and then to the lowest key.
    """
    heaps = np.full(limits.sum(), -1)
    _keep_busiest(*columns, salts, labels, np.cumsum(limits) - limits, limits, heaps)
    return heaps[heaps >= 0]


@loop
def _keep_busiest(
    counts: NDArray[Any],
    names: Rows32,
    keys: Keys,
    groups: Rows32,
    salts: Keys,
    labels: Rows32,
    starts: Ints,
    limits: Ints,
    heaps: Ints,
) -> None:
    """Each label has a binary heap with its least busy row on top. An empty place is least."""
    for row in range(len(counts)):
        label = labels[groups[row]]
        if counts[row] == 0 or label < 0:
            continue
        heap, at = heaps[starts[label] : starts[label] + limits[label]], 0
        if not len(heap) or not _is_less(heap[0], row, counts, names, keys, groups, salts):
            continue
        while 2 * at + 1 < len(heap):
            child = 2 * at + 1
            if child + 1 < len(heap):
                child += _is_less(heap[child + 1], heap[child], counts, names, keys, groups, salts)
            if not _is_less(heap[child], row, counts, names, keys, groups, salts):
                break
            heap[at], at = heap[child], child
        heap[at] = row


@loop
def _is_less(
    a: int, b: int, counts: NDArray[Any], names: Rows32, keys: Keys, groups: Rows32, salts: Keys
) -> bool:
    if a < 0 or b < 0:
        return b >= 0
    if counts[a] != counts[b]:
        return bool(counts[a] < counts[b])
    if (names[a] > 0) != (names[b] > 0):
        return bool(names[b] > 0)
    return bool(paired_one(keys[a], salts[groups[a]]) > paired_one(keys[b], salts[groups[b]]))
