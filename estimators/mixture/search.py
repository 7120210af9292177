"""Which families are tried on a profile, and when an earlier search can be reused."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimators.methods.interface import Limits, Solution
from estimators.mixture.candidate import Candidate, Start, fit_family
from estimators.mixture.family import Family
from estimators.mixture.grid import Grid, grid_for, to_intensities
from estimators.mixture.likelihood import Binned
from estimators.mixture.posterior import Posterior
from estimators.profile import Floats, Profile

OUT_OF_REACH = 5.0  # log evidence behind the best, at which a candidate has no weight
DRIFT = 0.002  # chi-squared per user, so bins may change by about 5% however large they are
ONE_CLUSTER = np.ones(5)  # alike users spread over this many bins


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

    def fit(self, family: Family, log_odds: float, start: Floats | None = None) -> Candidate:
        """Fit closely only what may have weight, or is as cheap as levels are."""
        rival = -math.inf if family.is_levels else self.leader - OUT_OF_REACH
        candidate = fit_family(family, log_odds, self.grid, self.data, start, rival)
        self.leader = max(self.leader, candidate.evidence)
        return candidate


@dataclass(frozen=True, eq=False)
class Search:
    """What a full search found on the bins `users`, for a class of `sizes`, and the latest refits.

    On other bins, a candidate's log evidence is about `evidence + log_expected @ (bins - users)`.
    """

    grid: Grid
    sizes: tuple[float, float]
    users: Floats
    evidence: Floats
    log_expected: Floats
    candidates: Sequence[Start]


def solve(
    explore: Callable[[Problem], list[Candidate]],
    profile: Profile,
    slots: int | None,
    limits: Limits,
    warm: object,
) -> Solution:
    """Average the candidates that `explore` finds, or those in `warm` if the profile is close."""
    grid = grid_for(slots, limits.min_mean, limits.max_mean)
    data = grid.bin(profile, limits)
    sizes = limits.min_users if data.min_unseen else 0.0, limits.max_users
    resumed = None
    if isinstance(warm, Search) and warm.grid is grid and warm.sizes == sizes:
        resumed = _resume(warm, data)
    search, fitted = resumed or _search(explore, grid, sizes, data)
    posterior = Posterior.of(fitted, grid, profile, limits)
    return Solution(*posterior.multiset(), search, posterior)


def _search(
    explore: Callable[[Problem], list[Candidate]],
    grid: Grid,
    sizes: tuple[float, float],
    data: Binned,
) -> tuple[Search, list[Candidate]]:
    seen, fitted = data.users[1:], []
    if seen.any():
        counts = np.searchsorted(grid.bins, np.arange(1, len(data.users))).astype(np.float64) - 0.4
        place = seen @ np.log(to_intensities(counts, grid.slots)) / seen.sum()
        place = float(np.clip(place, grid.position[0], grid.position[-1]))
        found = explore(Problem(grid, data, math.log(seen.sum()), place))
        fitted = [candidate for candidate in found if candidate.evidence > -math.inf]
    evidence = np.array([candidate.evidence for candidate in fitted])
    log_expected = np.log([candidate.expected[1:] for candidate in fitted])
    return Search(grid, sizes, seen, evidence, log_expected, fitted), fitted


def _chi_squared(now: Floats, then: Floats) -> Floats:
    """By bin. Between two independent windows of one crowd, each term averages 2."""
    return np.asarray(4 * (np.sqrt(now) - np.sqrt(then)) ** 2)


def _is_another_crowd(now: Floats, then: Floats) -> bool:
    """Whether the profile moved by more than chance and drift, overall or in one place."""
    if _chi_squared(now, then).sum() > 4 * np.count_nonzero(now + then) + DRIFT * now.sum():
        return True
    now, then = np.convolve(now, ONE_CLUSTER), np.convolve(then, ONE_CLUSTER)
    return bool((_chi_squared(now, then) > 25 + DRIFT * now).any())


def _resume(search: Search, data: Binned) -> tuple[Search, list[Candidate]] | None:
    """Refit the candidates that may matter. None if the profile needs a search of its own."""
    now, then = data.users[1:], search.users
    if not search.candidates or _is_another_crowd(now, then):
        return None
    margin = OUT_OF_REACH + _chi_squared(now, then).sum() / 10
    outlook = search.evidence + search.log_expected @ (now - then)
    behind = outlook.max() - outlook
    candidates, fitted = list(search.candidates), []
    for i in np.flatnonzero(behind < margin).tolist():
        candidates[i] = candidate = candidates[i].refit(
            data, math.exp(-min(behind[i], OUT_OF_REACH))
        )
        if candidate.evidence == -math.inf:
            return None
        fitted.append(candidate)
    return replace(search, candidates=candidates), fitted
