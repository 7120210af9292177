"""From counts to a `Fit`: checks, units, and the choice of method."""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from estimators.fit import Fit, Warm
from estimators.limits import Limits
from estimators.methods import baselines, levels, lp, mcmc, smooth
from estimators.methods.interface import Method, Solution
from estimators.multiset import merged
from estimators.profile import Profile

_SOLVERS: dict[str, Method] = {
    "smooth": smooth.solve,
    "levels": levels.solve,
    "mcmc": mcmc.solve,
    "lp": lp.solve,
    "empirical": baselines.empirical,
    "laplace": baselines.laplace,
}
METHODS = tuple(_SOLVERS)

Bounds = tuple[float | None, float | None]


def fit_poisson(
    counts: ArrayLike | Profile,
    duration: float = 1.0,
    method: str = "smooth",
    warm: Warm = None,
    sample_rate: float = 1.0,
    *,
    users: float | Bounds | None = None,
    rates: Bounds | None = None,
) -> Fit:
    """Estimate the rates of all users, from the event counts of those who acted in `duration`.

    `warm` is an earlier fit, which saves time if the profile has changed little, or a list of fits
    to try in turn. `sample_rate` is the chance that an event was kept. `users` is the number of
    users, if known, or its (least, most); `rates` bounds each user's rate. A bound may be None. The
    model is that of Acharya, Das, Jafarpour, Orlitsky and Pan, "Estimating Multiple Concurrent
    Processes".

    >>> fit_poisson([8, 6, 3], duration=2, method="empirical").rates.tolist()
    [4.0, 3.0, 1.5]
    """
    if not 0 < duration < math.inf:
        raise ValueError(f"duration must be positive and finite, not {duration}")
    if not 0 < sample_rate <= 1:
        raise ValueError(f"sample_rate must be above 0 and at most 1, not {sample_rate}")
    return _fit(Profile.of(counts), duration, None, sample_rate, method, warm, users, rates)


def fit_bernoulli(
    counts: ArrayLike | Profile,
    slots: int,
    method: str = "smooth",
    warm: Warm = None,
    *,
    users: float | Bounds | None = None,
    rates: Bounds | None = None,
) -> Fit:
    """Estimate each user's chance of acting in a slot, from the slots in which each was present.

    The other arguments are those of `fit_poisson`.

    >>> fit = fit_bernoulli([3, 2, 1], slots=3, method="laplace", users=5)
    >>> fit.rates.round(2).tolist(), fit.multiplicities.tolist()
    ([0.8, 0.6, 0.4, 0.2], [1.0, 1.0, 1.0, 2.0])
    """
    if not (1 <= slots < math.inf and slots == int(slots)):
        raise ValueError(f"slots must be a whole number, 1 or more, not {slots}")
    profile = Profile.of(counts)
    if profile.users and profile.counts[-1] > slots:
        raise ValueError(f"a count of {profile.counts[-1]} exceeds the {slots} slots")
    return _fit(profile, slots, int(slots), 1.0, method, warm, users, rates)


def fit_distribution(
    counts: ArrayLike | Profile,
    method: str = "smooth",
    warm: Warm = None,
    *,
    users: float | Bounds | None = None,
    rates: Bounds | None = None,
) -> Fit:
    """Estimate a distribution's probabilities, which sum to 1, from its symbols' counts.

    This is the Poisson fit with draws as the unit of time: `users` is the size of the support,
    `rates` bounds the probabilities, and `new_users(m)` gives the new symbols in m more draws.

    >>> fit_distribution([3, 1], method="empirical").rates.tolist()
    [0.75, 0.25]
    """
    profile = Profile.of(counts)
    (fewest, most), (lowest, highest) = _class(users, rates)
    fewest = max(fewest, math.ceil(1 / highest - 1e-9))
    most = min(most, math.floor(1 / lowest + 1e-9)) if lowest else most
    if (lowest or highest < math.inf) and max(fewest, profile.users) > most:
        raise ValueError(f"no distribution on so many symbols sums to 1 with rates in {rates}")
    fit = _fit(profile, max(1, profile.events), None, 1.0, method, warm, (fewest, most), rates)
    if not profile.users:
        return fit
    scale = _normaliser(fit, lowest, highest)
    probabilities = np.clip(fit.rates * scale, lowest, highest)
    return replace(fit, rates=probabilities, duration=fit.duration / scale)


def _normaliser(fit: Fit, lowest: float, highest: float) -> float:
    """Return the factor at which the rates, kept within their bounds, sum to 1."""

    def total(factor: float) -> float:
        return float(np.clip(factor * fit.rates, lowest, highest) @ fit.multiplicities)

    # The sum is linear between the factors at which a rate meets a bound.
    highest = min(highest, 1.0)
    factors = np.unique(np.append(lowest / fit.rates, highest / fit.rates))
    if total(factors[-1]) < 1 - 1e-6:
        raise ValueError(f"{fit.method} adds no unseen symbols, so rates cannot end at {highest}")
    above = bisect_left(factors.tolist(), 1.0, key=total)
    around = factors[max(above - 1, 0) : above + 1]
    return float(np.interp(1, [total(factor) for factor in around], around))


def _fit(
    profile: Profile,
    duration: float,
    slots: int | None,
    sample_rate: float,
    method: str,
    warm: Warm,
    users: float | Bounds | None,
    rates: Bounds | None,
) -> Fit:
    if method not in _SOLVERS:
        raise ValueError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    earlier = warm if isinstance(warm, list | tuple) else () if warm is None else (warm,)
    if not all(isinstance(each, Fit) for each in earlier):
        raise ValueError(f"warm must be a Fit or a list of them, not a {type(warm).__name__}")
    exposure = duration * sample_rate
    limits = _limits(profile, exposure, slots, users, rates)
    starts = (each.solution.warm for each in earlier if each.method == method)
    if profile.users:
        solution = _SOLVERS[method](profile, slots, limits, starts)
    else:
        solution = Solution(np.zeros(0), np.zeros(0))
    means, sizes = merged(solution.means, solution.multiplicities)
    fitted = means / exposure, sizes
    return Fit(*fitted, method, float(duration), slots, sample_rate, profile, limits, solution)


def _limits(
    profile: Profile,
    exposure: float,
    slots: int | None,
    users: float | Bounds | None,
    rates: Bounds | None,
) -> Limits:
    (fewest, most), (lowest, highest) = _class(users, rates)
    if most < profile.users:
        raise ValueError(f"users allows at most {most:g}, but {profile.users} were seen")
    if slots is not None and lowest > 1:
        raise ValueError(f"rates are probabilities per slot, so they cannot start at {lowest}")
    return Limits(max(fewest, profile.users), most, lowest * exposure, highest * exposure)


def _class(
    users: float | Bounds | None, rates: Bounds | None
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the least and most users, and the lowest and highest rate."""
    if users is None and rates is None:
        return (0.0, math.inf), (0.0, math.inf)
    sizes = _range(users if np.iterable(users) else (users, users), "users")
    lowest, highest = _range((None, None) if rates is None else rates, "rates")
    if highest == 0:
        raise ValueError("rates must allow a rate above zero")
    return sizes, (lowest, highest)


def _range(bounds: Any, name: str) -> tuple[float, float]:
    if np.shape(bounds) != (2,):
        raise ValueError(f"{name} must be a pair (least, most), not {bounds}")
    low, high = bounds
    low, high = low or 0.0, math.inf if high is None else high
    if not (0 <= low <= high and low < math.inf):
        raise ValueError(f"{name} must be bounds with 0 <= least <= most, not {bounds}")
    return float(low), float(high)
