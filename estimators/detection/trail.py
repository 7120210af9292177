"""Lengthens a window by the two before it, since what is slow shows only by going on."""

import math

import numpy as np

from estimators.detection.activity import Activity, Keys, rows_among
from estimators.history.steps import State
from estimators.profile import Floats

WINDOWS = 3  # with the present one


class Trail:
    """A value for each key in each equal part of the last few windows, which do not overlap."""

    def __init__(self) -> None:
        self._windows: list[tuple[float, Keys, np.ndarray]] = []  # with their starts, keys in order

    def add(self, seen: Activity, keys: Keys, by_part: Floats) -> None:
        order = np.argsort(keys)
        latest = seen.start, keys[order], by_part[order].astype(np.float32)
        self._windows = [*self._windows, latest][-WINDOWS:]

    def leading_to(self, seen: Activity, keys: Keys, by_part: Floats) -> Floats:
        """Return these keys' values in the present window, after those that came before it."""
        parts = by_part.shape[1]
        before = (WINDOWS - 1) * parts
        values = np.zeros((len(keys), before + parts))
        values[:, before:] = by_part
        for start, known, earlier in (each for each in self._windows if len(each[1])):
            # Rounding up drops a part that the present window has some of.
            first = before + math.ceil((start - seen.start) / seen.window * parts - 1e-6)
            if (low := max(first, 0)) < (high := min(first + parts, before)):
                rows, found = rows_among(known, keys)
                theirs = earlier.take(rows, 0)
                theirs[~found] = 0
                values[:, low:high] += theirs[:, low - first : high - first]
        return values

    def state(self) -> State:
        return {"windows": self._windows}

    def restore(self, state: State) -> None:
        self._windows = state["windows"]
