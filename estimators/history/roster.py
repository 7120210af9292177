"""Chooses the groups or symbols whose past is kept: a bounded number, with the most traffic."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from estimators.history.steps import HOUR, WEEK, State
from estimators.profile import Floats

REVIEW_EVERY = 6 * HOUR  # a review copies the whole past, so it is seldom
URGENT_SHARE, URGENT_EVENTS = 0.05, 20  # a newcomer with this much traffic does not wait for one
HANDICAP = 4  # a newcomer takes a place only with this many times its holder's share
HALF_LIFE = WEEK  # of a share, so that one who falls silent is missed before being forgotten


class Roster:
    """`keys` ascend, and a key's place among them is its column."""

    def __init__(self, most: int, dtype: DTypeLike) -> None:
        self._most = most
        self.keys: NDArray[Any] = np.empty(0, dtype)
        self._shares: Floats = np.empty(0)
        self._reviewed = self._updated = -math.inf

    def spread(self, keys: NDArray[Any], *values: NDArray[Any]) -> Floats:
        """Give a row for each array of values, with a column for each key on the roster."""
        columns = self.columns(keys)
        rows = np.zeros((len(values), len(self.keys)))
        rows[:, columns[columns >= 0]] = np.array(values)[:, columns >= 0]
        return rows

    def update(self, end: float, keys: NDArray[Any], events: Floats) -> NDArray[np.intp] | None:
        """Note a window's traffic. If the roster changes, return each key's old column, or -1."""
        shares = events / max(events.sum(), 1)
        pull = 1 - 0.5 ** (min(end - self._updated, REVIEW_EVERY) / HALF_LIFE)
        self._shares = self._shares + pull * (self.spread(keys, shares)[0] - self._shares)
        self._updated = end
        new = (self.columns(keys) < 0) & (events > 0)
        urgent = new & (shares >= URGENT_SHARE) & (events >= URGENT_EVENTS)
        if not new.any() or (end - self._reviewed < REVIEW_EVERY and not urgent.any()):
            return None
        self._reviewed, held = end, len(self.keys)
        self.keys = np.append(self.keys, keys[new])
        self._shares = np.append(self._shares, shares[new] / HANDICAP)
        kept = self.trim()
        return np.where(kept < held, kept, -1) if (kept >= held).any() else None

    def trim(self) -> NDArray[np.intp]:
        """Keep as many of the largest as there is room for, and return their old columns."""
        kept = np.argsort(-self._shares, kind="stable")[: self._most]
        kept = kept[np.argsort(self.keys[kept])]
        self.keys, self._shares = self.keys[kept], self._shares[kept]
        return kept

    def columns(self, keys: NDArray[Any]) -> NDArray[np.intp]:
        """Return each key's column, or -1 if it is not on the roster."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def state(self) -> State:
        times = [self._reviewed, self._updated]
        return {"keys": self.keys.tolist(), "shares": self._shares, "times": times}

    def restore(self, state: State) -> None:
        self.keys, self._shares = np.fromiter(state["keys"], self.keys.dtype), state["shares"]
        self._reviewed, self._updated = state["times"]
