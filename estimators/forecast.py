"""The forecast of new users and of the audience.

On steady Poisson users it is the Poisson fit's, with that fit's interval. Each departure that the
window shows changes one thing:

- sessions: fit presence in a few slots instead of counts, so that a visit counts once;
- churn: lean towards Heaps' law, since users who have not arrived yet are in no fit;
- any of these, or swings in volume: forecast the volume too, and widen the interval.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from estimators.attendance import Attendance
from estimators.dispatch import fit_bernoulli, fit_poisson
from estimators.estimate import Estimate
from estimators.fit import Fit, not_negative
from estimators.mixture.uncertainty import NOISE
from estimators.outlook import departures
from estimators.outlook.volume import Volume
from estimators.profile import Floats, Profile

SLOTS = 3  # more slots tell more about steady users, and split more visits in two
REAL_ERROR = 0.12  # relative error on real logs that neither the fit nor the volume accounts for
CHURN_Z, UNSTEADY_Z = (1.0, 3.0), (2.5, 4.0)  # z-scores between which a departure fades in


@dataclass(frozen=True, eq=False)
class Forecast:
    """Users to come, over any horizon. None means that too little is known.

    `churn` and `unsteady` say how far the window departs from steady users, from 0 to 1.
    """

    fit: Fit
    sample_rate: float = 1.0
    attendance: Attendance | None = None
    churn: float = 0.0
    unsteady: float = 0.0

    def new_users(self, windows: float) -> Estimate | None:
        """Users who did not act in the window and will in the next `windows` of equal length."""
        return self._estimate(0, 1.0, not_negative(windows, "windows"))

    def audience(self, windows: float) -> Estimate | None:
        """Users who acted in the window or will in the next `windows`."""
        seen = self.fit.profile.users
        return self._estimate(seen, self.sample_rate, not_negative(windows, "windows"))

    @cached_property
    def _volume(self) -> Volume | None:
        return Volume.of(self.attendance) if self.attendance and self.unsteady else None

    def _estimate(self, seen: int, start: float, windows: float) -> Estimate | None:
        if not self.fit.reliable:
            return None
        windows = min(windows, 1e6)
        trend, spread = self._volume.ahead(windows) if self._volume else (0.0, 0.0)
        stop = 1 + windows * math.exp(self.unsteady * trend)
        value, outcomes, doubt = self._arrivals(start, stop)
        spread = self.unsteady * math.hypot(spread, REAL_ERROR)
        outcomes = outcomes * np.exp(math.hypot(spread, doubt) * NOISE[2])
        return Estimate.of_users(seen + value, seen + np.maximum(outcomes, 0))

    def _arrivals(self, start: float, stop: float) -> tuple[float, Floats, float]:
        """As `Fit.arrivals`, blended with Heaps' law. Also returns the blend's relative error."""
        start, stop = start / self.sample_rate, stop / self.sample_rate
        value, outcomes = self.fit.arrivals(
            start * self.fit.sample_rate, stop * self.fit.sample_rate
        )
        if self.attendance is None or not self.churn:
            return value, outcomes, 0.0
        exponent = self.attendance.heaps_exponent()
        heaps = self.fit.profile.users * (stop**exponent - start**exponent)
        gap = math.log((heaps + 1) / (value + 1))
        # The law never lets a crowd run out, so it counts for less as growth levels off.
        factor = math.exp(self.churn * exponent * gap)
        return (value + 1) * factor - 1, (outcomes + 1) * factor - 1, self.churn * gap / 4


def forecast(
    profile: ArrayLike | Profile,
    attendance: Attendance | None = None,
    *,
    rates: Fit | None = None,
    slot_profile: tuple[Profile, int] | None = None,
    method: str = "smooth",
    sample_rate: float = 1.0,
    warm: Forecast | Fit | None = None,
) -> Forecast:
    """Forecast from a window's counts and, where it is known, its attendance.

    `rates` is the Poisson fit of `profile`, if the caller has it. `slot_profile` is a profile of
    presence with its number of slots, to use in place of the slots chosen here. `warm` is the last
    forecast, or its `fit`.
    """
    if not 0 < sample_rate <= 1:
        raise ValueError(f"sample_rate must be above 0 and at most 1, not {sample_rate}")
    profile, earlier = Profile.of(profile), warm.fit if isinstance(warm, Forecast) else warm
    churn = unsteady = 0.0
    if attendance is not None:
        turnover = departures.churn(attendance)
        bursts = max(abs(departures.sessions(profile, attendance)), turnover)
        unsteady = _fade_in(max(bursts, departures.swings(attendance)), UNSTEADY_Z)
        churn = _fade_in(turnover, CHURN_Z) * _fade_in(bursts, UNSTEADY_Z)
        slots = attendance.even_slots(SLOTS)
        if slot_profile is None and len(slots) > 1 and _fade_in(bursts, UNSTEADY_Z) > 1 / 3:
            slot_profile = attendance.presence(slots), len(slots)
    if slot_profile is not None and slot_profile[1] > 1:
        fit = fit_bernoulli(*slot_profile, method, earlier)
    else:
        fit = rates or fit_poisson(profile, 1.0, method, earlier, sample_rate)
    return Forecast(fit, sample_rate, attendance, churn, unsteady)


def _fade_in(z: float, between: tuple[float, float]) -> float:
    return float(np.interp(z, between, (0, 1)))
