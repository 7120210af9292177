"""The likelihood of a profile under a mixture of rates.

Users are a Poisson point process over intensities x, so the users in each bin of counts are
independent Poisson numbers with means `expected[b] = sum_j w_j P(count in b | x_j)`.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.compiled import kernel, loop
from estimators.mixture.lanes import add_scaled, dot
from estimators.mixture.tables import Tables, copy_row, saturation, tabulate, tabulate_derivatives
from estimators.profile import Floats, Ints

NEGLIGIBLE_LOG_WEIGHT = -20.0
# The rows of a mixture's state, which has a column for each atom.
POSITION, WEIGHT, MEMBERS = range(3)


class Atoms(NamedTuple):
    """Atoms whose log weights and log intensities are linear in the parameters.

    `log w_j = basis[j] . theta[columns[j]]` and `log x_j = position[j] + theta[shift[j]]`. An
    atom's columns ascend where its basis is not zero, and lie before its shift. The first `fixed`
    atoms are the grid's, and have the shift -1 since they stay put. An atom spreads its users over
    `width` in log intensity, which is zero for a level.

    Families share their atoms, which are therefore compared and cached by identity.
    """

    columns: Ints
    basis: Floats
    position: Floats
    shift: Ints
    width: Floats
    fixed: int

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other


class Binned(NamedTuple):
    """A profile with `users[b]` users in bin b. Bin 0, the unseen, is known only by its bounds.

    The users in the first `shared` bins are shared among the atoms. The rest only inform the fit.
    """

    users: Floats
    min_unseen: float
    max_unseen: float
    shared: int


@loop
def users_in(b: int, data: Binned, expected: Floats) -> float:
    """Return a bin's users. The unseen are as many as expected, as far as their bounds allow."""
    return data.users[b] if b else min(max(expected[0], data.min_unseen), data.max_unseen)


@loop
def expect(
    theta: Floats, atoms: Atoms, tables: Tables, data: Binned, state: Floats, expected: Floats
) -> float:
    """Fill in the bins' expected users, and return minus half the deviance.

    `state` receives the atoms' positions and weights, and `tables` their rows.
    """
    columns, basis, position, shift, width, fixed = atoms
    for b in range(len(expected)):
        expected[b] = tables.strays[b]
    for j in range(len(position)):
        log_weight = 0.0
        for k in range(4):
            log_weight += basis[j, k] * theta[np.uint64(columns[j, k])]
        state[POSITION, j] = position[j] + (theta[np.uint64(shift[j])] if j >= fixed else 0.0)
        weight = math.exp(log_weight) if log_weight > NEGLIGIBLE_LOG_WEIGHT else 0.0
        state[WEIGHT, j] = weight
    always_above, always_row = saturation(tables), -1
    for j in range(len(position)):
        if state[WEIGHT, j] > 0:
            own = tables.fixed - fixed + j
            row, is_always = np.uint64(own), state[POSITION, j] > always_above
            if j >= fixed and is_always and always_row >= 0:
                copy_row(tables, always_row, own)
            elif j >= fixed:
                tabulate(state[POSITION, j], width[j], tables, own)
                always_row = own if is_always else always_row
            first, last = tables.reach[row, 0], tables.reach[row, 1]
            add_scaled(expected, tables.rows[0, row], state[WEIGHT, j], first, last)
    total = 0.0
    for b in range(len(expected)):
        users = users_in(b, data, expected)
        total += users - expected[b]
        if users > 0:
            total += users * math.log(expected[b] / users)
    return total


@loop
def differentiate(
    atoms: Atoms,
    tables: Tables,
    state: Floats,
    residual: Floats,
    jacobian: Floats,
    spans: Ints,
    observed: Floats,
) -> None:
    """Fill `jacobian[k]` with the derivative of the bins' expected users in parameter k.

    It is zero outside the bins in `spans[k]`. The second derivatives, weighted by `residual`, are
    taken from the lower triangle of the `observed` information.
    """
    columns, basis, position, shift, width, fixed = atoms
    for k in range(len(jacobian)):
        spans[k, 0], spans[k, 1] = len(residual), 0
        for b in range(len(residual)):
            jacobian[k, b] = 0.0
    for j in range(len(position)):
        weight, row = state[WEIGHT, j], np.uint64(tables.fixed - fixed + j)
        first, last = tables.reach[row, 0], tables.reach[row, 1]
        if weight == 0 or first >= last:
            continue
        pull, drag = weight * dot(residual, tables.rows[0, row], first, last), 0.0
        moves = np.uint64(shift[j])
        if j >= fixed:
            tabulate_derivatives(state[POSITION, j], width[j], tables, tables.fixed - fixed + j)
            add_scaled(jacobian[moves], tables.rows[1, row], weight, first, last)
            spans[moves, 0], spans[moves, 1] = 0, len(residual)
            drag = weight * dot(residual, tables.rows[1, row], first, last)
            observed[moves, moves] -= weight * dot(residual, tables.rows[2, row], first, last)
        for k in range(4):
            column, share = np.uint64(columns[j, k]), basis[j, k]
            if share != 0:
                add_scaled(jacobian[column], tables.rows[0, row], weight * share, first, last)
                spans[column, 0] = min(spans[column, 0], first)
                spans[column, 1] = max(spans[column, 1], last)
                for m in range(k + 1):
                    observed[column, np.uint64(columns[j, m])] -= pull * share * basis[j, m]
                if j >= fixed:
                    observed[moves, column] -= drag * share


@kernel
def add_outer_products(
    jacobian: Floats, spans: Ints, weights: Floats, scaled: Floats, information: Floats
) -> None:
    """Add `jacobian @ diag(weights) @ jacobian.T` to the lower triangle of `information`."""
    for k in range(len(jacobian)):
        for b in range(len(weights)):
            scaled[b] = jacobian[k, b] * weights[b]
        for m in range(k + 1):
            first, last = max(spans[k, 0], spans[m, 0]), min(spans[k, 1], spans[m, 1])
            information[k, m] += dot(scaled, jacobian[m], first, last)


@loop
def shared_ratios(data: Binned, expected: Floats, ratios: Floats) -> None:
    """Fill `ratios` with users over expected users in the shared bins, and zero in the rest."""
    for b in range(len(expected)):
        ratios[b] = users_in(b, data, expected) / expected[b] if b < data.shared else 0.0


@loop
def assign(atoms: Atoms, tables: Tables, ratios: Floats, state: Floats) -> None:
    """Share out each bin's users among the atoms by Bayes' rule, as their members in `state`."""
    for j in range(state.shape[1]):
        row, share = np.uint64(tables.fixed - atoms.fixed + j), 0.0
        if state[WEIGHT, j] > 0:
            share = dot(ratios, tables.rows[0, row], tables.reach[row, 0], tables.reach[row, 1])
        state[MEMBERS, j] = state[WEIGHT, j] * share
