"""The default: PML within smooth families and a few levels, averaged by their evidence.

1. Users are a Poisson point process over expected counts. The profile's entries are then
   independent, and the likelihood's cost does not depend on the number of users.
2. Newton's method fits about thirty families: splines of the log density, power laws with a floor
   or a ceiling, a gamma with or without a second hump, and one to six exact levels. Several also
   get a spike of alike users. Fewer are tried on a small crowd, and more if no simple one fits.
3. Each is weighted by Laplace's approximation to its evidence, and conditioned on the counts seen.
4. Estimates are the weighted means. Intervals pool the families by the square roots of the weights,
   because no family is exactly true. The multiset is the families' interquartile mean.

`mixture/families.py` has the families, and `mixture/search.py` says when a warm start is reused.
"""

import math
from dataclasses import replace

import numpy as np

from estimators.limits import Limits
from estimators.methods import levels
from estimators.methods.interface import Solution, Starts
from estimators.methods.smooth_spikes import at_edge, with_bulk, with_cluster
from estimators.mixture import families, search
from estimators.mixture.candidate import CandidateModel, best_of
from estimators.mixture.families import CEILING, FLOOR
from estimators.mixture.grid import FEW_SLOTS, SMALL_CROWD
from estimators.mixture.search import OUT_OF_REACH, Problem
from estimators.profile import Profile

# (stiffness, curvature), from a lognormal down to a spline that can follow several humps.
SPLINES = [(1e4, 0.5), (100.0, 0.5), (10.0, 0.5), (1.0, 1.0), (0.1, 2.0), (0.01, 4.0)]
NARROW = (1e3, 8.0)  # a lognormal of nearly alike users
# Of a spline with a spike at its edge. Counts show the busy tail above a floor in more detail.
CEILING_STIFFNESS, SUPPLE_CEILING_STIFFNESS, FLOOR_STIFFNESS = 20.0, 0.1, 1.5

# Log prior odds, against a family of three parameters. More for the levels is better on alike
# users, and worse on a narrow spread that the data cannot tell from them.
SPLINE_ODDS = -1.0
LEVEL_ODDS = (1.5, 0.0, -2.5, -4.5, -6.0, -7.5)
CAPPED_ODDS = {12.0: -1.5, 5.0: -2.5, 3.0: -2.5}  # by depth
HUMP_ODDS = -2.0
CLOSE = 3.0  # log evidence behind the best, within which a lead is followed; more costs time

# A small crowd cannot tell like families apart, so one of them stands for all, with their odds.
SMALL_SPLINES = {(1e4, 0.5): -0.3, (1.0, 1.0): 0.0}
SMALL_CAPPED_DEPTH, SMALL_CAPPED_ODDS, SMALL_CLUSTER_ODDS = 5.0, -1.0, -2.3
DETAIL = 2.0  # log evidence by which a bendier family must lead to call for the full search


def explore(problem: Problem) -> list[CandidateModel]:
    """Fit each smooth family, alone and with a spike of alike users, and the levels."""
    step, size, place = problem.grid.step, problem.size, problem.place
    # Few users look alike too easily, so the levels' odds fall in proportion.
    too_few = max(0.0, math.log(SMALL_CROWD) - size)
    level_odds = tuple(odds - too_few for odds in LEVEL_ODDS)
    if too_few and (found := _explore_small(replace(problem), level_odds)):
        return found
    alike = levels.explore(problem, level_odds)
    splines = _splines(problem, dict.fromkeys(SPLINES, SPLINE_ODDS))
    mimics = [*splines[3:], *alike[3:]]
    splines += _splines(problem, {NARROW: SPLINE_ODDS})
    power_law = problem.fit(families.power_law(step, size, place), 0.0)
    gamma = problem.fit(families.gamma(step, size, place), 0.0)
    capped = [
        problem.fit(families.capped(step, size, place, depth), odds)
        for depth, odds in CAPPED_ODDS.items()
    ]

    lognormal, bendy, guide = splines[0], splines[2], best_of(alike[1:])
    spiked = [with_cluster(problem, lognormal), at_edge(problem, CEILING, CEILING_STIFFNESS, guide)]
    found = [*splines, power_law, gamma, *capped, *alike, _with_hump(problem, gamma)]
    spiked += [with_cluster(problem, spread) for spread in (bendy, power_law, gamma)]
    spiked += [with_bulk(problem, spread, guide) for spread in (lognormal, power_law)]
    spiked.append(at_edge(problem, FLOOR, FLOOR_STIFFNESS, guide))

    # Supple splines and many levels can mimic any crowd, so their success calls for more shapes.
    if best_of(mimics).evidence > problem.leader - CLOSE:
        spiked += [with_bulk(problem, spread, guide) for spread in (bendy, gamma)]
        spiked.append(at_edge(problem, CEILING, SUPPLE_CEILING_STIFFNESS, guide))
        spiked.append(with_cluster(problem, best_of(spiked)))
    return found + spiked


def _explore_small(problem: Problem, level_odds: tuple[float, ...]) -> list[CandidateModel]:
    """Fit one family of each kind. Return none if the crowd shows enough detail to need more."""
    step, size, place = problem.grid.step, problem.size, problem.place
    power_law = problem.fit(families.power_law(step, size, place), 0.0)
    gamma = problem.fit(families.gamma(step, size, place), 0.0)
    lognormal, supple = _splines(problem, SMALL_SPLINES)
    capped = problem.fit(families.capped(step, size, place, SMALL_CAPPED_DEPTH), SMALL_CAPPED_ODDS)
    alike = levels.explore(problem, level_odds, restart=False)
    detailed = [supple, *alike[2:]]
    if (problem.grid.slots or math.inf) > FEW_SLOTS:  # Fewer cannot show a spike.
        spread = best_of([lognormal, power_law, gamma])
        detailed.append(at_edge(problem, CEILING, CEILING_STIFFNESS, best_of(alike[1:])))
        detailed.append(with_cluster(problem, spread, SMALL_CLUSTER_ODDS))
    plain = [lognormal, power_law, gamma, capped, *alike[:2]]
    if best_of(alike[:2]).evidence > problem.leader - OUT_OF_REACH:
        plain += _splines(problem, {NARROW: SPLINE_ODDS})
    return plain + detailed if best_of(plain).evidence >= problem.leader - DETAIL else []


def _splines(problem: Problem, odds: dict[tuple[float, float], float]) -> list[CandidateModel]:
    """Fit a spline for each (stiffness, curvature), starting where the one before ended."""
    found: list[CandidateModel] = []
    for prior, log_odds in odds.items():
        family = families.spline(problem.grid, problem.size, problem.place, *prior)
        found.append(problem.fit(family, log_odds, found[-1].theta if found else None))
    return found


def _with_hump(problem: Problem, gamma: CandidateModel) -> CandidateModel:
    """Fit two kinds of users. Alone the gamma spans both, so it starts narrower and lower."""
    hump = families.hump(problem.size, problem.place)
    start = np.append([gamma.theta[0], 1.5, problem.place - 0.7], hump.centre)
    return problem.fit(gamma.family + hump, HUMP_ODDS, start)


def solve(profile: Profile, slots: int | None, limits: Limits, warm: Starts) -> Solution:
    found, posterior = search.solve(explore, profile, slots, limits, warm)
    return Solution(*posterior.multiset(), found, posterior)
