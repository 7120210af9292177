"""Kernels over a multiset in which `users[j]` users have `rates[j]`, and the rates descend."""

import math

import numpy as np

from estimators.compiled import loop
from estimators.mixture.grid import STEP
from estimators.profile import Floats


def merged(means: Floats, users: Floats) -> tuple[Floats, Floats]:
    """Sort atoms into a multiset. Equal means are merged, and empty or silent atoms dropped."""
    order = (-means).argsort(kind="stable")
    means, users = means[order], users[order].astype(np.float64, copy=False)
    kept = _merge(means, users)
    return means[:kept], users[:kept]


@loop
def _merge(means: Floats, users: Floats) -> int:
    kept = 0
    for j in range(len(means)):
        if users[j] > 1e-9 and means[j] > 0:
            if kept and means[kept - 1] == means[j]:
                users[kept - 1] += users[j]
            else:
                means[kept], users[kept] = means[j], users[j]
                kept += 1
    return kept


@loop
def total(users: Floats) -> float:
    """Add up the users, the quietest first. On so few numbers, numpy's `sum` takes far longer."""
    size = 0.0
    for j in range(len(users) - 1, -1, -1):
        size += users[j]
    return size


@loop
def to_quantiles(rates: Floats, users: Floats, levels: Floats) -> None:
    """Replace each level by that quantile of the rates. The multiset must not be empty."""
    size = total(users)
    for i in range(len(levels)):
        wanted, j, below = levels[i] * size, len(rates) - 1, users[-1]
        while j and below < wanted:
            j -= 1
            below += users[j]
        levels[i], beyond = rates[j], wanted - (below - users[j] / 2)
        neighbour = j - 1 if beyond > 0 else j + 1
        if 0 <= neighbour < len(rates):
            change = (rates[neighbour] - rates[j]) * 2 * abs(beyond) / (users[j] + users[neighbour])
            # Between two cells of the grid there are users; between two levels there are none.
            if abs(change) < STEP * 0.6 * rates[j]:
                levels[i] += change


@loop
def top_share(rates: Floats, users: Floats, busiest: float) -> float:
    """Return the share of all traffic that is due to the `busiest` users."""
    top = traffic = 0.0
    for j in range(len(rates)):
        top, traffic = top + min(users[j], busiest) * rates[j], traffic + users[j] * rates[j]
        busiest = max(busiest - users[j], 0.0)
    return top / traffic if traffic else math.nan


@loop
def at_rank(rates: Floats, users: Floats, rank: float) -> float:
    """Return the highest rate after those of the `rank` busiest users, or 0 if there is none."""
    for j in range(len(rates)):
        rank -= users[j]
        if rank < 0:
            return float(rates[j])
    return 0.0
