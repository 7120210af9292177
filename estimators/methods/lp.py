"""Valiant and Valiant's linear program, applied to users by Acharya et al.'s reductions.

The program finds the simplest histogram of rates whose expected profile is close to the one seen.
It estimates a distribution; Definition 10 scales that by the events seen, which here is the
constraint that the means add up to them. Definition 12 first makes Bernoulli counts Poisson.
That throws away half of the data, and is biased with fewer than about six slots.

There is no warm start, since SciPy's solver takes no starting basis.
"""

import math
from dataclasses import replace

import numpy as np

from estimators.limits import Limits
from estimators.methods.interface import Solution, Starts
from estimators.methods.large_counts import fit_below_large_counts
from estimators.mixture.grid import QUIETEST, count_probabilities
from estimators.profile import Floats, Profile

GRID_RATIO = 1.05  # between neighbouring means; a coarser grid blurs users who are alike
SLACK = 0.5  # the misfit, in standard deviations, that may be spent on having fewer users
# The total of the means is a costly target, not a constraint, as a class may put it out of reach.
MASS_COST = 100.0


def solve(profile: Profile, slots: int | None, limits: Limits, warm: Starts) -> Solution:
    """Solve from scratch: SciPy's solver takes no starting basis."""

    def reduce(rest: Profile, left: Limits) -> Solution:
        if slots == 1 and left.min_users <= rest.users:
            # One slot cannot be thinned, and says nothing of the unseen.
            return Solution(np.ones(1), rest.prevalences.astype(np.float64))
        sample = rest if slots is None else poissonise(rest, slots)
        sample = sample if sample.users else rest
        # Definition 12 prints the thinned profile's events as the scale, which halves every rate.
        # Its proof uses those of the whole profile.
        scale = rest.events / sample.events
        thinned = replace(left, min_mean=left.min_mean / scale, max_mean=left.max_mean / scale)
        means, users = _histogram(sample, thinned)
        return Solution(means * scale, users)

    return fit_below_large_counts(reduce, profile, slots, limits)


def poissonise(profile: Profile, slots: int, seed: int = 0) -> Profile:
    """Definition 12: count each user's first Poisson(slots / 2) slots only.

    The paper gives up if any user draws more slots than there are. Here that user keeps them all.
    """
    from scipy.stats import hypergeom, poisson

    # At most 200 equally spaced lengths stand for the Poisson law; with few slots, all do.
    reach = 4 * math.sqrt(slots) + 4
    ends = max(0, slots / 2 - reach), min(slots, slots / 2 + reach)
    lengths = np.unique(np.rint(np.linspace(*ends, 200)).astype(np.int64))
    weights = np.diff(poisson.cdf(lengths[:-1], slots / 2), prepend=0, append=1)

    top = int(profile.counts[-1])
    kept = np.arange(top + 1)
    chances = np.exp(hypergeom.logpmf(kept[:, None], slots, top, lengths)) @ weights
    prevalences = dict(zip(profile.counts.tolist(), profile.prevalences.tolist(), strict=True))
    rng, thinned = np.random.default_rng(seed), np.zeros(top + 1, np.int64)
    for count in range(top, 0, -1):
        thinned[: count + 1] += rng.multinomial(prevalences.get(count, 0), chances / chances.sum())
        # The law for one active slot fewer: drop one at random, among the kept or not.
        chances = (
            chances[:-1] * (count - kept[:count]) + chances[1:] * kept[1 : count + 1]
        ) / count
    return Profile(kept, thinned)


def _histogram(profile: Profile, limits: Limits) -> tuple[Floats, Floats]:
    """Means and multiplicities. A count with few users near it stands for itself."""
    counts, prevalences = profile.counts, profile.prevalences
    radius = np.ceil(np.sqrt(counts))
    neighbours = (np.abs(counts[:, None] - counts) <= radius[:, None]) @ prevalences
    crowded = neighbours >= np.sqrt(counts)
    own = prevalences[~crowded].sum()
    fewest, most = limits.min_users - own, limits.max_users - own
    if crowded.any():
        rest = Profile(counts[crowded], prevalences[crowded])
        lowest = counts[0] if counts[0] > 1 else max(1 / max(10, profile.events), QUIETEST)
        if fewest > rest.users:
            lowest = min(lowest, 0.01 * rest.events / fewest)
        bottom, top = np.clip([lowest, rest.counts[-1]], limits.min_mean, limits.max_mean)
        steps = math.ceil(math.log(top / bottom, GRID_RATIO))
        means = np.minimum(bottom * GRID_RATIO ** np.arange(steps + 1), limits.max_mean)
        users = _program(rest, means, fewest, most)
    else:
        means, users = np.array([limits.min_mean]), np.array([max(fewest, 0.0)])
    used = users > 0
    return np.append(means[used], counts[~crowded]), np.append(users[used], prevalences[~crowded])


def _program(profile: Profile, means: Floats, fewest: float, most: float) -> Floats:
    """Solve for the users at each mean: the fewest whose misfit is within SLACK of the least.

    The unknowns are each mean's share of the events, then the excess and the shortfall of each
    prevalence and of the total.
    """
    from scipy.optimize import linprog

    top, events = int(profile.counts[-1]), float(profile.events)
    seen = np.zeros(top + math.ceil(math.sqrt(top)))
    seen[profile.counts - 1] = profile.prevalences
    expected = count_probabilities(np.arange(1, len(seen) + 1), means, None) / means
    slack = np.eye(len(seen) + 1)
    equations = np.hstack([np.vstack([expected, np.ones_like(means)]), -slack, slack])
    targets = np.append(seen, events) / events
    costs = np.append(1 / np.sqrt(seen + 1), MASS_COST)
    misfit = np.concatenate([np.zeros_like(means), costs, costs])
    size = np.append(1 / means, np.zeros(2 * len(slack)))
    rows, bounds = [-size], [-fewest / events]
    if most < math.inf:
        rows, bounds = [*rows, size], [*bounds, most / events]

    def minimise(objective: Floats) -> tuple[Floats, float] | None:
        result = linprog(objective, np.array(rows), np.array(bounds), equations, targets)
        return None if result.x is None or result.fun is None else (result.x, result.fun)

    closest = minimise(misfit)
    if closest is None:
        raise ValueError("the linear program found no solution; use another method")
    rows, bounds = [*rows, misfit], [*bounds, closest[1] + SLACK / events]
    shares, _ = minimise(size) or closest
    users = np.maximum(shares[: len(means)], 0) * events / means
    # The solver's tolerance, divided by a tiny mean, can be many users. The quietest make it up.
    users[0] += max(fewest - users.sum(), 0)
    return np.diff(np.minimum(np.cumsum(users[::-1]), most), prepend=0)[::-1]
