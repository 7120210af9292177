"""The instants at which a history is fed, and tables with a row for each."""

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from estimators.compiled import kernel
from estimators.profile import Floats, Ints

State: TypeAlias = dict[str, Any]  # plain values and arrays, nested

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
FINEST = 300  # seconds; the distant past is not kept in more detail than this
_EMPTY = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Steps:
    """Step number n ends `n * seconds` after the epoch."""

    window: float
    zone: tzinfo

    @cached_property
    def per_window(self) -> int:
        """Long windows get more steps, so that they still follow the hours of the day."""
        return 12 if self.window >= DAY / 2 else 4

    @cached_property
    def seconds(self) -> float:
        return self.window / self.per_window

    @cached_property
    def stride(self) -> int:
        """One step in so many is wanted from the distant past."""
        return math.ceil(FINEST / self.seconds)

    def offset(self, time: float) -> float:
        """Return the seconds by which the zone's clocks are ahead of UTC at this time."""
        # datetime knows only the years 1 to 9999.
        ahead = datetime.fromtimestamp(min(max(time, -6e10), 2e11), self.zone).utcoffset()
        return ahead.total_seconds() if ahead else 0.0


class Rows:
    """A ring of the latest rows of numbers, found by step number. What is not known is NaN."""

    def __init__(self, keep: int, width: int) -> None:
        self.steps = np.full(keep, _EMPTY)
        self.values = np.full((keep, width), np.nan)

    def put(self, step: int | Ints, row: ArrayLike) -> None:
        self.steps[step % len(self.steps)] = step
        self.values[step % len(self.steps)] = row

    def get(self, step: int) -> Floats | None:
        """Return the step's row, which the caller may change, if it is held."""
        place = step % len(self.steps)
        return self.values[place] if self.steps[place] == step else None

    def take(self, steps: ArrayLike, columns: int | slice = slice(None)) -> Floats:
        """Copy the rows of these steps. A position between two steps is interpolated."""
        wanted, chosen = np.asarray(steps, dtype=np.float64), range(self.values.shape[1])[columns]
        if isinstance(chosen, int):
            rows = _rows_at(self.steps, self.values, wanted.ravel(), chosen, 1)
            return rows.reshape(wanted.shape)
        rows = _rows_at(self.steps, self.values, wanted.ravel(), chosen.start, len(chosen))
        return rows.reshape(*wanted.shape, len(chosen))

    def state(self) -> State:
        """The rows held, oldest first."""
        order = np.argsort(self.steps)[np.count_nonzero(self.steps == _EMPTY) :]
        return {"steps": self.steps[order], "values": self.values[order]}

    def restore(self, state: State) -> None:
        places = state["steps"] % len(self.steps)
        self.steps[places], self.values[places] = state["steps"], state["values"]


@kernel
def _rows_at(steps: Ints, values: Floats, positions: Floats, first: int, width: int) -> Floats:
    rows = np.empty((len(positions), width))
    for row, position in enumerate(positions):
        before, after = math.floor(position), math.ceil(position)
        this, following = before % len(steps), after % len(steps)
        held = steps[this] == before and steps[following] == after
        for column in range(width):
            value = values[this, first + column] if held else np.nan
            if after != before:
                value += (position - before) * (values[following, first + column] - value)
            rows[row, column] = value
    return rows
