"""One multiset of whole users from several candidates' multisets."""

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import kernel, loop
from estimators.profile import Floats, Ints

TRIM = 0.25  # the median is best under L1 loss, but it jumps from one refit to the next


def consensus(
    means: Floats, users: Floats, ends: Ints, probabilities: Floats
) -> tuple[Floats, Floats]:
    """At each mean, take the interquartile mean of the candidates' users above it.

    The candidates' atoms are pooled, and those of candidate k stop at `ends[k]`. The atoms after
    the last end hold the users on whom all agree. Returns descending means and their whole
    multiplicities.
    """
    values, sizes = np.empty(len(means)), np.empty(len(means))
    kept = _trim(means.argsort(kind="stable"), means, users, ends, probabilities, values, sizes)
    kept = _round(values[:kept], sizes[:kept])
    return values[:kept], sizes[:kept]


@kernel
def _trim(
    order: Ints,
    means: Floats,
    users: Floats,
    ends: Ints,
    probabilities: Floats,
    values: Floats,
    sizes: Floats,
) -> int:
    """Write the consensus's steps to `values` and `sizes`, highest first, and return how many."""
    count, kept, agreed = len(ends), 0, 0.0
    above, ranking = np.zeros(count), np.empty(count, np.uint64)
    weights, ranks = np.zeros(count), np.empty(count, np.uint64)
    for k in range(count):
        ranking[k] = ranks[k] = k
    _weigh(ranking, probabilities, weights)
    for i in range(len(order) - 1, -1, -1):
        j, owner = np.uint64(order[i]), 0
        step = users[j]
        if step == 0:
            continue
        for k in range(count):
            owner += order[i] >= ends[k]
        if owner < count:
            above[owner] += step
            # Only one candidate grew, so moving it up restores the ascending order.
            rank = start = np.int64(ranks[owner])
            while rank + 1 < count and above[owner] > above[ranking[rank + 1]]:
                ranking[rank] = ranking[rank + 1]
                ranks[ranking[rank]] = rank
                rank += 1
            if rank > start:
                ranking[rank], ranks[owner] = owner, rank
                _weigh(ranking, probabilities, weights)
            middle = 0.0
            for k in range(count):
                middle += weights[k] * above[k]
            step = max(0.0, middle - agreed)
            agreed += step
        values[kept], sizes[kept] = means[j], step
        kept += step > 0
    return kept


@loop
def _weigh(ranking: NDArray[np.uint64], probabilities: Floats, weights: Floats) -> None:
    """Give each candidate its weight in the interquartile mean, when they ascend by `ranking`."""
    below = 0.0
    for k in ranking:
        upto = below + probabilities[k]
        weights[k] = max(0.0, min(upto, 1 - TRIM) - max(below, TRIM)) / (1 - 2 * TRIM)
        below = upto


@loop
def _round(values: Floats, sizes: Floats) -> int:
    """Pool neighbouring fractions into whole users at their mean value, in place.

    Returns the number of atoms left. A last fraction of a half or more counts as a user.
    """
    kept, part, traffic = 0, 0.0, 0.0
    for j in range(len(sizes)):
        value, whole = values[j], np.floor(part + sizes[j] + 1e-9)
        if whole == 0:
            part, traffic = part + sizes[j], traffic + sizes[j] * value
            continue
        mean = value + (traffic - part * value) / whole
        part += sizes[j] - whole
        values[kept], sizes[kept], traffic = mean, whole, part * value
        kept += 1
    if part >= 0.5:
        values[kept], sizes[kept] = traffic / part, 1.0
        kept += 1
    return kept
