"""Newton's method on a mixture's posterior, and Laplace's approximation to its evidence."""

import math

import numpy as np

from estimators.compiled import kernel
from estimators.mixture.likelihood import Atoms, Binned, assign, differentiate, expect
from estimators.profile import Floats

MAX_STEPS = 100
QUADRATIC_WITHIN = 0.02  # a last step must gain what was predicted, to this much log posterior
NOT_WORTH_A_STEP = 0.2  # of the tolerance: a smaller gain is credited without moving
HOPELESS = 0.02  # of the way to the rival: a climb whose next step gains less will not get there


@kernel
def _solve(curves: Floats, blend: float, slope: Floats, root: Floats, step: Floats) -> float:
    """Solve for Newton's step by Cholesky, with a share `blend` of Fisher information.

    Returns `slope . step`, or -1 if the curvature is not positive.
    """
    size, gain = len(slope), 0.0
    for i in range(size):
        for j in range(i + 1):
            rest = (1 - blend) * curves[0, i, j] + blend * curves[1, i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if i == j and not rest > 0:
                return -1.0
            root[i, j] = math.sqrt(rest) if i == j else rest / root[j, j]
        rest = slope[i]
        for k in range(i):
            rest -= root[i, k] * step[k]
        step[i] = rest / root[i, i]
        gain += step[i] * step[i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            step[i] -= root[k, i] * step[k]
        step[i] /= root[i, i]
    return gain


@kernel
def _laplace(log_posterior: float, root: Floats) -> float:
    for i in range(len(root)):
        log_posterior -= math.log(root[i, i])
    return log_posterior


@kernel
def maximise(
    theta: Floats,
    centre: Floats,
    precision: Floats,
    tolerance: float,
    rival: float,
    atoms: Atoms,
    data: Binned,
    state: Floats,
    expected: Floats,
    root: Floats,
) -> float:
    """Move `theta` to a mode of the posterior under a Gaussian prior, and return its log evidence.

    The evidence lacks the prior's normaliser, and is -inf if the search fails. `state` and
    `expected` are left at the mode, and `root` is the Cholesky factor of the information.
    A climb that is levelling off far below the evidence `rival` stops early.
    """
    size = len(theta)
    slope, step, curves = np.zeros(size), np.zeros(size), np.zeros((2, size, size))
    best, gain, steps, shortened = -np.inf, np.inf, 0, 1.0
    while steps < MAX_STEPS and shortened > 1e-9:
        value = expect(theta, atoms, data, state, expected)
        for i in range(size):
            slope[i] = 0.0
            for j in range(size):
                slope[i] -= precision[i, j] * (theta[j] - centre[j])
            value += slope[i] * (theta[i] - centre[i]) / 2
        if gain < tolerance and abs(value - best - gain / 2) < QUADRATIC_WITHIN:
            best = value
            break
        if not value > best:
            for i in range(size):
                theta[i] -= 0.7 * shortened * step[i]
            shortened *= 0.3
            continue
        best, steps, shortened = value, steps + 1, 1.0
        for i in range(size):
            for j in range(size):
                curves[0, i, j] = curves[1, i, j] = precision[i, j]
        differentiate(atoms, data.users, state[1], expected, slope, curves)
        for blend in (0.0, 0.2, 0.6, 1.0):
            gain = _solve(curves, blend, slope, root, step)
            if gain >= 0:
                break
        if not 0 <= gain < np.inf:
            return -np.inf
        if gain < max(NOT_WORTH_A_STEP * tolerance, HOPELESS * (rival - _laplace(best, root))):
            best += gain / 2
            break
        # A level that jumps too far loses sight of its users.
        for moves in atoms.shift:
            if moves >= 0 and abs(step[moves]) * shortened > 1:
                shortened = 1 / abs(step[moves])
        for i in range(size):
            theta[i] += shortened * step[i]
    if not (_solve(curves, 1.0, slope, root, step) >= 0 and best > -np.inf):
        return -np.inf
    assign(atoms, data, expected, state)
    return _laplace(best, root)
