"""The forecast of new users and of the audience.

On steady Poisson users it is the Poisson fit's, with that fit's interval. Each departure that the
window shows changes one thing:

- sessions: fit presence in a few slots instead of counts, so that a visit counts once;
- churn: lean towards Heaps' law, since users who have not arrived yet are in no fit;
- any of these, or swings in volume: forecast the volume too, and widen the interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from estimators.attendance import Attendance
from estimators.compiled import loop
from estimators.dispatch import fit_bernoulli, fit_poisson
from estimators.estimate import Estimate
from estimators.fit import Fit, Warm, not_negative
from estimators.mixture.uncertainty import NOISE
from estimators.outlook import departures
from estimators.outlook.volume import Volume
from estimators.profile import Floats, Profile

SLOTS = 3  # more slots tell more about steady users, and split more visits in two
REAL_ERROR = 0.12  # relative error on real logs that neither the fit nor the volume accounts for
CHURN_Z, UNSTEADY_Z = (1.0, 3.0), (2.5, 4.0)  # z-scores between which a departure fades in


@dataclass(frozen=True, eq=False)
class Forecast:
    """The users to come, over any horizon. An estimate is None if too little is known.

    `churn` and `unsteady` say how far the window departs from steady users, from 0 to 1.
    """

    fit: Fit
    sample_rate: float = 1.0
    attendance: Attendance | None = None
    churn: float = 0.0
    unsteady: float = 0.0

    def new_users(self, windows: float) -> Estimate | None:
        """Estimate the users who did not act in the window and will in the next `windows`."""
        return self.at_horizons(new_users=[windows])[0]

    def audience(self, windows: float) -> Estimate | None:
        """Estimate the users who acted in the window or will in the next `windows`."""
        return self.at_horizons(audience=[windows])[0]

    def at_horizons(
        self, new_users: Sequence[float] = (), audience: Sequence[float] = ()
    ) -> list[Estimate | None]:
        """Estimate `new_users` and then `audience` at several horizons, in one pass."""
        horizons = [min(not_negative(each, "windows"), 1e6) for each in (*new_users, *audience)]
        if not self.fit.reliable or not horizons:
            return [None] * len(horizons)
        starts = [1.0] * len(new_users) + [self.sample_rate] * len(audience)
        seen = [0] * len(new_users) + [self.fit.profile.users] * len(audience)
        volume = self._volume if self.unsteady else None
        volumes = volume.ahead(horizons) if volume else [(0.0, 0.0)] * len(horizons)
        spans = [
            (
                start / self.sample_rate,
                (1 + ahead * math.exp(self.unsteady * trend)) / self.sample_rate,
            )
            for start, ahead, (trend, _) in zip(starts, horizons, volumes, strict=True)
        ]
        values, outcomes = self.fit.arrivals(np.array(spans) * self.fit.sample_rate)
        estimates: list[Estimate | None] = []
        for h, value in enumerate(values.tolist()):
            drawn = outcomes[h]
            if self.unsteady or self.churn:
                factor, doubt = self._towards_heaps_law(value, *spans[h])
                spread = self.unsteady * math.hypot(volumes[h][1], REAL_ERROR)
                value = value * factor + (factor - 1)
                _stretch(drawn, factor, math.hypot(spread, doubt), NOISE[2])
            estimates.append(Estimate.of_users(value, drawn, seen[h]))
        return estimates

    @cached_property
    def _volume(self) -> Volume | None:
        return Volume.of(self.attendance) if self.attendance else None

    @cached_property
    def _heaps_exponent(self) -> float:
        return self.attendance.heaps_exponent() if self.attendance else 0.0

    def _towards_heaps_law(self, value: float, start: float, stop: float) -> tuple[float, float]:
        """Return the factor on `value + 1` that blends it with the law, and its relative error."""
        if self.attendance is None or not self.churn:
            return 1.0, 0.0
        exponent = self._heaps_exponent
        heaps = self.fit.profile.users * (stop**exponent - start**exponent)
        gap = math.log((heaps + 1) / (value + 1))
        # The law never lets a crowd run out, so it counts for less as growth levels off.
        return math.exp(self.churn * exponent * gap), self.churn * gap / 4


@loop
def _stretch(outcomes: Floats, factor: float, spread: float, noise: Floats) -> None:
    """Apply Heaps' factor to each outcome, and lognormal noise whose draws are opposite pairs."""
    for i in range(0, len(outcomes), 2):
        error = math.exp(spread * noise[i])
        outcomes[i] = ((outcomes[i] + 1) * factor - 1) * error
        outcomes[i + 1] = ((outcomes[i + 1] + 1) * factor - 1) / error


def forecast(
    profile: ArrayLike | Profile,
    attendance: Attendance | None = None,
    *,
    rates: Fit | None = None,
    slot_profile: tuple[Profile, int] | None = None,
    method: str = "smooth",
    sample_rate: float = 1.0,
    warm: Forecast | Warm = None,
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
        if slot_profile is None and _fade_in(bursts, UNSTEADY_Z) > 1 / 3:
            slots = attendance.even_slots(SLOTS)
            slot_profile = attendance.presence(slots), len(slots)
    if slot_profile is not None and slot_profile[1] > 1:
        fit = fit_bernoulli(*slot_profile, method, earlier)
    else:
        fit = rates or fit_poisson(profile, 1.0, method, earlier, sample_rate)
    return Forecast(fit, sample_rate, attendance, churn, unsteady)


def _fade_in(z: float, between: tuple[float, float]) -> float:
    low, high = between
    return min(max((z - low) / (high - low), 0.0), 1.0)
