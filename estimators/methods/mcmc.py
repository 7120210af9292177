"""PML by EM-MCMC, the method of Acharya et al., "Estimating Multiple Concurrent Processes".

Which user produced which count is the missing data. The E-step samples it, and the M-step sets each
mean to the average count assigned to it. The paper takes the number of users as given. Here each
round also moves a level's unseen users to the number that its mean predicts.

Users are tied in levels of equal mean, and the rounds and moves are fixed in number, so the time is
bounded whatever the profile. The same input always gives the same answer. EM is a local
search, so it can stop short of the highest probability, and warm and cold answers agree only to
within the chain's noise.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from estimators.limits import Limits
from estimators.methods.interface import Solution, Starts
from estimators.methods.large_counts import fit_below_large_counts
from estimators.methods.mcmc_chain import expected_table
from estimators.methods.mcmc_small import exact_em, is_small
from estimators.mixture.grid import QUIETEST, count_probabilities
from estimators.profile import Floats, Ints, Profile

COLD_ROUNDS, WARM_ROUNDS = 200, 20  # more rounds than these add time and no accuracy
OLDEST = 1000  # rounds, after which to start afresh: the number of unseen users slowly wanders
MOVES = 12_000  # in one E-step; with fewer, its noise blurs the levels
CROWD_LEVELS = 8  # no level starts with more than this share of the users seen


@dataclass(frozen=True, eq=False)
class Levels:
    """Means and their users, how badly they fitted their profile, and the rounds behind them."""

    means: Floats
    users: Floats
    misfit: float = 0.0
    rounds: int = 0


def solve(profile: Profile, slots: int | None, limits: Limits, warm: Starts) -> Solution:
    """Continue from the first of `warm` if it still explains the profile, or else start afresh."""
    first = next(iter(warm), None)

    def em(rest: Profile, left: Limits) -> Solution:
        exact = exact_em(rest, slots, left) if is_small(rest) else None
        return exact or sampled_em(rest, slots, left, first)

    return fit_below_large_counts(em, profile, slots, limits)


def sampled_em(profile: Profile, slots: int | None, limits: Limits, warm: object) -> Solution:
    """EM with the chain as its E-step. `limits.min_mean` must be above 0."""
    if isinstance(warm, Levels) and warm.rounds < OLDEST and _still_fits(warm, profile, slots):
        start, rounds = warm, WARM_ROUNDS
    else:
        start, rounds = _first_guess(profile, slots), COLD_ROUNDS
    bounds = limits.min_mean, limits.max_mean
    counts = np.append(0, profile.counts)
    means, table = _assign(np.clip(start.means, *bounds), start.users, profile, slots)
    unseen = table[:, 0].astype(np.float64)
    history = []
    for seed in range(rounds):
        table[:, 0] = _within_class(unseen, profile, limits)
        average = expected_table(table, counts, means, slots, MOVES, seed)
        users, events = average.sum(axis=1), average @ counts
        absent = count_probabilities(counts[:1], means, slots)[0]
        change = users * absent - average[:, 0]
        change = np.minimum(change, np.maximum(events / QUIETEST - users, 0))
        unseen = np.maximum(table[:, 0] + change, 0)
        users = table[:, 1:].sum(axis=1, dtype=np.float64) + _within_class(unseen, profile, limits)
        means = np.clip(events / np.maximum(users, 1), *bounds)
        history.append((events, users))
    # The last rounds differ mostly by the chain's noise, which their average removes.
    events, users = np.mean(history[-max(rounds // 4, 10) :], axis=0)
    means, users = np.clip(events[users > 0] / users[users > 0], *bounds), users[users > 0]
    misfit = _misfit(means, users, profile, slots)
    return Solution(means, users, Levels(means, users, misfit, start.rounds + rounds))


def _first_guess(profile: Profile, slots: int | None) -> Levels:
    """Chao's number of unseen users, and Robbins's means as far as the prevalences support them."""
    prevalence = np.zeros(profile.counts[-1] + 3)
    prevalence[profile.counts] = profile.prevalences
    counts = np.arange(len(prevalence) - 1)
    if slots != 1:
        chao = prevalence[1] * (prevalence[1] - 1) / (2 * prevalence[2] + 2)
        prevalence[0] = min(chao * (1 - 1 / (slots or math.inf)), prevalence[1] / QUIETEST)
    here, following = prevalence[:-1], prevalence[1:]
    robbins = (counts + 1) * following / np.maximum(here, 1)
    if slots is not None:
        robbins = slots * robbins / np.maximum(slots - counts + robbins, 1e-12)
    support = np.minimum(here, following)
    trust = np.where(counts == 0, 1, support / (support + 3 * counts + 1))
    means = trust * robbins + (1 - trust) * counts
    means[1] = max(means[0], trust[1] * robbins[1]) if here[0] > here[1] else means[1]

    # Counts within half a standard deviation share a level, and a crowded level is cut in several.
    group = np.floor(np.minimum(counts, 4 * np.sqrt(counts))).astype(np.int64)
    users, events = np.bincount(group, here), np.bincount(group, here * means)
    cuts = np.ceil(CROWD_LEVELS * np.minimum(users / profile.users, 0.5)).astype(np.int64)
    level = np.repeat(np.arange(len(users)), cuts)
    centre = events[level] / users[level]
    offsets = np.concatenate([np.arange(n) - (n - 1) / 2 for n in cuts]) / cuts[level]
    room = np.minimum(np.minimum(centre, 1), (slots or math.inf) - centre)
    return Levels(centre + 0.3 * offsets * room, users[level] / cuts[level])


def _assign(
    means: Floats, users: Floats, profile: Profile, slots: int | None
) -> tuple[Floats, Ints]:
    """Make a first table, drawing each count's users from their posterior over the levels."""
    expected = count_probabilities(np.append(0, profile.counts), means, slots) * users
    # A count that no level can give goes to the nearest.
    nearest = np.abs(profile.counts[:, None] - means).argmin(axis=1)
    expected[1 + np.arange(len(nearest)), nearest] += 1e-6
    posterior = expected[1:] / expected[1:].sum(axis=1, keepdims=True)
    seen = np.random.default_rng(0).multinomial(profile.prevalences, posterior)
    return means, np.ascontiguousarray(np.vstack([np.rint(expected[0]).astype(np.int64), seen]).T)


def _within_class(unseen: Floats, profile: Profile, limits: Limits) -> Ints:
    """Whole numbers of unseen users, scaled so that the class allows their total."""
    wanted = profile.users + round(unseen.sum())
    allowed = min(max(wanted, limits.min_users), limits.max_users) - profile.users
    shares = np.cumsum(unseen + 1e-9)
    return np.asarray(np.diff(np.rint(shares / shares[-1] * allowed), prepend=0), np.int64)


def _misfit(means: Floats, users: Floats, profile: Profile, slots: int | None) -> float:
    """Return the deviance of the prevalences from those that the levels predict."""
    chances = count_probabilities(np.append(0, profile.counts), means, slots)
    expected, seen = chances[1:] @ users + 1e-300, profile.prevalences
    return float(
        2
        * (scipy.special.xlogy(seen, seen / expected).sum() - seen.sum() + (1 - chances[0]) @ users)
    )


def _still_fits(warm: Levels, profile: Profile, slots: int | None) -> bool:
    """Check that the misfit has grown by no more than a new sample or a slight drift explains."""
    allowance = 3 * len(profile.counts) + 0.002 * profile.users
    return _misfit(warm.means, warm.users, profile, slots) <= warm.misfit + allowance
