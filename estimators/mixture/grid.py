"""The bins of counts and the grid of intensities on which mixtures are fitted."""

import math
import threading
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import scipy

from estimators.compiled import loop
from estimators.limits import Limits
from estimators.mixture.lanes import LANES
from estimators.mixture.likelihood import Binned
from estimators.mixture.tables import LOWEST_KNOT, SATURATED, Tables, tabulate_point
from estimators.profile import Floats, Ints, Profile

OWN_VALUE_ABOVE = 400  # such a count is within 5% of its mean, and stands for itself
# Somewhat larger counts are still in the likelihood. Without them, a cluster at the limit could be
# taken for the lower tail of a far busier one.
BINNED_UP_TO = 460
QUIETEST = 0.002  # users with a lower mean cannot be told from these
STEP = 0.06  # in log intensity: about the noise of the largest count that is fitted
SMALL_CROWD, FEW_SLOTS = 300, 6  # more of either saves time and loses detail
MOST_MOVING = 264  # atoms in one family that are not on the grid
HIGHEST_KNOT_MEAN = 700.0  # a user with a higher mean has no count in any bin
STRAYS = 0.002  # users per e-fold of intensity whom no family has to explain


def to_means(intensities: Floats, slots: int | None) -> Floats:
    """Convert intensities to expected counts. A Bernoulli user counts at most once in a slot."""
    return intensities if slots is None else -slots * np.expm1(-intensities / slots)


def to_intensities(means: Floats, slots: int | None) -> Floats:
    """Invert `to_means`, keeping the intensity finite for users who are always present."""
    if slots is None:
        return means
    return -slots * np.log1p(-np.minimum(means / slots, -math.expm1(-SATURATED)))


def count_probabilities(counts: Ints, means: Floats, slots: int | None) -> Floats:
    """Return P(count | mean), with a row for each count and a column for each mean."""
    c, special = counts[:, None].astype(np.float64), scipy.special
    if slots is None:
        return np.asarray(np.exp(special.xlogy(c, means) - means - special.gammaln(c + 1)))
    possible, c, chance = c <= slots, np.minimum(c, slots), np.minimum(means / slots, 1.0)
    ways = special.gammaln(slots + 1) - special.gammaln(c + 1) - special.gammaln(slots - c + 1)
    log_p = ways + special.xlogy(c, chance) + special.xlog1py(slots - c, -chance)
    return np.asarray(possible * np.exp(log_p))


@dataclass(frozen=True, eq=False)
class Grid:
    """Log intensities about `step` apart, `position`, and tables of their counts' probabilities.

    `floor` and `ceiling` are the class's bounds on log intensity, infinite where it has none.
    Rows over the bins are padded to whole lanes, and only the first `size` bins can hold a count.
    `bin_positions[b - 1]` is a log intensity that is typical of the users in bin b.
    """

    slots: int | None
    step: float
    floor: float
    ceiling: float
    position: Floats
    size: int
    shared: int
    bin_positions: Floats
    _tables: Tables
    _local: threading.local = field(default_factory=threading.local)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether the class rules out any intensity."""
        return self.floor > -math.inf or self.ceiling < math.inf

    @property
    def tables(self) -> Tables:
        """This thread's tables, which it reuses since fresh pages would cost more than a refit."""
        try:
            tables: Tables = self._local.tables
        except AttributeError:
            spare = 0, MOST_MOVING
            rows = np.pad(self._tables.rows, [(0, 0), spare, (0, 0)])
            reach = np.pad(self._tables.reach, [spare, (0, 0)])
            tables = self._local.tables = self._tables._replace(rows=rows, reach=reach)
        return tables

    def bin(self, profile: Profile, limits: Limits) -> Binned:
        """Sum the profile's users by bin, leaving out the counts beyond the last bin."""
        users, seen = np.zeros(len(self._tables.strays)), profile.users
        _add_by_bin(profile.counts, profile.prevalences, self._tables.bins, users)
        unseen = max(0.0, limits.min_users - seen), float(limits.max_users - seen)
        return Binned(users, *unseen, self.shared)


@loop
def _add_by_bin(counts: Ints, prevalences: Ints, bins: Ints, users: Floats) -> None:
    for i in range(len(counts)):
        if counts[i] < len(bins):
            users[bins[counts[i]]] += prevalences[i]


def step_for(slots: int | None, limits: Limits) -> float:
    """Choose the grid's step. A small crowd shows no fine detail, least of all in a few slots."""
    if limits.min_users >= SMALL_CROWD:
        return STEP
    return STEP * (4 if slots and slots <= FEW_SLOTS else 2)


@lru_cache(maxsize=32)
def grid_for(slots: int | None, min_mean: float, max_mean: float, step: float = STEP) -> Grid:
    """Build a class's grid. It does not depend on the profile, so one fit can start the next."""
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
    position = np.linspace(bottom, top, max(2, round((top - bottom) / step) + 1))

    highest = math.log(to_intensities(np.array([HIGHEST_KNOT_MEAN]), slots)[0])
    knots, knot_reach = _tabulated(np.arange(LOWEST_KNOT, highest, step / 2), bins, slots)
    rows, reach = _tabulated(position, bins, slots)
    strays = STRAYS * step * rows[0].sum(axis=0) + 1e-30
    tables = Tables(
        bins,
        float(slots or 0),
        strays,
        knots[0].copy(),
        _joint(knot_reach),
        2 / step,
        rows,
        reach,
        len(reach),
    )
    size, shared = int(bins[-1]) + 1, int(bins[: OWN_VALUE_ABOVE + 1][-1]) + 1
    typical = to_intensities(bins.searchsorted(np.arange(1, size)).astype(np.float64) - 0.4, slots)
    return Grid(slots, step, floor, ceiling, position, size, shared, np.log(typical), tables)


def _tabulated(positions: Floats, bins: Ints, slots: int | None) -> tuple[Floats, Ints]:
    """Return rows and their reach, as in `Tables`, for these log intensities."""
    rows = np.zeros((3, len(positions), (bins[-1] // LANES + 1) * LANES))
    reach = np.zeros((len(positions), 2), np.int64)
    for row, position in enumerate(positions.tolist()):
        tabulate_point(position, float(slots or 0), bins, rows, reach, row)
    return rows, reach


def _joint(reach: Ints) -> Ints:
    """Return the reach of each four consecutive rows together."""
    last = np.lib.stride_tricks.sliding_window_view(reach[:, 1], 4).max(axis=1)
    return np.column_stack([reach[:-3, 0], last])
