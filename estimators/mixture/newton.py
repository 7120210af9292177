"""Newton's method on a mixture's posterior, and Laplace's approximation to its evidence."""

import numpy as np

from estimators.cholesky import back_substitute, factorise, log_determinant, whiten
from estimators.compiled import kernel
from estimators.mixture.lanes import dot
from estimators.mixture.likelihood import (
    Atoms,
    Binned,
    add_outer_products,
    assign,
    differentiate,
    expect,
    shared_ratios,
    users_in,
)
from estimators.mixture.tables import Tables
from estimators.profile import Floats

MAX_STEPS = 100
QUADRATIC_WITHIN = 0.02  # a last step must gain what was predicted, to this much log posterior
NOT_WORTH_A_STEP = 0.2  # of the tolerance: a smaller gain is credited without moving
HOPELESS = 0.02  # of the way to the rival: a climb whose next step gains less will not get there


@kernel
def _factorise_blend(curves: Floats, blend: float, root: Floats) -> bool:
    """Factorise the observed information `curves[0]`, with a share of the Fisher information."""
    for i in range(len(root)):
        for j in range(i + 1):
            root[i, j] = (1 - blend) * curves[0, i, j] + blend * curves[1, i, j]
    return factorise(root)


@kernel
def maximise(
    theta: Floats,
    centre: Floats,
    precision: Floats,
    tolerance: float,
    rival: float,
    atoms: Atoms,
    tables: Tables,
    data: Binned,
    state: Floats,
    expected: Floats,
    root: Floats,
) -> float:
    """Move `theta` to a mode of the posterior under a Gaussian prior, and return its log evidence.

    The evidence lacks the prior's normaliser, and is -inf if the search fails. `state` and
    `expected` are left at the mode, and the lower triangle of `root` is the Cholesky factor of the
    Fisher information. A climb that is levelling off far below the evidence `rival` stops early.
    """
    size, bins = len(theta), len(expected)
    step, slope, curves = np.empty(size), np.empty(size), np.empty((2, size, size))
    jacobian, spans = np.empty((size, bins)), np.empty((size, 2), np.int64)
    residual, scratch, weights = np.empty(bins), np.empty(bins), np.empty((2, bins))
    best, gain, steps, shortened, has_fisher = -np.inf, np.inf, 0, 1.0, False
    while steps < MAX_STEPS and shortened > 1e-9:
        value = expect(theta, atoms, tables, data, state, expected)
        for i in range(size):
            pull = 0.0
            for j in range(size):
                pull -= precision[i, j] * (theta[j] - centre[j])
            slope[i] = pull
            value += pull * (theta[i] - centre[i]) / 2
        if gain < tolerance and abs(value - best - gain / 2) < QUADRATIC_WITHIN:
            best = value
            break
        if not value > best:
            if not steps:
                return -np.inf
            for i in range(size):
                theta[i] -= 0.7 * shortened * step[i]
            shortened *= 0.3
            continue
        best, steps, shortened = value, steps + 1, 1.0

        for b in range(bins):
            ratio = users_in(b, data, expected) / expected[b]
            residual[b], weights[1, b] = ratio - 1, 1 / expected[b]
            weights[0, b] = ratio * weights[1, b]
        if residual[0] == 0:  # Within their bounds the unseen match any fit, and so say nothing.
            weights[0, 0] = weights[1, 0] = 0.0
        for i in range(size):
            for j in range(i + 1):
                curves[0, i, j] = curves[1, i, j] = precision[i, j]
        differentiate(atoms, tables, state, residual, jacobian, spans, curves[0])
        add_outer_products(jacobian, spans, weights[0], scratch, curves[0])
        for i in range(size):
            step[i] = slope[i] + dot(residual, jacobian[i], spans[i, 0], spans[i, 1])

        # The Fisher information is needed only where the observed fails, and after the last step.
        gain, has_fisher = np.inf, False
        for blend in (0.0, 0.2, 0.6, 1.0):
            if blend and not has_fisher:
                add_outer_products(jacobian, spans, weights[1], scratch, curves[1])
                has_fisher = True
            if _factorise_blend(curves, blend, root):
                gain = whiten(root, step)
                break
        if not gain < np.inf:
            return -np.inf
        if gain < max(
            NOT_WORTH_A_STEP * tolerance, HOPELESS * (rival - best + log_determinant(root))
        ):
            best += gain / 2
            break
        back_substitute(root, step)
        # A level that jumps too far loses sight of its users.
        for j in range(atoms.fixed, len(atoms.shift)):
            if abs(step[atoms.shift[j]]) * shortened > 1:
                shortened = 1 / abs(step[atoms.shift[j]])
        for i in range(size):
            theta[i] += shortened * step[i]
    if not has_fisher:
        add_outer_products(jacobian, spans, weights[1], scratch, curves[1])
    if not _factorise_blend(curves, 1.0, root):
        return -np.inf
    shared_ratios(data, expected, scratch)
    assign(atoms, tables, scratch, state)
    return best - log_determinant(root)
