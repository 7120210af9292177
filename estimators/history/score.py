"""The running score of a forecast, beside the best rule of thumb."""

import math
from dataclasses import dataclass

import numpy as np

from estimators.estimate import Estimate
from estimators.history.analogs import RULES
from estimators.history.steps import State
from estimators.profile import Floats

REMEMBERED = 20  # checks
_MOST_WIDENING = 100.0
_FURTHEST = math.log(10)  # to which widening takes a bound; beyond tenfold it says nothing
_LEAST_REACH = 0.01  # of an interval from its value, as a log ratio, so that it can be stretched
_BY_CHANCE = 0.1  # honest intervals are widened at most this often


@dataclass(frozen=True)
class Score:
    """How the latest forecasts fared. Errors are mean relative errors."""

    checked: int
    error: float
    coverage: float  # the share of the intervals that held the truth
    rule: str  # the rule of thumb that had the least error
    rule_error: float


class Checks:
    """The latest forecasts that were made at a multiple of the window, each with its truth."""

    def __init__(self) -> None:
        # A row is the truth, the value and bounds that were served, and each rule's forecast.
        self._served = np.empty((0, 4 + len(RULES)))
        self._own = np.empty((0, 4))  # the same, without rules, for the window's own forecast
        self._score: Score | None = None  # kept until the next check

    def add(self, truth: float, served: Floats, rules: Floats) -> None:
        self._served = np.vstack([self._served, [truth, *served, *rules]])[-REMEMBERED:]
        self._score = None

    def add_own(self, truth: float, own: Floats) -> None:
        self._own = np.vstack([self._own, [truth, *own]])[-REMEMBERED:]

    def score(self) -> Score | None:
        self._score = self._score or self._scored()
        return self._score

    def _scored(self) -> Score | None:
        if np.isnan(self._served[:, 4:]).all():  # There is no check, or no rule to compare with.
            return None
        truth = self._served[:, :1]
        errors = np.abs(self._served - truth) / np.maximum(truth, 1)
        # A rule competes once it has answered half as often as any other. The last always answers,
        # and would flatter the forecast, so it counts only alone.
        answers = np.count_nonzero(~np.isnan(errors[:, 4:-1]), axis=0)
        rules = np.flatnonzero(answers >= max(answers.max() / 2, 1)).tolist() or [len(RULES) - 1]
        least, best = min((float(np.nanmean(errors[:, 4 + rule])), rule) for rule in rules)
        coverage = float(_held(self._served).mean())
        return Score(len(truth), float(errors[:, 1].mean()), coverage, RULES[best], least)

    def widening(self, own: Estimate, certain: float = 0) -> float:
        """Return 1, unless the windows' own intervals have missed too often for chance.

        Then return the factor that makes this interval reach nine in ten of the errors seen, so
        that one which is already wide is left alone.
        """
        n, misses = len(self._own), int(np.count_nonzero(~_held(self._own)))
        as_many = sum(math.comb(n, k) * 0.1**k * 0.9 ** (n - k) for k in range(misses, n + 1))
        if as_many >= _BY_CHANCE or misses < 2:
            return 1.0
        errors = np.sort(np.abs(np.log1p(self._own[:, 0]) - np.log1p(self._own[:, 1])))
        needed = float(errors[math.ceil(0.9 * n) - 1]) / min(_reaches(own, certain))
        return min(max(needed, 1.0), _MOST_WIDENING)

    def state(self) -> State:
        return {"served": self._served, "own": self._own}

    def restore(self, state: State) -> None:
        self._served, self._own = state["served"], state["own"]
        self._score = None


def widened(estimate: Estimate, certain: float, factor: float) -> Estimate:
    """Stretch the interval of what lies beyond the `certain` part, on a log scale."""
    if factor == 1:
        return estimate
    middle = math.log1p(max(estimate.value - certain, 0))
    down, up = (min(factor * r, max(r, _FURTHEST)) for r in _reaches(estimate, certain))
    low = min(estimate.low, certain + max(0, math.expm1(middle - down)))
    return Estimate(estimate.value, low, certain + math.expm1(middle + up))


def _reaches(estimate: Estimate, certain: float) -> tuple[float, float]:
    bounds = estimate.low, estimate.value, estimate.high
    low, middle, high = (math.log1p(max(bound - certain, 0)) for bound in bounds)
    return max(middle - low, _LEAST_REACH), max(high - middle, _LEAST_REACH)


def _held(checks: Floats) -> np.typing.NDArray[np.bool_]:
    return (checks[:, 2] <= checks[:, 0]) & (checks[:, 0] <= checks[:, 3])
