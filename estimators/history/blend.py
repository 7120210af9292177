"""Averages candidate forecasts, giving most weight to those that have missed by least.

It works on square roots, in which the noise of a count hardly depends on its size.
"""

import math

import numpy as np

from estimators.compiled import kernel
from estimators.history.steps import DAY, State
from estimators.profile import Floats, Ints

# Errors are remembered in several ways. Each memory has cells, of which one is in use at a time, a
# half-life in windows, and a power with which an error lowers a candidate's weight. Short memories
# and high powers follow a change sooner, and follow luck too.
_MEMORIES = np.array(
    [
        (1, 1, 0.0),  # the last window, which is for `form`
        (1, 3, 2.0),
        (1, 20, 5.0),
        (1, 200, -3.5),  # The next three all hold the long run, which is to count about once.
        (12, 200, 2.0),  # at this time of day
        (2, 200, 2.0),  # on working days, or at weekends
        (28, 200, 1.5),  # at this time of the week
    ]
)
_HALF_LIVES, _POWERS = _MEMORIES[:, 1].copy(), _MEMORIES[:, 2].copy()
_FIRST_CELLS = np.append(0, _MEMORIES[:, 0].cumsum()).astype(np.int64)
FORM_POWER = 3.0
# Each candidate starts with this share of the blend's own usual error. More is steadier after few
# checks. A share of the average candidate's error would hide the best, where they are far better.
CREDIT = 0.25
UNIT_HALF_LIFE = 20  # windows, of the average error that others are measured in


class Blend:
    """`prior` weighs the candidates before any is checked. A check takes `delay` steps."""

    def __init__(self, prior: Floats, per_window: int, delay: int, step: float) -> None:
        self._prior, self._delay, self._span = prior, delay, delay * step
        self._keep = 0.5 ** (1 / (_HALF_LIVES * per_window))
        self._keep_unit = 0.5 ** (1 / (UNIT_HALF_LIFE * per_window))
        # For each cell and candidate: its errors, and those of the average one at the same times.
        self._errors = np.zeros((_FIRST_CELLS[-1], 2, len(prior)))
        self._usual_error = np.zeros(3)  # the average candidate's and the blend's, and a count

    @property
    def _credit(self) -> float:
        """Checks that overlap are worth only one, so the credit is for as many."""
        average, own, _ = self._usual_error + 1e-6
        return float(CREDIT * self._delay * own / average)

    def form(self) -> Floats:
        """Weigh the candidates by their very last errors, for a blend whose own checks are late."""
        errors = self._errors[0] + self._credit
        form: Floats = (errors[1] / errors[0]) ** FORM_POWER
        return form

    def combine(self, roots: Floats, clock: float, form: Floats | float) -> tuple[float, float]:
        """Return the blend of the candidates that are known, and how far they disagree."""
        errors = self._errors.take(self._cells(clock), axis=0)
        return _combined(roots, self._prior * form, errors + self._credit)

    def learn(self, roots: Floats, clock: float, blended: float, truth: float) -> None:
        known = ~np.isnan(roots)
        if not self._prior @ known:
            return
        missed = np.where(known, np.abs(roots - truth), 0) * (blended + 1)  # roughly in users
        average = (self._prior @ missed) / (self._prior @ known)
        own = abs(blended - truth) * (blended + 1)
        self._usual_error = self._keep_unit * self._usual_error + (average, own, 1)
        unit = self._usual_error[0] / self._usual_error[2] + 1e-6
        cells, errors = self._cells(clock), np.array([missed, average * known]) / unit
        self._errors[cells] = self._errors.take(cells, 0) * self._keep[:, None, None] + errors

    def _cells(self, clock: float) -> Ints:
        weekday = int((clock + self._span / 2) // DAY + 3) % 7  # The epoch was a Thursday.
        times = int(clock // (DAY / 12)) % 12, weekday >= 5, int(clock // (DAY / 4)) % 28
        cells: Ints = _FIRST_CELLS[:-1] + np.array([0, 0, 0, 0, *times])
        return cells

    def state(self) -> State:
        return {"errors": self._errors.copy(), "usual_error": self._usual_error}

    def restore(self, state: State) -> None:
        self._errors, self._usual_error = np.array(state["errors"]), state["usual_error"]


@kernel
def _combined(roots: Floats, prior: Floats, errors: Floats) -> tuple[float, float]:
    weights, total, root, disagreement = np.zeros(len(roots)), 0.0, 0.0, 0.0
    for each in range(len(roots)):
        if not math.isnan(roots[each]):
            merit = 0.0
            for memory in range(len(errors)):
                merit += _POWERS[memory] * math.log(
                    errors[memory, 1, each] / errors[memory, 0, each]
                )
            weights[each] = prior[each] * math.exp(merit)
            total, root = total + weights[each], root + weights[each] * roots[each]
    for each in range(len(roots)):
        if weights[each]:
            disagreement += weights[each] * abs(roots[each] - root / total)
    return root / total, disagreement / total
