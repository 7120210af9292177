"""The probability that a user's count falls in each bin, given the user's intensity x.

A count is Poisson(x) or, given n slots, binomial with probability `1 - exp(-x / n)`. Kernels take
`slots = 0` for Poisson.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.compiled import kernel, loop
from estimators.mixture.lanes import LANES, blend, copy
from estimators.profile import Floats, Ints

SATURATED = 25.0  # at this intensity per slot, a user is always present
NEGLIGIBLE_PROBABILITY = 1e-11
LOWEST_KNOT = -12.0


class Tables(NamedTuple):
    """One thread's tables for a grid. Count c lies in bin `bins[c]`.

    `rows[d, i, b]` is the d-th derivative in log x of P(count in bin b) for the atom in row i. It
    is valid for the bins from `reach[i, 0]` to `reach[i, 1]`, and counts as zero elsewhere. The
    first `fixed` rows are the grid's own, and the rest are overwritten by each family in turn.
    `knots[k]` holds the probabilities at the log intensity `LOWEST_KNOT + k / knots_per_fold`. They
    are half the grid's step apart, so that a cubic B-spline on them has the variance of one cell.
    """

    bins: Ints
    slots: float
    strays: Floats
    knots: Floats
    knot_reach: Ints
    knots_per_fold: float
    rows: Floats
    reach: Ints
    fixed: int


@loop
def count_odds(intensity: float, slots: float) -> tuple[float, float]:
    """Return x and the odds for which P(count = c) is `ways(c) * odds^c * exp(-x)`."""
    if slots == 0:
        return intensity, intensity
    hazard = min(intensity / slots, SATURATED)
    return slots * hazard, math.expm1(hazard)


@loop
def log_ways(count: float, slots: float) -> float:
    """Return the log of the factor in P(count) that does not depend on the intensity."""
    ways = -math.lgamma(count + 1.0)
    return ways + math.lgamma(slots + 1) - math.lgamma(slots - count + 1) if slots > 0 else ways


@kernel
def tabulate_point(
    position: float, slots: float, bins: Ints, rows: Floats, reach: Ints, row: int
) -> None:
    """Fill one row, with both derivatives, for users whose log intensity is exactly `position`."""
    x, odds = count_odds(math.exp(min(position, 30.0)), slots)
    mean, absent, score = x, 1.0, 1.0
    if slots > 0:
        absent = 1 / (1 + odds)
        mean, score = slots * odds * absent, x / (slots * odds * absent)
    spread = 6.5 * math.sqrt(mean * absent) + 8
    first, last = int(max(0.0, mean - spread)), int(min(len(bins) - 1.0, mean + spread))
    reach[row, 0] = reach[row, 1] = 0
    if first > last:
        return
    p = math.exp(first * math.log(odds) + log_ways(first, slots) - x if first else -x)
    c, b = np.uint64(first), np.uint64(bins[first] // LANES * LANES)
    reach[row, 0] = b
    while b % np.uint64(LANES) or (c <= last and (c <= mean or p > NEGLIGIBLE_PROBABILITY)):
        mass = lean = square = 0.0
        while c <= last and bins[c] == b:
            gap = c - mean
            mass, lean, square = mass + p, lean + p * gap, square + p * gap * gap
            p *= odds * (slots - c if slots > 0 else 1.0) / (c + 1.0)
            c += np.uint64(1)
        rows[0, row, b], rows[1, row, b] = mass, score * lean
        rows[2, row, b] = score * (score * square + (1 - score * absent) * lean - x * absent * mass)
        b += np.uint64(1)
    reach[row, 1] = b


@loop
def _knot(position: float, width: float, tables: Tables) -> tuple[int, float]:
    """Return the first of the four knots around an atom, and the atom's offset from the second.

    The knot is -1 for an atom that has no width or lies beyond the knots.
    """
    at = (position - LOWEST_KNOT) * tables.knots_per_fold
    if width > 0 and 1 <= at < len(tables.knots) - 2:
        return int(at) - 1, at - int(at)
    return -1, 0.0


@loop
def tabulate(position: float, width: float, tables: Tables, row: int) -> None:
    """Fill the probabilities in an atom's row.

    The users of an atom that has a width are spread around it as a cubic B-spline, so its row is a
    blend of four knots' rows. That costs a tenth of working the probabilities out.
    """
    knot, t = _knot(position, width, tables)
    if knot < 0:
        if tables.slots == 0 and position > LOWEST_KNOT + len(tables.knots) / tables.knots_per_fold:
            tables.reach[row, 0] = tables.reach[row, 1] = 0
        else:
            tabulate_point(position, tables.slots, tables.bins, tables.rows, tables.reach, row)
        return
    first, last, s = tables.knot_reach[knot, 0], tables.knot_reach[knot, 1], 1 - t
    tables.reach[row, 0], tables.reach[row, 1] = first, last
    sixth = 1 / 6
    inner = 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2)
    scales = sixth * s * s * s, inner[0], inner[1], sixth * t * t * t
    blend(tables.rows[0, row], tables.knots, knot, scales, first, last)


@loop
def saturation(tables: Tables) -> float:
    """Return the log intensity above which users are always present, and so all have one row."""
    return math.log(tables.slots * SATURATED) if tables.slots > 0 else math.inf


@loop
def copy_row(tables: Tables, source: int, target: int) -> None:
    """Give one atom the row of another, with both derivatives."""
    first, last = tables.reach[source, 0], tables.reach[source, 1]
    tables.reach[target, 0], tables.reach[target, 1] = first, last
    for d in range(3):
        copy(tables.rows[d, target], tables.rows[d, source], first, last)


@loop
def tabulate_derivatives(position: float, width: float, tables: Tables, row: int) -> None:
    """Fill both derivatives in a row whose probabilities `tabulate` has filled."""
    knot, t = _knot(position, width, tables)
    if knot >= 0:
        first, last, s, h = tables.reach[row, 0], tables.reach[row, 1], 1 - t, tables.knots_per_fold
        slopes = -h * s * s / 2, h * t * (1.5 * t - 2), h * s * (2 - 1.5 * s), h * t * t / 2
        blend(tables.rows[1, row], tables.knots, knot, slopes, first, last)
        bends = h * h * s, h * h * (3 * t - 2), h * h * (3 * s - 2), h * h * t
        blend(tables.rows[2, row], tables.knots, knot, bends, first, last)
