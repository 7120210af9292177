"""Tails of the normal, gamma and Poisson distributions.

SciPy's cannot be called from a kernel, and importing them adds about 45 ms to every start.
"""

import math

import numpy as np

from estimators.compiled import kernel, loop
from estimators.profile import Floats

NORMAL_ABOVE = 1e5  # from this shape on, Wilson and Hilferty's approximation is within 1e-7


@loop
def normal_tail(z: float) -> float:
    """Return P(standard normal > z)."""
    return math.erfc(z / math.sqrt(2)) / 2


@kernel
def z_with_tail(tail: float) -> float:
    """Invert `normal_tail` for a tail of at most a half, by Newton's method on its logarithm."""
    z, step = math.sqrt(-2 * math.log(tail)), math.inf
    while abs(step) > 1e-9:
        above, density = normal_tail(z), math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        step = math.log(above / tail) * above / density
        z += step
    return z


@kernel
def _gamma_tail(shape: float, x: float) -> float:
    """Return P(gamma > x) for a positive shape that is a multiple of one half."""
    if (x - shape) ** 2 > 80 * max(x, shape) + 400 or x == math.inf:
        return 1.0 if x < shape else 0.0
    if shape > NORMAL_ABOVE:
        z = ((x / shape) ** (1 / 3) - 1 + 1 / (9 * shape)) * math.sqrt(9 * shape)
        return normal_tail(z)
    # The terms x^a exp(-x) / a! add up to the lower tail from a = shape on, and to the upper below.
    term, total = math.exp(shape * math.log(x) - x - math.lgamma(shape + 1)), 0.0
    if x < shape + 1:
        while term > 1e-17:
            total, shape = total + term, shape + 1
            term *= x / shape
        return 1 - total
    while shape >= 1 and term > 1e-17 * total:
        term *= shape / x
        total, shape = total + term, shape - 1
    return total + math.erfc(math.sqrt(x)) if shape == 0.5 else total


@kernel
def gamma_tails(shapes: Floats, x: float) -> Floats:
    """Return P(gamma > x) for each shape, which must be a positive multiple of one half."""
    tails = np.empty(len(shapes))
    for i in range(len(shapes)):
        tails[i] = tails[i - 1] if i and shapes[i] == shapes[i - 1] else _gamma_tail(shapes[i], x)
    return tails


@kernel
def users_reaching(counts: Floats, means: Floats, users: Floats) -> Floats:
    """Return how many Poisson users are expected to have at least each positive count."""
    reaching = np.zeros(len(counts))
    for i in range(len(counts)):
        for j in range(len(means)):
            reaching[i] += users[j] * (1 - _gamma_tail(counts[i], means[j]))
    return reaching
