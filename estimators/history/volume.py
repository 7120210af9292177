"""Forecasts the volume of traffic: the users of each coming step, summed.

The logarithm of a step's users is a level, two swings that fade, and cycles that are learned: the
time of day, the same at weekends, the weekday and the time of week. A Kalman filter for Poisson
counts follows them all (West, Harrison and Migon, 1985). So every day teaches the shape of the day,
whatever its level, and a weekday differs from the others only as far as the counts show it.
"""

import math

import numpy as np

from estimators.compiled import kernel
from estimators.history.steps import DAY, HOUR, State, Steps
from estimators.profile import Floats, Ints

# These are deviations of logarithms. More follows a change sooner, and follows noise too.
LEVEL_DRIFT = 0.02  # in a day
SLOW_SWING, SLOW_SECONDS = 0.05, 2.0 * DAY
QUICK_SWING, QUICK_SECONDS = 0.08, 1.5 * HOUR
STEP_NOISE = 0.1  # besides Poisson's
CYCLE_DRIFT = 0.01  # in a day, as a share of each cycle's deviation before anything is known
SURPRISE = 3.0  # a miss of more deviations goes to the quick swing, and does not bend the cycles
LASTING = 0.05  # the share of such a miss that the level takes, and the slow swing too

# The terms. A cycle has knots, and is straight between them.
_HOURS, _WEEK_KNOTS = 24, 28
_LEVEL, _SLOW, _QUICK, _DAILY = range(4)
_WEEKEND, _WEEKDAY = _DAILY + _HOURS, _DAILY + 2 * _HOURS
_WEEKLY = _WEEKDAY + 7
_TERMS = _WEEKLY + _WEEK_KNOTS
_LARGEST = 40.0  # of a logarithm


def _cycles_prior() -> Floats:
    """Return the covariance of the cycles before anything is known. Near hours are alike."""
    hours, own = np.arange(_HOURS) / _HOURS, np.eye(_HOURS)
    smooth = np.exp(-4 * np.sin(np.pi * (hours[:, None] - hours)) ** 2)
    prior = np.zeros((_TERMS, _TERMS))
    prior[_DAILY:_WEEKEND, _DAILY:_WEEKEND] = smooth + 0.2**2 * own
    prior[_WEEKEND:_WEEKDAY, _WEEKEND:_WEEKDAY] = 1 + 0.7**2 * smooth + 0.15**2 * own
    prior[_WEEKDAY:, _WEEKDAY:] = np.diag([0.1] * 5 + [0.5] * 2 + [0.15] * _WEEK_KNOTS) ** 2
    return prior


_CYCLES = _cycles_prior()


class Volume:
    """`delays` are the numbers of steps to sum over."""

    def __init__(self, steps: Steps, delays: tuple[int, int]) -> None:
        self._steps, self._delays = steps, np.array(delays)
        self._means, self._covariance = np.zeros(_TERMS), _CYCLES.copy()
        self._covariance[:_DAILY, :_DAILY] = np.diag([2, SLOW_SWING, QUICK_SWING]) ** 2
        self._last: int | None = None

    def add(self, step: int, users: float) -> None:
        """Learn from the users of the one step that ends here."""
        if self._last is None:
            self._means[_LEVEL], self._last = math.log(users + 0.3), step
        seconds = self._steps.seconds
        waited, middle = (step - self._last) * seconds, (step - 0.5) * seconds
        _wait(self._means, self._covariance, _CYCLES, waited)
        _learn(self._means, self._covariance, middle + self._steps.offset(middle), users)
        self._last = step

    def ahead(self, position: float, offset: float) -> Floats:
        """Forecast each delay's volume from this position, which may lie between two steps."""
        if self._last is None:
            return np.full(len(self._delays), np.nan)
        seconds = self._steps.seconds
        return _ahead(self._means, position, self._last, seconds, offset, self._delays)

    def state(self) -> State:
        arrays = {"means": self._means.copy(), "covariance": self._covariance.copy()}
        return {"last": self._last, **arrays}

    def restore(self, state: State) -> None:
        self._last, self._means = state["last"], np.array(state["means"])
        self._covariance = np.array(state["covariance"])


@kernel
def _cycles_at(clock: float) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Return the terms of the cycles at this local time, and the weight of each."""
    weekday, of_day = int(clock // DAY + 3) % 7, clock % DAY / DAY  # The epoch was a Thursday.
    hour, knot = of_day * _HOURS, (weekday + of_day) / 7 * _WEEK_KNOTS
    this, following, weekend = int(hour) % _HOURS, int(hour + 1) % _HOURS, 1.0 * (weekday >= 5)
    late, beyond = hour % 1, knot % 1
    knots = _WEEKLY + int(knot) % _WEEK_KNOTS, _WEEKLY + int(knot + 1) % _WEEK_KNOTS
    hours = _DAILY + this, _DAILY + following, _WEEKEND + this, _WEEKEND + following
    weights = 1 - late, late, weekend * (1 - late), weekend * late, 1.0, 1 - beyond, beyond
    return (*hours, _WEEKDAY + weekday, *knots), weights


@kernel
def _wait(means: Floats, covariance: Floats, cycles: Floats, seconds: float) -> None:
    """Let time pass: the swings fade, and everything becomes less certain."""
    # A slow swing beyond its usual size is a sign that the level is on the move.
    strain = max(means[_SLOW] ** 2 - SLOW_SWING**2, 0)
    for term, size, lasts in (
        (_SLOW, SLOW_SWING, SLOW_SECONDS),
        (_QUICK, QUICK_SWING, QUICK_SECONDS),
    ):
        kept = math.exp(-seconds / lasts)
        means[term] *= kept
        for other in range(_TERMS):
            covariance[term, other] *= kept
            covariance[other, term] *= kept
        covariance[term, term] += size**2 * (1 - kept**2)
    covariance[_LEVEL, _LEVEL] += (LEVEL_DRIFT**2 + strain) * seconds / DAY
    drift = CYCLE_DRIFT**2 * seconds / DAY
    for term in range(_TERMS):
        for other in range(_TERMS):
            covariance[term, other] += drift * cycles[term, other]


@kernel
def _learn(means: Floats, covariance: Floats, clock: float, users: float) -> None:
    """Update the terms by one count, whose logarithm is taken to be normal about its mode."""
    terms, weights = _cycles_at(clock)
    terms, weights = (_LEVEL, _SLOW, _QUICK, *terms), (1.0, 1.0, 1.0, *weights)
    shared, expected, variance = np.zeros(_TERMS), 0.0, STEP_NOISE**2
    for n in range(len(terms)):
        expected += weights[n] * means[terms[n]]
        for other in range(_TERMS):
            shared[other] += weights[n] * covariance[terms[n], other]
    for n in range(len(terms)):
        variance += weights[n] * shared[terms[n]]

    count = math.exp(min(expected, _LARGEST)) + 0.5
    miss = math.log((users + 0.5) / count) / SURPRISE
    swing = max(miss**2 - variance - 1 / math.sqrt((users + 0.5) * count), 0.0)
    for term, share in ((_LEVEL, LASTING), (_SLOW, LASTING), (_QUICK, 1 - 2 * LASTING)):
        covariance[term, term] += share * swing
        shared[term] += share * swing
    variance += swing

    mode, change = min(max(expected, math.log(users + 0.01)), _LARGEST), 1.0
    while abs(change) > 1e-6:  # Newton's method, on a function that is convex and rises
        count = math.exp(mode)
        change = (count - users + (mode - expected) / variance) / (count + 1 / variance)
        mode -= change
    gain = 1 / (variance + math.exp(-mode))
    for term in range(_TERMS):
        means[term] += shared[term] * (mode - expected) / variance
        for other in range(_TERMS):
            covariance[term, other] -= gain * (shared[term] * shared[other])


@kernel
def _ahead(
    means: Floats, position: float, last: int, seconds: float, offset: float, delays: Ints
) -> Floats:
    """Sum whole steps, like those that were learned from. The first and last count in part."""
    volumes, first = np.zeros(len(delays)), math.floor(position)
    for step in range(first + 1, first + max(delays[0], delays[1]) + 2):
        age = max(step - last, 0) * seconds
        log = means[_LEVEL] + means[_SLOW] * math.exp(-age / SLOW_SECONDS)
        log += means[_QUICK] * math.exp(-age / QUICK_SECONDS)
        terms, weights = _cycles_at((step - 0.5) * seconds + offset)
        for n in range(len(terms)):
            log += weights[n] * means[terms[n]]
        for n in range(len(delays)):
            inside = min(step, position + delays[n]) - max(step - 1, position)
            volumes[n] += max(inside, 0) * math.exp(min(log, _LARGEST))
    return volumes
