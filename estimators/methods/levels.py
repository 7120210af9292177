"""PML over a few discrete rates. It is best when users really are alike."""

import math
from operator import itemgetter

import numpy as np

from estimators.compiled import kernel, loop
from estimators.limits import Limits
from estimators.methods.interface import Solution, Starts
from estimators.mixture import families, search
from estimators.mixture.candidate import CandidateModel, best_of
from estimators.mixture.family import Family
from estimators.mixture.search import Problem
from estimators.mixture.tables import Tables
from estimators.profile import Floats, Profile

MOST_LEVELS = 12


def missing_level(problem: Problem, candidate: CandidateModel) -> tuple[float, float]:
    """Return the log users and log intensity of the level that `candidate` most lacks.

    A score test finds a level of Poisson users. Bots on a timer all have one count, which that test
    takes for an outlier, so the most overfull bin is proposed too. The likelihood decides.
    """
    users, at = _missing_level(problem.grid.tables, problem.data.users, candidate.expected)
    return math.log(users), problem.grid.position.item(at)


@kernel
def _missing_level(tables: Tables, seen: Floats, expected: Floats) -> tuple[float, int]:
    """Return the missing level's users and its cell of the grid. The unseen do not count."""
    chances, bins = tables.rows[0], len(seen)
    surplus, precision = np.zeros(bins), np.zeros(bins)
    spike, fullest = 1, 0.0
    for b in range(1, bins):
        # One user is added to each variance, so that a lone outlier does not outrank a crowd.
        precision[b] = 1 / (max(expected[b], seen[b]) + 1)
        surplus[b] = (seen[b] - expected[b]) * precision[b]
        if seen[b] > expected[b] and _divergence(seen[b], expected[b]) > fullest:
            spike, fullest = b, _divergence(seen[b], expected[b])
    cell, users, best, spike_cell = 0, 0.5, -math.inf, 0
    for j in range(tables.fixed):
        excess, noise = 0.0, 1e-12
        for b in range(np.uint64(tables.reach[j, 0]), np.uint64(tables.reach[j, 1])):
            excess += chances[j, b] * surplus[b]
            noise += chances[j, b] ** 2 * precision[b]
        if excess / math.sqrt(noise) > best:
            cell, users, best = j, max(excess / noise, 0.5), excess / math.sqrt(noise)
        if chances[j, spike] > chances[spike_cell, spike]:
            spike_cell = j
    spike_users, advantage = max(seen[spike] - expected[spike], 0.5), 0.0
    for b in range(1, bins):
        advantage += _divergence(seen[b], expected[b] + users * chances[cell, b])
        advantage -= _divergence(seen[b], expected[b] + spike_users * chances[spike_cell, b])
    return (spike_users, spike_cell) if advantage > 0 else (users, cell)


@loop
def _divergence(seen: float, expected: float) -> float:
    """Return half the Poisson deviance of one bin."""
    return seen * math.log(seen / expected) - seen + expected if seen else expected


def _fit_within_limits(
    problem: Problem, family: Family, odds: float, start: Floats
) -> CandidateModel:
    """Fit levels, holding any that would leave the class at its edge."""
    free = problem.fit(family, odds, start)
    if not problem.grid.is_bounded:
        return free
    allowed = np.clip(free.positions, problem.grid.floor, problem.grid.ceiling)
    if not (outside := allowed != free.positions).any():
        return free
    held = family.pinned(family.atoms.shift[outside], allowed[outside])
    return problem.fit(held, odds)


def explore(
    problem: Problem, log_odds: tuple[float, ...] = (0.0,) * MOST_LEVELS, restart: bool = True
) -> list[CandidateModel]:
    """Fit one level, then two, and so on for each of `log_odds`, while the evidence grows.

    Each fit starts from the last with a level added and, with `restart`, from its prior too.
    """
    found: list[CandidateModel] = []
    for count, odds in enumerate(log_odds, 1):
        family = families.levels(count, problem.size, problem.place)
        starts = [family.centre] if restart or not found else []
        if found:
            level = missing_level(problem, found[-1])
            grown = [*zip(*found[-1].theta.reshape(2, -1).tolist(), strict=True), level]
            starts.append(np.array(sorted(grown, key=itemgetter(1))).T.flatten())
        fits = [_fit_within_limits(problem, family, odds, start) for start in starts]
        found.append(best_of(fits))
        if count > 2 and found[-1].evidence < found[-2].evidence:
            break
    return found


def solve(profile: Profile, slots: int | None, limits: Limits, warm: Starts) -> Solution:
    found, posterior = search.solve(explore, profile, slots, limits, warm)
    return Solution(*posterior.multiset(), found, posterior)
