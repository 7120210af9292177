"""The likelihood of a profile under a mixture of rates.

Users are a Poisson point process over intensities x, so the users in each bin of counts are
independent Poisson numbers with means `expected[b] = sum_j w_j P(count in b | x_j)`. A user's count
is Poisson(x) or, given n slots, binomial with probability `1 - exp(-x / n)`. Kernels take
`slots = 0` for Poisson.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.compiled import kernel
from estimators.profile import Floats, Ints

NEGLIGIBLE_LOG_WEIGHT = -25.0
SATURATED = 25.0  # at this intensity per slot, a user is always present


class Atoms(NamedTuple):
    """Atoms whose log weights and log intensities are linear in the parameters.

    `log w_j = basis[j] . theta[columns[j]]` and `log x_j = position[j] + theta[shift[j]]`. An atom
    with `shift[j] = -1` stays put, and its rows of `table` and `reach` are filled in advance.
    """

    columns: Ints
    basis: Floats
    position: Floats
    shift: Ints
    table: Floats
    reach: Ints


class Binned(NamedTuple):
    """A profile with count c in bin `bins[c]`. Bin 0 holds the unseen, known only by bounds.

    The users in the first `shared` bins are shared among the atoms. The rest only inform the fit.
    """

    bins: Ints
    users: Floats
    strays: Floats
    slots: float
    min_unseen: float
    max_unseen: float
    shared: int


@kernel
def _tabulate_one(position: float, slots: float, bins: Ints, table: Floats, reach: Ints) -> None:
    """Fill `table[b]` with P(count in b) and its two derivatives in log x.

    Before and after, the table is zero outside the range of bins in `reach`.
    """
    x = math.exp(min(position, 30.0))
    mean, absent, score, odds, hazard = x, 1.0, 1.0, x, 0.0
    if slots > 0:
        hazard = min(x / slots, SATURATED)
        absent, present = math.exp(-hazard), -math.expm1(-hazard)
        x, mean, score, odds = slots * hazard, slots * present, hazard / present, present / absent
    spread = 6.5 * math.sqrt(mean * absent) + 8
    first, last = int(max(0.0, mean - spread)), int(min(len(bins) - 1.0, mean + spread))
    for b in range(reach[0], reach[1]):
        table[b, 0] = table[b, 1] = table[b, 2] = 0.0
    reach[0] = reach[1] = 0
    if first > last:
        return
    log_p = -x
    if first > 0:
        log_p += first * math.log(odds) - math.lgamma(first + 1.0)
        if slots > 0:
            log_p += math.lgamma(slots + 1) - math.lgamma(slots - first + 1)
    p, c = math.exp(log_p), np.uint64(first)
    reach[0], reach[1] = bins[first], bins[last] + 1
    for b in range(reach[0], reach[1]):
        mass = lean = square = 0.0
        while c <= last and bins[c] == b:
            gap = c - mean
            mass, lean, square = mass + p, lean + p * gap, square + p * gap * gap
            p *= odds * (slots - c if slots > 0 else 1.0) / (c + 1.0)
            c += np.uint64(1)
        table[b, 0], table[b, 1] = mass, score * lean
        table[b, 2] = score * (score * square + (1 - score * absent) * lean - x * absent * mass)


@kernel
def tabulate(
    positions: Floats, wanted: Floats, slots: float, bins: Ints, table: Floats, reach: Ints
) -> None:
    """Fill the rows of `table` and `reach` for the atoms whose `wanted` is not zero."""
    for j in range(len(positions)):
        if wanted[j] != 0:
            _tabulate_one(positions[j], slots, bins, table[j], reach[j])


@kernel
def expect(theta: Floats, atoms: Atoms, data: Binned, state: Floats, expected: Floats) -> float:
    """Fill in the bins' expected users, and return minus half the deviance.

    The first two rows of `state` receive the atoms' positions and weights.
    """
    columns, basis, position, shift, table, reach = atoms
    for b in range(len(expected)):
        expected[b] = data.strays[b]
    for j in range(len(position)):
        log_weight = 0.0
        for k in range(4):
            log_weight += basis[j, k] * theta[columns[j, k]]
        state[0, j] = position[j] + (theta[shift[j]] if shift[j] >= 0 else 0.0)
        state[1, j] = weight = math.exp(log_weight) if log_weight > NEGLIGIBLE_LOG_WEIGHT else 0.0
        if weight > 0:
            if shift[j] >= 0:
                _tabulate_one(state[0, j], data.slots, data.bins, table[j], reach[j])
            for b in range(np.uint64(reach[j, 0]), np.uint64(reach[j, 1])):
                expected[b] += weight * table[j, b, 0]
    data.users[0] = min(max(expected[0], data.min_unseen), data.max_unseen)
    total = 0.0
    for b in range(len(expected)):
        total += data.users[b] - expected[b]
        if data.users[b] > 0:
            total += data.users[b] * math.log(expected[b] / data.users[b])
    return total


@kernel
def differentiate(
    atoms: Atoms, users: Floats, weights: Floats, expected: Floats, slope: Floats, curves: Floats
) -> None:
    """Add the gradient to `slope`, and the observed and Fisher information to `curves`.

    Only the lower triangles of `curves` are kept.
    """
    columns, basis, _, shift, table, reach = atoms
    jacobian = np.zeros((len(expected), len(slope)))
    residual = np.zeros(len(expected))
    for b in range(len(expected)):
        residual[b] = users[b] / expected[b] - 1
    for j in range(len(weights)):
        if weights[j] == 0:
            continue
        weight, moves, pull, drag, bend = weights[j], shift[j], 0.0, 0.0, 0.0
        first, last = np.uint64(reach[j, 0]), np.uint64(reach[j, 1])
        for b in range(first, last):
            pull += residual[b] * weight * table[j, b, 0]
        for k in range(4):
            if basis[j, k] != 0:
                column, share = np.uint64(columns[j, k]), weight * basis[j, k]
                for b in range(first, last):
                    jacobian[b, column] += share * table[j, b, 0]
        if moves >= 0:
            for b in range(first, last):
                jacobian[b, moves] += weight * table[j, b, 1]
                drag += residual[b] * weight * table[j, b, 1]
                bend += residual[b] * weight * table[j, b, 2]
        for k in range(4):
            for m in range(4):
                curves[0, columns[j, k], columns[j, m]] -= pull * basis[j, k] * basis[j, m]
            if moves >= 0:
                curves[0, moves, columns[j, k]] -= drag * basis[j, k]
                curves[0, columns[j, k], moves] -= drag * basis[j, k]
        if moves >= 0:
            curves[0, moves, moves] -= bend
    # Within their bounds the unseen match whatever is expected, and so say nothing.
    for b in range(1 if users[0] == expected[0] else 0, len(expected)):
        for k in range(len(slope)):
            fisher = jacobian[b, k] / expected[b]
            if fisher != 0:
                slope[k] += residual[b] * jacobian[b, k]
                observed = fisher * (residual[b] + 1)
                for m in range(k + 1):
                    curves[0, k, m] += observed * jacobian[b, m]
                    curves[1, k, m] += fisher * jacobian[b, m]


@kernel
def assign(atoms: Atoms, data: Binned, expected: Floats, state: Floats) -> None:
    """Share out each bin's users among the atoms by Bayes' rule, into the third row of `state`."""
    for j in range(state.shape[1]):
        share = 0.0
        for b in range(atoms.reach[j, 0], min(atoms.reach[j, 1], data.shared)):
            share += atoms.table[j, b, 0] * data.users[b] / expected[b]
        state[2, j] = state[1, j] * share
