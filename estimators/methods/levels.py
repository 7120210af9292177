"""PML over a few discrete rates. It is best when users really are alike."""

import numpy as np
import scipy

from estimators.methods.interface import Limits, Solution
from estimators.mixture import families, search
from estimators.mixture.candidate import Candidate, best_of
from estimators.mixture.family import Family
from estimators.mixture.search import Problem
from estimators.profile import Floats, Profile

MOST_LEVELS = 12


def missing_level(problem: Problem, candidate: Candidate) -> tuple[float, float]:
    """The log users and log intensity of the level that `candidate` most lacks.

    A score test finds a level of Poisson users. Bots on a timer all have one count, which that test
    takes for an outlier, so the most overfull bin is proposed too. The likelihood decides.
    """
    grid, seen = problem.grid, problem.data.users[1:]
    expected = candidate.expected[1:]
    chances = grid.table[:, 1:, 0]
    # One user is added to each variance, so that a lone outlier does not outrank a crowd.
    variance = np.maximum(expected, seen) + 1
    excess, noise = chances @ ((seen - expected) / variance), chances**2 @ (1 / variance) + 1e-12
    at = int(np.argmax(excess / np.sqrt(noise)))
    spike = int(np.argmax(scipy.special.kl_div(seen, expected) * (seen > expected)))
    proposals = [
        (max(excess[at] / noise[at], 0.5), at),
        (max(seen[spike] - expected[spike], 0.5), int(np.argmax(chances[:, spike]))),
    ]
    users, at = min(
        proposals, key=lambda p: scipy.special.kl_div(seen, expected + p[0] * chances[p[1]]).sum()
    )
    return float(np.log(users)), float(grid.position[at])


def _fit_within_limits(problem: Problem, family: Family, odds: float, start: Floats) -> Candidate:
    """A level that would leave the class is held at its edge."""
    free = problem.fit(family, odds, start)
    allowed = np.clip(free.positions, problem.grid.floor, problem.grid.ceiling)
    if not (outside := allowed != free.positions).any():
        return free
    held = family.pinned(family.shift[outside], allowed[outside])
    return problem.fit(held, odds)


def explore(
    problem: Problem, log_odds: tuple[float, ...] = (0.0,) * MOST_LEVELS
) -> list[Candidate]:
    """Fit one level, then two, and so on for each of `log_odds`, while the evidence grows."""
    found: list[Candidate] = []
    for count, odds in enumerate(log_odds, 1):
        family = families.levels(count, problem.size, problem.place)
        starts = [family.centre]
        if found:
            level = missing_level(problem, found[-1])
            grown = np.column_stack([found[-1].theta.reshape(2, -1), level])
            starts.append(grown[:, np.argsort(grown[1])].ravel())
        fits = [_fit_within_limits(problem, family, odds, start) for start in starts]
        found.append(best_of(fits))
        if count > 2 and found[-1].evidence < found[-2].evidence:
            break
    return found


def solve(profile: Profile, slots: int | None, limits: Limits, warm: object) -> Solution:
    return search.solve(explore, profile, slots, limits, warm)
