"""How far counts stray from what is usual, learned from each column's past misses.

Counts are compared as roots, sqrt(count + 3/8), in which Poisson noise is 1/2 (Anscombe, 1948).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from estimators.history.week import Array, quantile

POISSON = 0.5
Z_90 = 1.645
OUTLIER = 5.0  # a miss of so many robust deviations is an incident, and does not widen intervals
PRIOR_MISSES = 6  # how many misses the guess of `PRIOR_RELATIVE` is worth
PRIOR_RELATIVE = 0.1
UNLEARNED = 1.0  # more noise to judge by while no miss is known, since events come in bursts


def root_of(counts: Array) -> Array:
    return np.asarray(np.sqrt(counts + 0.375))


def count_of(roots: Array) -> Array:
    return np.asarray(np.maximum(np.maximum(roots, 0) ** 2 - 0.375, 0))


@dataclass(frozen=True)
class Noise:
    """Deviations of each column's roots. The first axis is its quiet times, then its busy ones."""

    roots: Array  # the usual root at those times
    robust: Array  # from the median miss, to judge incidents by
    wide: Array  # from the ninth decile, to draw intervals with

    @classmethod
    def of(cls, usual: Array, misses: Array) -> Self:
        """Learn from past usual roots and the size of their misses, with a row for each slot."""
        # A count that is always zero would hide the noise of the others.
        usual = np.where(np.isnan(misses) | (usual < 1), np.nan, usual)
        middle, halves = quantile(usual), []
        for half in (usual <= middle, usual >= middle):
            root = np.nan_to_num(quantile(np.where(half, usual, np.nan)), nan=1.0)
            own = np.where(half, misses, np.nan)
            robust = quantile(own) / 0.6745
            own[own > OUTLIER * np.maximum(robust, POISSON)] = np.nan
            trust = half.sum(axis=0) / (half.sum(axis=0) + PRIOR_MISSES)
            prior = (1 - trust) * np.hypot(POISSON, PRIOR_RELATIVE * root / 2)
            learned = np.nan_to_num([robust, quantile(own, 0.9) / Z_90])
            robust, wide = prior + trust * learned
            halves.append([root, robust + UNLEARNED * (1 - trust) ** 2, wide])
        return cls(*np.swapaxes(halves, 0, 1))

    def deviation(self, usual: Array, deviations: Array) -> Array:
        """Interpolate at a usual root. Further out, what exceeds Poisson noise follows the root."""
        (quiet, busy), (low, high) = self.roots, deviations
        nearest = np.clip(usual, quiet, busy)
        variance = (low + (high - low) * (nearest - quiet) / (busy - quiet + 1e-6)) ** 2
        # Bursts do not shrink with the traffic, so it falls more slowly than it rises.
        growth = (usual / nearest) ** np.where(usual > busy, 2, 1)
        return np.asarray(np.sqrt(variance + np.maximum(variance - POISSON**2, 0) * (growth - 1)))
