"""Which families are tried on a profile, and when an earlier search can be reused."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import loop
from estimators.limits import Limits
from estimators.mixture.candidate import CandidateModel, Start, fit_family
from estimators.mixture.family import Family
from estimators.mixture.grid import Grid, grid_for, step_for
from estimators.mixture.likelihood import Binned
from estimators.mixture.posterior import Posterior
from estimators.profile import Floats, Profile

OUT_OF_REACH = 5.0  # log evidence behind the best, at which a candidate has no weight
DRIFT = 0.002  # chi-squared per user, so bins may change by about 5% however large they are
ONE_CLUSTER = 5  # alike users spread over this many bins
# The priors' centres are rounded to this, a sixteenth of their standard deviation or less, so that
# like crowds share their families.
CENTRE_STEP = 0.125


@dataclass(eq=False)
class Problem:
    """A binned profile, with the log users seen and their mean log intensity to centre priors.

    `leader` is the highest evidence that `fit` has reached.
    """

    grid: Grid
    data: Binned
    size: float
    place: float
    leader: float = -math.inf

    def fit(self, family: Family, log_odds: float, start: Floats | None = None) -> CandidateModel:
        """Fit a family: closely if it may have weight or is as cheap as levels, else roughly."""
        rival = -math.inf if family.is_levels else self.leader - OUT_OF_REACH
        candidate = fit_family(family, log_odds, self.grid, self.data, start, rival)
        self.leader = max(self.leader, candidate.evidence)
        return candidate


@dataclass(eq=False, slots=True)
class Search:
    """What a full search found on the bins `users`, for a class of `sizes`, and the latest modes.

    On other bins, a candidate's log evidence is about `evidence + log_expected @ (bins - users)`.
    That only chooses which candidates to refit, so `log_expected` has single precision.
    """

    grid: Grid
    sizes: tuple[float, float]
    users: Floats
    evidence: Floats
    log_expected: NDArray[np.float32]
    candidates: Sequence[Start]


def solve(
    explore: Callable[[Problem], list[CandidateModel]],
    profile: Profile,
    slots: int | None,
    limits: Limits,
    warm: Iterable[object],
) -> tuple[Search, Posterior]:
    """Average the candidates that `explore` finds, or those of the first close search in `warm`."""
    grid = grid_for(slots, limits.min_mean, limits.max_mean, step_for(slots, limits))
    data = grid.bin(profile, limits)
    sizes = limits.min_users if data.min_unseen else 0.0, limits.max_users
    resumed = None
    for each in (each for each in warm if isinstance(each, Search)):
        if each.grid is grid and each.sizes == sizes and (resumed := _resume(each, data)):
            break
    search, fitted = resumed or _search(explore, grid, sizes, data)
    return search, Posterior(fitted, grid, data, profile, limits)


def _search(
    explore: Callable[[Problem], list[CandidateModel]],
    grid: Grid,
    sizes: tuple[float, float],
    data: Binned,
) -> tuple[Search, list[CandidateModel]]:
    seen, fitted = data.users[1 : grid.size].copy(), []
    if users := float(seen.sum()):
        place = _rounded(float(seen @ grid.bin_positions) / users)
        place = min(max(place, float(grid.position[0])), float(grid.position[-1]))
        found = explore(Problem(grid, data, _rounded(math.log(users)), place))
        fitted = [candidate for candidate in found if candidate.evidence > -math.inf]
    evidence = np.array([candidate.evidence for candidate in fitted])
    expected = np.array([candidate.expected[1 : grid.size] for candidate in fitted], np.float32)
    modes = [candidate.mode for candidate in fitted]
    return Search(grid, sizes, seen, evidence, np.log(expected), modes), fitted


def _rounded(centre: float) -> float:
    return round(centre / CENTRE_STEP) * CENTRE_STEP


@loop
def _distance(now: Floats, then: Floats) -> float:
    """Return the chi-squared between two binned profiles, or inf if they are of two crowds.

    They are if the profile moved by more than chance and drift, overall or in one place. Between
    two independent windows of one crowd, each bin's term averages 2.
    """
    total = allowed = near_now = near_then = 0.0
    for b in range(len(now) + ONE_CLUSTER - 1):
        if b < len(now):
            total += 4 * (math.sqrt(now[b]) - math.sqrt(then[b])) ** 2
            allowed += 4 * (now[b] + then[b] > 0) + DRIFT * now[b]
            near_now, near_then = near_now + now[b], near_then + then[b]
        if b >= ONE_CLUSTER:
            near_now, near_then = near_now - now[b - ONE_CLUSTER], near_then - then[b - ONE_CLUSTER]
        if 4 * (math.sqrt(near_now) - math.sqrt(near_then)) ** 2 > 25 + DRIFT * near_now:
            return math.inf
    return total if total <= allowed else math.inf


@loop
def _extrapolate(
    evidence: Floats, log_expected: NDArray[np.float32], now: Floats, then: Floats
) -> None:
    """Move each candidate's log evidence from the bins of `then` to those of `now`."""
    for b in range(len(now)):
        for i in range(len(evidence) if now[b] != then[b] else 0):
            evidence[i] += log_expected[i, b] * (now[b] - then[b])


def _resume(search: Search, data: Binned) -> tuple[Search, list[CandidateModel]] | None:
    """Refit the candidates that may matter. Return None if the profile needs its own search."""
    grid, then = search.grid, search.users
    now = data.users[1 : grid.size]
    if not search.candidates or (distance := _distance(now, then)) == math.inf:
        return None
    evidences = search.evidence.copy()
    _extrapolate(evidences, search.log_expected, now, then)
    outlook = evidences.tolist()
    leader, margin = max(outlook), OUT_OF_REACH + distance / 10
    modes, fitted = list(search.candidates), []
    for i, evidence in enumerate(outlook):
        if (behind := leader - evidence) < margin:
            candidate = modes[i].refit(grid, data, math.exp(-min(behind, OUT_OF_REACH)))
            if candidate.evidence == -math.inf:
                return None
            modes[i] = candidate.mode
            fitted.append(candidate)
    return Search(grid, search.sizes, then, search.evidence, search.log_expected, modes), fitted
