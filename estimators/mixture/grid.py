"""The bins of counts and the grid of intensities on which mixtures are fitted."""

import math
import threading
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import scipy

from estimators.methods.interface import Limits
from estimators.mixture.likelihood import SATURATED, Binned, tabulate
from estimators.profile import Floats, Ints, Profile

OWN_VALUE_ABOVE = 400  # such a count is within 5% of its mean, and stands for itself
# Somewhat larger counts are still in the likelihood. Without them, a cluster at the limit could be
# taken for the lower tail of a far busier one.
BINNED_UP_TO = 460
QUIETEST = 0.002  # users with a lower mean cannot be told from these
STEP = 0.06  # in log intensity: about the noise of the largest count that is fitted
MOST_MOVING = 264  # atoms in one family that are not on the grid
STRAYS = 0.002  # users per e-fold of intensity whom no family has to explain


def to_means(intensities: Floats, slots: int | None) -> Floats:
    """Expected counts. A Bernoulli user is a Poisson user who counts at most once in a slot."""
    return intensities if slots is None else -slots * np.expm1(-intensities / slots)


def to_intensities(means: Floats, slots: int | None) -> Floats:
    """The inverse of `to_means`, kept finite for users who are always present."""
    if slots is None:
        return means
    return -slots * np.log1p(-np.minimum(means / slots, -math.expm1(-SATURATED)))


def count_probabilities(counts: Ints, means: Floats, slots: int | None) -> Floats:
    """P(count | mean), with a row for each count and a column for each mean."""
    c, special = counts[:, None].astype(np.float64), scipy.special
    if slots is None:
        return np.asarray(np.exp(special.xlogy(c, means) - means - special.gammaln(c + 1)))
    possible, c, chance = c <= slots, np.minimum(c, slots), np.minimum(means / slots, 1.0)
    ways = special.gammaln(slots + 1) - special.gammaln(c + 1) - special.gammaln(slots - c + 1)
    log_p = ways + special.xlogy(c, chance) + special.xlog1py(slots - c, -chance)
    return np.asarray(possible * np.exp(log_p))


@dataclass(frozen=True, eq=False)
class Grid:
    """Log intensities `position`, with `table[j, b, 0] = P(count in bin b | position[j])`.

    `floor` and `ceiling` are the class's bounds on log intensity, infinite where it has none.
    """

    slots: int | None
    floor: float
    ceiling: float
    bins: Ints
    position: Floats
    table: Floats
    reach: Ints
    strays: Floats
    _local: threading.local = field(default_factory=threading.local)

    def workspace(self, fixed: int, atoms: int) -> tuple[Floats, Ints]:
        """A table and reach for `atoms` atoms, which start with the grid's if any are `fixed`.

        Each thread reuses its own, since fresh pages would cost more than a refit does.
        """
        if not hasattr(self._local, "rows"):
            self._local.rows = [
                np.concatenate([rows, np.zeros((MOST_MOVING, *rows.shape[1:]), rows.dtype)])
                for rows in (self.table, self.reach)
            ]
        table, reach = self._local.rows
        first = len(self.position) - fixed
        return table[first : first + atoms], reach[first : first + atoms]

    def bin(self, profile: Profile, limits: Limits) -> Binned:
        """The profile's users by bin, as far as there are bins."""
        fitted = np.searchsorted(profile.counts, BINNED_UP_TO, side="right")
        bins = self.bins[profile.counts[:fitted]]
        users = np.bincount(bins, profile.prevalences[:fitted], len(self.strays)).astype(np.float64)
        seen = profile.users
        unseen = max(0.0, limits.min_users - seen), float(limits.max_users - seen)
        shared = int(self.bins[: OWN_VALUE_ABOVE + 1][-1]) + 1
        return Binned(self.bins, users, self.strays, float(self.slots or 0), *unseen, shared)


@lru_cache(maxsize=16)
def grid_for(slots: int | None, min_mean: float, max_mean: float) -> Grid:
    """The grid does not depend on the profile, so one fit's parameters can start the next."""
    counts = np.arange(min(BINNED_UP_TO, slots or BINNED_UP_TO) + 1)
    # Bins are half a standard deviation wide, which loses 2% of the information.
    noise = np.sqrt(counts if slots is None else counts * (1 - counts / slots))
    bins = np.cumsum(1 / np.maximum(1, noise / 2)).astype(np.int64) - 1
    if len(own := bins[OWN_VALUE_ABOVE + 1 :]):
        own += bins[OWN_VALUE_ABOVE] + 1 - own[0]  # no bin straddles the limit

    bounds = to_intensities(np.array([min_mean, max_mean, 1.35 * OWN_VALUE_ABOVE]), slots)
    floor = math.log(bounds[0]) if min_mean > 0 else -math.inf
    ceiling = math.log(bounds[1]) if max_mean < (slots or math.inf) else math.inf
    top = max(floor, min(ceiling, math.log(bounds[2])))
    bottom = max(floor, min(math.log(QUIETEST), top - 1))
    position = np.linspace(bottom, top, max(2, round((top - bottom) / STEP) + 1))

    table = np.zeros((len(position), bins[-1] + 1, 3))
    reach = np.zeros((len(position), 2), dtype=np.int64)
    tabulate(position, np.ones(len(position)), float(slots or 0), bins, table, reach)
    strays = STRAYS * STEP * table[:, :, 0].sum(axis=0) + 1e-30
    return Grid(slots, floor, ceiling, bins, position, table, reach, strays)
