"""A fitted crowd, and the questions that it answers."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from estimators import multiset
from estimators.estimate import Estimate
from estimators.limits import Limits
from estimators.methods import smooth
from estimators.methods.interface import Solution
from estimators.mixture.grid import count_probabilities, to_intensities
from estimators.mixture.posterior import Posterior
from estimators.profile import Floats, Ints, Profile, whole_numbers

FEWEST_USERS = 10  # below this, the prior says more about the unseen than the data does
FEWEST_REPEATS = 3  # users who came back, which is how a fit learns of those who did not come
MANY_USERS = 100  # if none of so many came back, that in itself says enough
_NONE = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Fit:
    """`multiplicities[j]` users, the unseen included, have the rate `rates[j]`. Rates descend.

    Rates and durations are in the fit's own unit: that of `duration` for Poisson users, and slots
    for Bernoulli users. With a `sample_rate`, every figure is the whole stream's, while counts
    passed in are still the sample's.

    Only `smooth` and `levels` know their own uncertainty. Other methods take their intervals and
    their answers about single users from a `smooth` fit of the same profile.
    """

    rates: Floats
    multiplicities: Floats
    method: str
    duration: float
    slots: int | None
    sample_rate: float
    profile: Profile = field(repr=False)
    limits: Limits = field(repr=False)
    solution: Solution = field(repr=False)

    @property
    def size(self) -> float:
        """The number of users, with the unseen. Data cannot bound it well, so prefer a forecast."""
        return float(self.multiplicities.sum())

    @property
    def reliable(self) -> bool:
        """Whether there is enough data to say anything about users who were not seen."""
        profile = self.profile
        once = profile.prevalences.item(0) if profile.users and profile.counts[0] == 1 else 0
        repeats = profile.users - once
        enough = FEWEST_USERS if repeats >= FEWEST_REPEATS else MANY_USERS
        return self.profile.users >= enough and self.slots != 1

    def users_above(self, rate: float) -> float:
        """Return the expected number of users whose true rate exceeds `rate`."""
        mean = self._mean(rate)
        if self.solution.posterior:
            return self.solution.posterior.users_above(mean)[0]
        return float(self.multiplicities[self.rates > rate].sum())

    def estimate_users_above(self, rate: float) -> Estimate | None:
        """Return `users_above` with its interval.

        Without a reliable fit it is known only if the rate is too high for a user to go unseen.
        """
        mean = self._mean(rate)
        if not self.profile.users or not (self.reliable or mean >= 5):
            return None
        value, outcomes = self._posterior.users_above(mean)
        return Estimate.of_users(
            value if self.solution.posterior else self.users_above(rate), outcomes
        )

    def new_users(self, duration: float) -> float:
        """Return how many users who were not seen are expected to act within `duration`."""
        return self._new_users(duration)[0]

    def estimate_new_users(self, duration: float) -> Estimate | None:
        """Return `new_users` with its interval. It assumes steady users; `forecast` does not."""
        not_negative(duration, "duration")
        return Estimate.of_users(*self._new_users(duration)) if self.reliable else None

    def arrivals(self, spans: ArrayLike) -> tuple[Floats, Floats]:
        """Count the users whose first event falls in each span, a pair (start, stop).

        Time is in windows from the window's start. A sampled window counts as the first
        `sample_rate` of a whole one, and no span starts before that ends. Returns each span's
        expected number of users, and a row of equally likely outcomes for each.
        """
        bounds = np.minimum(np.asarray(spans, dtype=np.float64) / self.sample_rate, 1e30)
        values, outcomes = self._posterior.arrivals(bounds - 1)
        if not self.solution.posterior:
            unseen = np.exp(-bounds[:, :, None] * self._intensities * self.sample_rate)
            values = (unseen[:, 0] - unseen[:, 1]) @ self.multiplicities
        return values, outcomes

    def active_users(self, slot_duration: float) -> float:
        """Return the expected number of users who act at least once within `slot_duration`."""
        share = not_negative(slot_duration, "slot_duration") / self.duration
        return float(abs(self.multiplicities.dot(np.expm1(self._intensities * -min(share, 1e30)))))

    def rate_quantiles(self, qs: ArrayLike) -> Floats:
        """Return quantiles of the true rate among users who act in a window, or NaN if none do.

        Each user counts by their chance of acting, so the near-silent users cannot move it.
        """
        levels = np.asarray(qs, dtype=np.float64)
        flat = levels.flatten()
        if not all(0 <= level <= 1 for level in flat.tolist()):
            raise ValueError(f"quantiles must be between 0 and 1, not {levels}")
        if not len(self.rates):
            return np.full(levels.shape, math.nan)
        multiset.to_quantiles(self.rates, self._active, flat)
        return flat.reshape(levels.shape)

    def top_share(self, fraction: float) -> float:
        """Return the share of all traffic that is due to the busiest `fraction` of the users."""
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be between 0 and 1, not {fraction}")
        if not len(self.rates):
            return math.nan
        missed = self.arrivals([(self.sample_rate, 1)])[0].item() if self.sample_rate < 1 else 0.0
        busiest = fraction * (self.profile.users + missed)
        return multiset.top_share(self.rates, self.multiplicities, busiest)

    def expected_profile(self, counts: ArrayLike) -> Floats:
        """Return how many users the fit expects with each count. Count 0 gives the unseen."""
        means = self.rates * self.duration * self.sample_rate
        return count_probabilities(self._counts(counts), means, self.slots) @ self.multiplicities

    def heavy_probability(self, counts: ArrayLike, rate: float) -> Floats:
        """For a user with each count, return the chance that their true rate exceeds `rate`."""
        chances = self._posterior.chance_above(self._counts(counts), self._mean(rate))
        return chances.reshape(np.asarray(counts).shape)

    def posterior_rate(self, counts: ArrayLike) -> Floats:
        """For a user with each count, return their expected true rate, given the crowd."""
        means = self._posterior.mean_given(self._counts(counts))
        return means.reshape(np.shape(counts)) / (self.duration * self.sample_rate)

    def compact(self) -> "Fit":
        """Return a copy that keeps the multiset and the warm start, in a fraction of the memory.

        Like a fit by another method, it takes its intervals from a fresh `smooth` fit.
        """
        units = self.method, self.duration, self.slots, self.sample_rate
        start = Solution(_NONE, _NONE, self.solution.warm)
        return Fit(self.rates, self.multiplicities, *units, self.profile, self.limits, start)

    def _new_users(self, duration: float) -> tuple[float, Floats]:
        stop = 1 + not_negative(duration, "duration") / self.duration
        values, outcomes = self.arrivals([(1, stop)])
        return values.item(), outcomes[0]

    @cached_property
    def _active(self) -> Floats:
        """The users at each rate who are expected to act in a window."""
        return self.multiplicities * -np.expm1(-self._intensities)

    @property
    def _posterior(self) -> Posterior:
        return self.solution.posterior or self._smooth_posterior

    @cached_property
    def _smooth_posterior(self) -> Posterior:
        posterior = smooth.solve(self.profile, self.slots, self.limits, ()).posterior
        assert posterior is not None
        return posterior

    @property
    def _intensities(self) -> Floats:
        return to_intensities(self.rates * self.duration, self.slots)

    def _mean(self, rate: float) -> float:
        return not_negative(rate, "rate") * self.duration * self.sample_rate

    def _counts(self, counts: ArrayLike) -> Ints:
        checked = whole_numbers(np.asanyarray(counts).ravel(), "counts")
        if self.slots is not None and (checked > self.slots).any():
            raise ValueError(f"a count of {checked.max()} exceeds the {self.slots} slots")
        return checked


Warm: TypeAlias = Fit | list[Fit] | tuple[Fit, ...] | None  # the earlier fits to start from


def not_negative(value: float, name: str) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be zero or more, not {value}")
    return float(value)
