"""How far a sum over users may be from its expected value, if one candidate is the truth."""

from dataclasses import dataclass

import numpy as np

from estimators.compiled import kernel
from estimators.mixture.candidate import Candidate
from estimators.mixture.likelihood import Atoms
from estimators.profile import Floats

NOISE = np.random.default_rng(0).standard_normal((3, 500))
NOISE = np.stack([NOISE, -NOISE], axis=2).reshape(3, -1)
"""Fixed draws in opposite pairs, so that one fit always gives one interval."""


@dataclass(frozen=True)
class Total:
    """A sum's mean, and its variance from the unknown parameters and from chance given them."""

    mean: float
    parameters: float
    chance: float

    def outcomes(self, noise: Floats) -> Floats:
        """Parameter error is normal in the cube root, as for a gamma, which keeps it positive."""
        root = np.cbrt(self.mean + 1e-9)
        drift = min(np.sqrt(self.parameters) / (3 * root**2), root + 1)
        drawn = np.maximum(root + drift * noise[0], 0) ** 3
        return np.asarray(drawn + np.sqrt(self.chance) * noise[1])


def total(candidate: Candidate, chance: Floats, slope: Floats, unseen_only: bool) -> Total:
    """The number of users with a trait that one at atom j has with probability `chance[j]`.

    `slope` is that probability's derivative in log intensity. Parameter error is by the delta
    method, because draws of a weakly known spline stray far from the ridge that the data allows.
    """
    bins = 1 if unseen_only else 1 + int(candidate.users.nonzero()[0].max(initial=0))
    typical, gradient = np.zeros(bins), np.zeros(len(candidate.theta))
    users, expected = candidate.users[:bins], candidate.expected[:bins]
    mean, spread = _differentiate(
        candidate.atoms(bins), candidate.weights, users, expected, chance, slope, typical, gradient
    )
    whitened = candidate.inverse_root @ gradient
    return Total(mean, float(whitened @ whitened), max(0.0, spread))


@kernel
def _differentiate(
    atoms: Atoms,
    weights: Floats,
    users: Floats,
    expected: Floats,
    chance: Floats,
    slope: Floats,
    typical: Floats,
    gradient: Floats,
) -> tuple[float, float]:
    """The total's mean and variance given the parameters. Its gradient is added to `gradient`.

    `typical` starts at zero, and is left with the share of each bin's users who have the trait.
    """
    columns, basis, _, shift, table, reach = atoms
    for j in range(len(weights)):
        for b in range(reach[j, 0], min(reach[j, 1], len(users))):
            typical[b] += chance[j] * weights[j] * table[j, b, 0] / expected[b]
    mean = variance = 0.0
    for b in range(len(users)):
        having = users[b] * typical[b]
        # The users in a bin are a given, unless they are the unseen and within their bounds.
        if b == 0 and users[b] == expected[b]:
            typical[b] = 0.0
        mean, variance = mean + having, variance + having * (1 - typical[b])
    for j in range(len(weights)):
        by_weight = by_position = 0.0
        for b in range(reach[j, 0], min(reach[j, 1], len(users))):
            scale, excess = weights[j] * users[b] / expected[b], chance[j] - typical[b]
            by_weight += scale * excess * table[j, b, 0]
            by_position += scale * (slope[j] * table[j, b, 0] + excess * table[j, b, 1])
        for k in range(4):
            gradient[columns[j, k]] += basis[j, k] * by_weight
        if shift[j] >= 0:
            gradient[shift[j]] += by_position
    return mean, variance


def above(candidate: Candidate, threshold: float) -> tuple[Floats, Floats]:
    """The share of each atom's users whose log intensity exceeds `threshold`, and its slope."""
    width = np.maximum(candidate.family.width, 1e-9)
    share = (candidate.positions - threshold) / width + 0.5
    return np.clip(share, 0, 1), np.where((share >= 0) & (share < 1) & (width > 1e-9), 1 / width, 0)


def level_crossings(candidate: Candidate, threshold: float, noise: Floats) -> Floats:
    """Users gained or lost in each outcome because a whole level lies across `threshold`."""
    change = np.zeros(len(noise))
    for j in np.flatnonzero(candidate.family.width == 0):
        sd = np.linalg.norm(candidate.inverse_root[:, candidate.family.shift[j]])
        gap = candidate.positions[j] - threshold
        drawn = gap + sd * noise
        change += candidate.members[j] * ((drawn > 0) - float(gap > 0))
    return change
