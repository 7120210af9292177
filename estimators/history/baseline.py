"""Five weeks of counts by local day and time of day, and what they make usual."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import kernel, loop
from estimators.estimate import Estimate
from estimators.history import week
from estimators.history.noise import POISSON, Z_90, Noise, count_of, root_of
from estimators.history.steps import DAY, State, Steps
from estimators.history.week import Array

DAYS = 36  # five weeks and today
SCORED_DAYS = 14  # whose misses tell the noise
SECOND_OPINION_Z = 2.0  # a second opinion is heard where it lies so far from the first
TRUSTED_SCALE = 3.0  # usual counts that are scaled up by more are too few to judge by as strictly
_LARGEST = 6e4  # of the roots, which are held as 16-bit floats
_VALUE, _REACH, _LEAST, _MOST, _NOISE = range(5)


@dataclass(frozen=True)
class Usual:
    """What is usual for each column at one instant. All is NaN for a column that is not known."""

    value: Array
    reach: Array  # of the 90% interval, in roots
    least: Array  # of the counts that would be usual about now
    most: Array
    noise: Array  # in roots; NaN until the column has been seen at this time of the week
    fall: Array  # today's level over the highest of the last week

    def of(self, columns: NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, field.name)[columns] for field in fields(self)))

    def widened_to(self, ratio: float) -> Self:
        """Also take for usual what lies as far off as this ratio."""
        return replace(self, least=self.least * min(ratio, 1), most=self.most * max(ratio, 1))

    def estimates(self, columns: NDArray[np.intp]) -> list[Estimate | None]:
        """Return these columns' usual counts, with bounds in whole numbers."""
        rows = np.array([self.value, *np.rint(self.interval())])[:, columns].T.tolist()
        return [
            None if math.isnan(value) else Estimate(value, min(low, value), max(high, value))
            for value, low, high in rows
        ]

    def interval(self) -> tuple[Array, Array]:
        root = root_of(self.value)
        return count_of(root - self.reach), count_of(root + self.reach)

    def departure(self, counts: Array) -> tuple[Array, Array]:
        """Return each count's z-score against the nearest usual count, and its ratio to that."""
        nearest = np.clip(counts, self.least, self.most)
        z = (root_of(counts) - root_of(nearest)) / self.noise
        return z, (counts + 0.01) / (nearest + 0.01)

    def shortfall(self, counts: Array) -> Array:
        """Return the z-score of a count this low or lower, or 0 if it is not under the usual.

        It is the root of a negative binomial's deviance. Unlike `departure`, that holds far out in
        the tail, both for a few users and where the noise grows with the traffic.
        """
        mean = np.maximum(self.least, 0.01)
        count, shape = np.minimum(counts + 0.5, mean), mean / ((self.noise / POISSON) ** 2 - 0.999)
        half = count * np.log(count / mean) - (count + shape) * np.log1p(
            (count - mean) / (mean + shape)
        )
        return np.asarray(np.sqrt(2 * np.maximum(half, 0)))


@dataclass(frozen=True)
class _Plan:
    """What is usual on one day. `slots` holds the first five fields of `Usual`, for each slot."""

    day: int
    level: Array
    fall: Array
    slots: Array


class Baseline:
    """Keeps a count for each column at each slot boundary, from midnight to midnight.

    Times are on the zone's wall clock, so 09:00 stays 09:00 through a clock change. What is usual
    is worked out once a day, from the days before. With `shares`, only the columns' shares of
    their total are of interest, and not the total.
    """

    def __init__(self, steps: Steps, finest: float, columns: int, shares: bool = False) -> None:
        self._steps, self._shares = steps, shares
        self._slots = max(1, round(DAY / max(steps.seconds, finest)))
        self._day: int | None = None
        # Each is indexed by age, where today is 0.
        self._roots = np.full((DAYS, self._slots + 1, columns), np.nan, np.float16)
        self._expected = np.full((SCORED_DAYS + 1, self._slots + 1, columns), np.nan, np.float16)
        self._levels = np.full((DAYS, columns), np.nan, np.float32)
        self._last_time, self._last = -math.inf, np.full(columns, np.nan)
        self._plan: _Plan | None = None

    def add(self, end: float, counts: Array) -> None:
        """Fill the slot boundaries since the last counts, by interpolation if those are recent."""
        slot = DAY / self._slots
        position, span = self._position(end), (end - self._last_time) / slot
        if span > 2 * max(1, self._steps.window / slot / 2):
            span, self._last = 0.25, counts
        else:  # The hour that a clock change skips is filled too.
            span = max(span, position - self._position(self._last_time))
        last = np.where(np.isnan(self._last), counts, self._last)
        for boundary in range(math.floor(position - span + 1e-6) + 1, math.floor(position) + 1):
            between = counts + (last - counts) * (position - boundary) / span
            roots = np.minimum(np.sqrt(np.maximum(between, 0)), _LARGEST)
            day, place = divmod(boundary, self._slots)
            if place == 0 and self._day == day - 1:
                self._roots[0, -1] = roots
            self._turn_to(day)
            if day == self._day:
                self._roots[0, place] = roots
        self._last_time, self._last = end, counts

    def usual(self, end: float, total: float | None = None) -> Usual:
        """Return what is usual at an instant, scaled to a `total` of all columns if given."""
        day, position = divmod(self._position(end), self._slots)
        plan = self._plan_for(int(day))
        value, reach, least, most, noise = _at(
            plan.slots, position, np.nan if total is None else total
        )
        return Usual(value, reach, least, most, noise, plan.fall)

    def select(self, columns: NDArray[np.intp], were_zero: bool) -> None:
        """Keep these columns, in this order. -1 is a new one, whose past is unknown or zero."""
        known = ~np.isnan(self._roots).all(axis=2, keepdims=True)
        self._roots = _selected(self._roots, columns, np.where(known & were_zero, 0, np.nan))
        self._expected, self._levels, self._last = (
            _selected(each, columns) for each in (self._expected, self._levels, self._last)
        )
        # Columns without a past leave the others' plan as it is, and that is slow to make.
        plan, self._plan = self._plan, None
        if plan and not were_zero:
            arrays = (_selected(each, columns) for each in (plan.fall, plan.slots))
            self._plan = _Plan(plan.day, _selected(plan.level, columns, 1), *arrays)

    def _position(self, end: float) -> float:
        return round((end + self._steps.offset(end)) * self._slots / DAY, 6)

    def _turn_to(self, day: int) -> None:
        if self._day is not None and day > self._day:
            self._roots, self._expected, self._levels = self._as_of(day)
            self._plan = None
        self._day = day if self._day is None else max(day, self._day)

    def _as_of(self, day: int) -> tuple[Array, Array, Array]:
        """Return the past as it stands on a day, with today closed if that day is later."""
        if self._day is None or day == self._day:
            return self._roots, self._expected, self._levels
        expected, levels = self._expected.copy(), self._levels.copy()
        plan = self._plan_for(self._day)
        counts, usual = self._roots[0].astype(np.float32) ** 2, plan.slots[_VALUE]
        size = week.size_without_incidents(counts, usual)
        # Until a weekday has been seen, its size tells of the weekday and not of the level.
        seen = (~np.isnan(plan.slots[_LEAST])).mean(axis=0) > 0.5
        counted = (~np.isnan(self._roots[0])).mean(axis=0) > 0.25
        levels[0] = np.where(counted, plan.level * np.where(seen, size, 1), np.nan)
        fair = seen | week.alike(size, 1)
        if self._shares:
            usual = usual * _scale_to(np.nansum(counts, axis=1, keepdims=True), usual)
        expected[0] = np.where(fair, np.minimum(np.sqrt(usual), _LARGEST), np.nan)
        days = day - self._day
        return _aged(self._roots, days), _aged(expected, days), _aged(levels, days)

    def _plan_for(self, day: int) -> _Plan:
        if self._plan is not None and self._plan.day == day:
            return self._plan
        roots, expected, levels = (each[1:].astype(np.float32) for each in self._as_of(day))
        counts, level = roots**2, week.level_now(levels)
        overnight = math.ceil(self._steps.window * self._slots / DAY)
        weekday = (day + 3) % 7  # The epoch was a Thursday.
        usual, second, days = week.usual_day(
            week.at_level(counts, levels, level), weekday, overnight
        )

        shape = (SCORED_DAYS * (self._slots + 1), len(level))
        expected = root_of(expected**2).reshape(shape)
        learned = Noise.of(
            expected, np.abs(root_of(counts[:SCORED_DAYS]).reshape(shape) - expected)
        )
        root = root_of(usual)
        # The median of a few days is itself noisy.
        floor = POISSON * np.sqrt(1 + 0.7 / days)
        noise = np.maximum(learned.deviation(root, learned.robust), floor)
        reach = Z_90 * learned.deviation(root, learned.wide)
        second = np.where(np.abs(root_of(second) - root) < SECOND_OPINION_Z * noise, usual, second)
        least, most = np.minimum(usual, second), np.maximum(usual, second)
        fall = level / np.fmax.reduce(levels[:7])
        slots = np.array([usual, reach, least, most, noise + 0 * second], np.float32)
        self._plan = _Plan(day, level, fall, slots)
        return self._plan

    def state(self) -> State:
        days = DAYS - int(np.append(~np.isnan(self._roots[::-1]).all(axis=(1, 2)), True).argmax())
        return {
            "day": self._day,
            "roots": self._roots[:days].copy(),
            "expected": self._expected[:days].copy(),
            "levels": self._levels.copy(),
            "last_time": self._last_time,
            "last": self._last,
        }

    def restore(self, state: State) -> None:
        self._day, self._levels = state["day"], np.array(state["levels"])
        self._roots = _aged(state["roots"], 0, DAYS)
        self._expected = _aged(state["expected"], 0, SCORED_DAYS + 1)
        self._last_time, self._last, self._plan = state["last_time"], state["last"], None


@kernel
def _at(slots: Array, position: float, total: float) -> Array:
    """Interpolate a plan between two slots, each scaled to the `total` unless that is NaN."""
    made = np.empty((len(slots), slots.shape[2]))
    this, following, beyond = math.floor(position), math.ceil(position), position % 1
    first = second = 1.0
    if not math.isnan(total):
        first, second = _known_sum(slots[_VALUE, this]), _known_sum(slots[_VALUE, following])
        first, second = total / first if first else np.nan, total / second if second else np.nan
    doubt = math.sqrt(max(1, first / TRUSTED_SCALE, second / TRUSTED_SCALE))
    for column in range(slots.shape[2]):
        a, b = slots[:, this, column], slots[:, following, column]
        made[_VALUE, column] = (1 - beyond) * first * a[_VALUE] + beyond * second * b[_VALUE]
        made[_REACH, column] = (1 - beyond) * a[_REACH] + beyond * b[_REACH]
        made[_LEAST, column] = np.minimum(first * a[_LEAST], second * b[_LEAST])
        made[_MOST, column] = np.maximum(first * a[_MOST], second * b[_MOST])
        made[_NOISE, column] = doubt * np.maximum(a[_NOISE], b[_NOISE])
    return made


@loop
def _known_sum(values: Array) -> float:
    """numba's own `nansum` would make each start import scipy's linear algebra."""
    total = 0.0
    for value in values:
        total += 0.0 if math.isnan(value) else value
    return total


def _aged(past: Array, days: int, keep: int | None = None) -> Array:
    """Move each row to the age that it has so many days later."""
    aged = np.full((keep or len(past), *past.shape[1:]), np.nan, past.dtype)
    ages = np.arange(len(past)) + days
    kept = (ages >= 0) & (ages < len(aged))
    aged[ages[kept]] = past[kept]
    return aged


def _scale_to(totals: Array, counts: Array) -> Array:
    """Return the factor that brings each row of counts to its total, or NaN if it has none."""
    own = np.nansum(counts, axis=1, keepdims=True)
    return np.asarray(totals / np.where(own > 0, own, np.nan))


def _selected(array: Array, columns: NDArray[np.intp], new: Array | float = np.nan) -> Array:
    blank = np.full((*array.shape[:-1], 1), new, array.dtype)
    return np.concatenate([array, blank], axis=-1).take(columns, axis=-1)
