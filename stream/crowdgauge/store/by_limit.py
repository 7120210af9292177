"""Splits what the watched users cost by the limit that it counts against."""

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.config.units import Rate
from crowdgauge.decode.text import Ints
from crowdgauge.store.groups import group_key
from crowdgauge.store.snapshot import WHOLE, WatchedUsers, key_array
from estimators.profile import Floats

ROUNDING = 1e-9  # of a sum of weights; a smaller share of it that is left over is nothing


def limits_by_key(config: Counting) -> dict[int, Rate]:
    """Return the limits that are set, by the key of their group. The plain one is under WHOLE."""
    return {int(group_key(name) if name else WHOLE): rate for name, rate in config.limits.items()}


def under_own_limits(watched: WatchedUsers, config: Counting) -> WatchedUsers:
    """Return the rows of the groups that have a limit of their own."""
    return watched.of_groups(key_array(*(group_key(name) for name in config.limits if name)))


def rest_of(costs: Floats, users: Ints, own: Floats) -> Floats:
    """Return what counts against the plain or automatic limit, of each user's whole `costs`.

    User `users[i]` cost `own[i]` in a group with its own limit. A cost may be a row of them.
    """
    rest = costs.copy()
    np.subtract.at(rest, users, own)
    return np.where(rest > ROUNDING * costs, rest, 0.0)
