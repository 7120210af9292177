"""The costs above which a user may be near a limit, and so must be named and watched."""

import math

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.store.columns import Flags
from crowdgauge.store.detail import WATCHED
from crowdgauge.store.groups import group_key
from crowdgauge.store.key_index import KeyIndex
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import OTHER, key_array
from estimators.profile import Floats

_NEAR = 0.5  # of what a limit allows in its own period, or in the window if that is shorter


class WatchFloors:
    """It remembers what the last snapshot was asked for, since the next will ask much the same."""

    def __init__(self, ring: Ring, config: Counting, group_index: KeyIndex) -> None:
        near = {
            group: _NEAR * config.sample_rate * r.per_second * min(r.period, ring.length / SECOND)
            for group, r in config.limits.items()
        }
        self._plain, self._group_index = near.pop(None, math.inf), group_index
        self._keys = key_array(*(group_key(group or "") for group in near))
        self._own = np.array(list(near.values()))
        self.watched, self.rate = WATCHED, math.inf  # as in a Detail
        self.seconds = ring.length / SECOND  # that the window has observed

    def by_group(self, margin: float = 1) -> Floats:
        """Return the floor in each row of the groups. `rate` counts at `margin` times its value."""
        lowest = min(self._plain, margin * self.rate * self.seconds)
        floors = np.full(self._group_index.rows_used, lowest)
        rows = self._group_index.find(self._keys)
        floors[rows[rows >= 0]] = self._own[rows >= 0].clip(max=lowest)
        floors[int(OTHER)] = math.inf
        return floors

    def have_own_limit(self) -> Flags:
        """Tell, for each row of the groups, whether a limit is set for that group alone."""
        own = np.zeros(self._group_index.rows_used + 1, np.bool_)  # the last is for those absent
        own[self._group_index.find(self._keys)] = True
        return own[:-1]
