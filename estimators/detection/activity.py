"""What detection is told of one window: what each of its costliest users did, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import loop
from estimators.profile import Floats, Ints

Keys: TypeAlias = NDArray[np.uint64]
Bools: TypeAlias = NDArray[np.bool_]

COLUMNS = 60  # equal stretches of a window, the oldest first
TWELFTHS = 12
_TWELFTH_OF = np.eye(TWELFTHS).repeat(COLUMNS // TWELFTHS, axis=0)


class Limited(NamedTuple):
    """A row for each user and each limit that was set for some of their events."""

    user: Ints  # their row in the Activity
    group: Keys  # the one whose limit it is, or 0 for the limit of everyone else
    costs: Floats  # of those events, by column
    rate: Floats  # the cost a second that is allowed
    period: Floats  # the seconds over which the limit was stated


class UserSteps(NamedTuple):
    """How often one action directly followed another, within the events of single users."""

    user: Ints  # their row in the Activity
    previous: Keys
    action: Keys
    counts: Ints  # by twelfth of the window, the oldest first


class AllSteps(NamedTuple):
    """The same for all users together, watched or not, and over the whole window."""

    previous: Keys = np.zeros(0, np.uint64)
    action: Keys = np.zeros(0, np.uint64)
    counts: Ints = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Activity:
    """Times are epoch seconds. The window's last column may reach past `end`.

    A cost is a sum of weights, or else a count. Each array has a row for each watched user.
    """

    start: float
    end: float
    window: float
    observed: float  # seconds, which are fewer while the window is young
    users: int  # of the whole window, like `events` and `cost`
    events: int
    cost: float
    keys: Keys
    first: Floats  # when their unbroken stay began, which may be before the window
    last: Floats
    counts: Floats  # by column
    costs: Floats  # by column
    plain_costs: Floats  # the same, less those in groups that have a limit of their own
    limited: Limited
    steps: UserSteps
    lacks_events: bool = False  # some may be unread, so a user who is missing may be there still
    all_steps: AllSteps = field(default_factory=AllSteps)

    @property
    def column_seconds(self) -> float:
        return self.window / COLUMNS

    @property
    def event_cost(self) -> float:
        """The mean cost of an event."""
        return self.cost / max(self.events, 1)

    def share(self, rates: Floats | float, totals: Floats | float) -> Floats:
        """Return the part of the traffic made at these rates, by users with such window totals."""
        others = np.maximum(self.cost - totals, 0) / max(self.observed, 1e-6)
        return np.asarray(rates / np.maximum(rates + others, 1e-300))

    def cost_since(self, time: float, rows: Bools) -> float:
        """Return what these users have cost together, from the column that has this time on."""
        first = max(int((time - self.start) / self.column_seconds), 0)
        return float(self.costs[rows, first:].sum())

    def seconds_since(self, time: float) -> float:
        """Return how much of the window has passed since then, but at least a column."""
        return max(self.end - max(time, self.start), self.column_seconds)

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(self.costs.sum(axis=1))


def by_twelfth(by_column: Floats) -> Floats:
    return by_column @ _TWELFTH_OF


def rows_among(ordered: Keys, keys: Keys) -> tuple[Ints, Bools]:
    """Return a row of some `ordered` keys for each key, and whether that row is its own."""
    order, rows = np.argsort(keys), np.empty(len(keys), np.int64)
    rows[order] = np.searchsorted(ordered[:-1], keys[order])  # In order, it misses the cache less.
    return rows, ordered[rows] == keys


class Stretch(NamedTuple):
    """For each row, the columns from `start` up to `stop`, and what they add up to."""

    start: Ints
    stop: Ints
    total: Floats


def largest_sum(values: Floats) -> Stretch:
    """Find the run of columns with the largest sum in each row, and the shortest of equals.

    >>> start, stop, total = largest_sum(np.array([[-1.0, 0, 2, -1, 3, -5, 1]]))
    >>> start.item(), stop.item(), total.item()
    (2, 5, 4.0)
    """
    (start, stop), total = np.zeros((2, len(values)), np.int64), np.zeros(len(values))
    _find_runs(np.ascontiguousarray(values, np.float64), start, stop, total)
    return Stretch(start, stop, total)


@loop
def _find_runs(values: Floats, start: Ints, stop: Ints, total: Floats) -> None:
    for row in range(len(values)):
        running, lowest, lowest_at = 0.0, 0.0, 0
        for column in range(values.shape[1]):
            running += values[row, column]
            if running <= lowest:
                lowest, lowest_at = running, column + 1
            if running - lowest > total[row]:
                start[row], stop[row], total[row] = lowest_at, column + 1, running - lowest


def rolling_peaks(values: Floats, spans: Sequence[int] | Ints) -> Floats:
    """Return, for each row and span, the most that so many neighbouring columns add up to."""
    peaks, sums = np.zeros((len(values), len(spans))), np.zeros(values.shape[1] + 1)
    _find_peaks(np.ascontiguousarray(values, np.float64), np.array(spans), sums, peaks)
    return peaks


@loop
def _find_peaks(values: Floats, spans: Ints, sums: Floats, peaks: Floats) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            sums[column + 1] = sums[column] + values[row, column]
        for which in range(len(spans)):
            peak, later = -np.inf, sums[spans[which] :]
            for first in range(len(later)):
                peak = max(peak, later[first] - sums[first])
            peaks[row, which] = peak
