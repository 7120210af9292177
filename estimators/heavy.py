"""Who is heavy rather than lucky. Rates and durations are in the unit of the Poisson fit."""

import math
from bisect import bisect_left

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from estimators.attendance import Attendance
from estimators.fit import FEWEST_USERS, Fit
from estimators.profile import Floats, Ints, Profile

Bools = NDArray[np.bool_]

# The automatic threshold. Each trades catching a smaller outlier for naming an ordinary user.
OUTLIER_SHARE = 0.05  # of users, at the top, who may be outliers without raising it
FEWEST_OUTLIERS = 3  # in a small crowd, this many may be
ORDINARY_ABOVE = 0.005  # users whom a lognormal crowd is expected to have above it
LEAST_MULTIPLE = 5.0  # of the busiest ordinary rate; it decides where users are alike
FEWEST_EVENTS = 12.0  # in a window; fewer cannot show whether a user keeps going

SLOTS = 6
FEWEST_SLOTS = 3  # fewer cannot tell steady use from a burst
STEADY_DISPERSION = 1.5  # up to this, a crowd's counts are taken to be Poisson
BURST_Z = 3.5  # about one steady user in a hundred has a busiest stretch this far above their mean
_VISITS = np.geomspace(1, 100, 4096)  # in events; presence cannot tell longer ones apart


def outlier_rate(fit: Fit) -> float | None:
    """A rate that no ordinary member of this crowd is likely to have. None for a tiny crowd.

    Outliers must not raise it. So the busiest users are set aside at first, and let back in for
    as long as they turn out to be below the rate that the others imply.
    """
    users = fit.profile.users
    if users < FEWEST_USERS:
        return None
    least = FEWEST_EVENTS / (fit.duration * fit.sample_rate)
    aside = math.ceil(OUTLIER_SHARE * users)
    while True:
        rate = max(least, _end_of_tail(fit, aside))
        above = round(fit.multiplicities[fit.rates > rate].sum())
        if above >= aside:
            return rate
        aside = above


def _end_of_tail(fit: Fit, aside: int) -> float:
    """Where a lognormal through two quantiles of the users has `ORDINARY_ABOVE` of them left."""
    users = fit.profile.users - aside
    anchor = -float(scipy.special.ndtri(max(OUTLIER_SHARE, FEWEST_OUTLIERS / users)))
    levels = scipy.special.ndtr([anchor - 1, anchor]) * users / fit.profile.users
    lower, upper = fit.rate_quantiles(levels).tolist()
    reach = -float(scipy.special.ndtri(ORDINARY_ABOVE / users)) - anchor
    return float(upper * max(LEAST_MULTIPLE, math.pow(upper / lower, reach)))


def dispersion(profile: Profile, attendance: Attendance) -> float:
    """The variance of a user's count over its mean: 1 for Poisson users, more for sessions.

    Users who act in visits are present in fewer parts than their counts imply. The mean visit s
    is the one that explains the presence seen, and geometric visits have a dispersion of 2s - 1.
    """
    present = attendance.present()
    if np.count_nonzero(present) < FEWEST_SLOTS:
        return 1.0
    missed = 1 - present / present.sum()

    def surplus(visit: float) -> float:
        # A user's first event opens a visit, and each later one does with a chance of 1 / s.
        absent = missed * (1 - (1 - missed) / visit) ** (profile.counts[:, None] - 1)
        return float(profile.prevalences @ (1 - absent).sum(axis=1) - present.sum())

    if surplus(1) <= 0.01 * present.sum():
        return 1.0
    at = bisect_left(_VISITS, 0.0, hi=len(_VISITS) - 1, key=lambda visit: -surplus(visit))
    return 2 * float(_VISITS[at]) - 1


def heavy_probability(fit: Fit, counts: ArrayLike, rate: float, dispersion: float = 1) -> Floats:
    """For a user with each count, the probability that their true rate exceeds `rate`.

    The fitted crowd is the prior. Where events come in visits, a count holds less evidence, so
    its log-likelihood is divided by the dispersion (Wedderburn's quasi-likelihood).
    """
    if dispersion <= STEADY_DISPERSION:
        return fit.heavy_probability(counts, rate)
    kept = (fit.rates > 0) & (fit.multiplicities > 0)
    means = fit.rates[kept] * fit.duration * fit.sample_rate
    evidence = (np.asarray(counts)[:, None] * np.log(means) - means) / dispersion
    posterior = scipy.special.softmax(evidence + np.log(fit.multiplicities[kept]), axis=1)
    return np.asarray(posterior @ (fit.rates[kept] > rate), dtype=np.float64).clip(0, 1)


def sustained(patterns: Ints, attendance: Attendance) -> Bools | None:
    """For each pattern of presence, whether it covers two thirds of the window's sixths.

    A sixth in which nobody acted does not count. None if too few are left to tell.
    """
    parts = np.arange(attendance.parts)
    slot = parts * min(attendance.parts, SLOTS) // attendance.parts
    masks = np.bincount(slot, (attendance.events > 0) << parts).astype(np.int64)
    masks = masks[masks > 0]
    if len(masks) < FEWEST_SLOTS:
        return None
    return np.asarray(3 * np.count_nonzero(patterns[:, None] & masks, axis=1) >= 2 * len(masks))


def without_burst(by_part: Ints, attendance: Attendance, dispersion: float = 1) -> Ints:
    """For each user's events by part, their count, less a burst on top of their usual activity.

    A burst fits in two neighbouring parts. Where the busiest two hold more than chance explains,
    the count is what the other parts imply for the whole window.
    """
    counts, present = by_part.sum(axis=1), attendance.present()
    shares = (present[1:] + present[:-1]) / present.sum()
    if np.count_nonzero(present) < SLOTS or shares.max() > 1 / 2:
        return np.asarray(counts)
    pairs, expected = by_part[:, 1:] + by_part[:, :-1], counts[:, None] * shares
    surprise = (pairs - expected) / np.sqrt(dispersion * expected * (1 - shares) + 1)
    users, peak = np.arange(len(counts)), np.asarray(surprise.argmax(axis=1))
    rest = np.rint((counts - pairs[users, peak]) / (1 - shares[peak])).astype(np.int64)
    return np.asarray(np.where(surprise[users, peak] > BURST_Z, rest, counts))


def stopped(patterns: Ints, attendance: Attendance) -> Bools:
    """For each pattern of presence, whether it lacks the latest parts in which anyone acted.

    The last part of a sliding window may also hold its oldest events. So presence there counts
    only for a user who was absent from the first, or a user who left would seem to come back.
    """
    live = np.flatnonzero(attendance.events)
    if len(live) < FEWEST_SLOTS:
        return np.zeros(len(patterns), np.bool_)
    first, next_to_last, last = ((patterns >> part & 1) > 0 for part in live[[0, -2, -1]])
    return np.asarray(~(next_to_last | (last & ~first)))


def discoveries(probabilities: Floats, false_discovery_rate: float) -> Bools:
    """The longest list, likeliest first, whose expected share of mistakes is within the rate.

    Nobody is listed who is more likely a mistake than not, whatever room the others leave.

    >>> discoveries(np.array([0.9, 1.0, 0.6, 0.99]), 0.05).tolist()
    [True, True, False, True]
    """
    order = np.argsort(-probabilities, kind="stable")
    mistakes = np.cumsum(1 - probabilities[order]) / np.arange(1, len(order) + 1)
    listed = np.zeros(len(order), np.bool_)
    listed[order] = (mistakes <= false_discovery_rate) & (probabilities[order] > 0.5)
    return listed
