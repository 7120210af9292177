"""One forecast that learns: it keeps what it said at each step until the truth is known."""

import math

import numpy as np

from estimators.estimate import Estimate
from estimators.history.analogs import PRIOR, RULES
from estimators.history.arrivals import Arrivals
from estimators.history.blend import Blend
from estimators.history.calibration import Calibration
from estimators.history.noise import POISSON, Z_90
from estimators.history.score import Checks, widened
from estimators.history.steps import Rows, State, Steps
from estimators.profile import Floats

LEAST_WINDOWS = 4  # that must have been checked before the window's own forecast is departed from

# The columns of what was said. Forecasts are of arrivals, without the users who are certain.
_SERVED, _OWN, _ROOT, _DISAGREEMENT, _CERTAIN, _LEARNED = slice(0, 3), slice(3, 6), 6, 7, 8, 9
_CANDIDATES = slice(10, None)


class Forecaster:
    """Forecasts the users who arrive within so many `windows`, plus any who are certain."""

    def __init__(self, steps: Steps, windows: float) -> None:
        self._steps = steps
        reach = windows * steps.per_window
        self.delay = math.ceil(reach)
        self.arrivals = Arrivals(reach, steps.per_window)
        self.checks = Checks()
        self._blend = Blend(PRIOR, steps.per_window, self.delay, steps.seconds)
        self._calibration = Calibration(steps.per_window, self.delay)
        self._said = Rows(self.delay + steps.per_window + 1, _CANDIDATES.start + len(PRIOR))
        self._checked: list[int] = []  # the first few windows in which a forecast was checked

    def forecast(
        self,
        end: float,
        own: Estimate | None,
        certain: int,
        candidates: Floats,
        step: int | None,
        form: Floats | float = 1.0,
    ) -> Estimate | None:
        """Make the forecast. Given its `step`, also keep it to be checked.

        `form` multiplies the weights of the candidates.
        """
        clock, own_arrivals = end + self._steps.offset(end), _beyond(own, certain)
        roots = np.sqrt(candidates)
        if not np.isnan(roots[:-1]).all():
            root, disagreement = self._blend.combine(roots, clock, form)
        elif own:
            root, disagreement = math.sqrt(own_arrivals[0]), 0.0
        else:
            return None
        learned = len(self._checked) == LEAST_WINDOWS
        if learned:
            reach = self._calibration.reach(root, disagreement, clock)
            # Truths that were counted from a sample of the users share that sample's error.
            reach = math.hypot(reach, Z_90 * POISSON * math.sqrt(2**self.arrivals.level - 1))
            value, low, high = root**2, round(max(root - reach, 0) ** 2), round((root + reach) ** 2)
            bounds = float(certain + min(low, value)), float(certain + max(high, value))
            served: Estimate | None = Estimate(certain + value, *bounds)
        else:
            served = own and widened(own, certain, self.checks.widening(own, certain))
        if step is not None:
            said = *_beyond(served, certain), *own_arrivals, root, disagreement, certain, learned
            self._said.put(step, np.concatenate([said, roots]))
        return served

    def form(self) -> Floats:
        """Weigh the candidates by how they fared in the last window."""
        return self._blend.form()

    def settle(self, step: int, arrived: float) -> None:
        """Learn from the truth about what was said at this step."""
        if (said := self._said.get(step)) is None:
            return
        end, truth = step * self._steps.seconds, math.sqrt(arrived)
        clock, (value, low, high) = end + self._steps.offset(end), said[_SERVED]
        self._checked = sorted({*self._checked, step // self._steps.per_window})[:LEAST_WINDOWS]
        self._blend.learn(said[_CANDIDATES], clock, said[_ROOT], truth)
        self._calibration.learn(step, clock, said[_ROOT], said[_DISAGREEMENT], truth)
        if said[_LEARNED]:
            self._calibration.correct(bool(low <= arrived <= high))
        if step % self._steps.per_window == 0 and not math.isnan(value):
            certain, rules = said[_CERTAIN], said[-len(RULES) :] ** 2
            self.checks.add(certain + arrived, certain + said[_SERVED], certain + rules)
            if not math.isnan(said[_OWN.start]):
                self.checks.add_own(arrived, said[_OWN])

    def state(self) -> State:
        parts = {name: part.state() for name, part in self._parts().items()}
        return {"checked": self._checked, **parts}

    def restore(self, state: State) -> None:
        self._checked = state["checked"]
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, Arrivals | Checks | Blend | Calibration | Rows]:
        return {
            "arrivals": self.arrivals,
            "checks": self.checks,
            "blend": self._blend,
            "calibration": self._calibration,
            "said": self._said,
        }


def _beyond(estimate: Estimate | None, certain: int) -> list[float]:
    if estimate is None:
        return [math.nan] * 3
    return [max(each - certain, 0) for each in (estimate.value, estimate.low, estimate.high)]
