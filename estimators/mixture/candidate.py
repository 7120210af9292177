"""One family, fitted to one profile."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimators.mixture.family import Family
from estimators.mixture.grid import STEP, Grid
from estimators.mixture.likelihood import Atoms, Binned, tabulate
from estimators.mixture.newton import maximise
from estimators.profile import Floats

# Newton's method takes one last step once twice the gain in log posterior is this small. A refit
# starts next to its mode, and the next refit will correct what this one leaves.
SEARCH_TOLERANCE, REFIT_TOLERANCE = 1e-3, 0.05


@dataclass(frozen=True, eq=False)
class Start:
    """All that a refit needs: a family, its prior's log constant, and where to climb from."""

    family: Family
    grid: Grid
    log_prior: float
    theta: Floats

    def refit(self, data: Binned, odds: float) -> "Candidate":
        """Climb on new data. The lower its `odds` against the best, the less its error matters."""
        tolerance = SEARCH_TOLERANCE if self.family.is_levels else REFIT_TOLERANCE / odds
        return _climb(self.family, self.grid, self.log_prior, self.theta, data, tolerance)


@dataclass(frozen=True, eq=False)
class Candidate(Start):
    """A family at its mode `theta`, where the information is `root @ root.T`.

    The prior has `weights[j]` users at the log intensity `positions[j]`, and so `expected[b]` in
    bin b. Given that `users[b]` are there, `members[j]` users are at the atom.
    """

    evidence: float
    root: Floats
    positions: Floats
    weights: Floats
    members: Floats
    users: Floats
    expected: Floats

    def atoms(self, bins: int) -> Atoms:
        """The atoms, tabulated at the mode for the first `bins`, until this thread's next call."""
        atoms, slots = _atoms(self.family, self.grid), float(self.grid.slots or 0)
        moving = self.weights * (self.family.shift >= 0)
        wanted = self.grid.bins[: self.grid.bins.searchsorted(bins)]
        tabulate(self.positions, moving, slots, wanted, atoms.table, atoms.reach)
        return atoms

    @cached_property
    def inverse_root(self) -> Floats:
        return np.asarray(np.linalg.inv(self.root), dtype=np.float64)


def best_of(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.evidence)


def fit_family(
    family: Family,
    log_odds: float,
    grid: Grid,
    data: Binned,
    start: Floats | None = None,
    rival: float = -math.inf,
) -> Candidate:
    """Climb from `start`, by default the prior's centre. `log_odds` is the family's own prior.

    A fit that stays far below the evidence `rival` is left rough.
    """
    log_prior = log_odds + float(np.linalg.slogdet(family.precision)[1]) / 2
    start = family.centre if start is None else start
    return _climb(family, grid, log_prior, start, data, SEARCH_TOLERANCE, rival)


def _atoms(family: Family, grid: Grid) -> Atoms:
    table, reach = grid.workspace(family.fixed, len(family.position))
    return Atoms(family.columns, family.basis, family.position, family.shift, table, reach)


def _climb(
    family: Family,
    grid: Grid,
    log_prior: float,
    start: Floats,
    data: Binned,
    tolerance: float,
    rival: float = -math.inf,
) -> Candidate:
    size = len(family.position)
    atoms, state = _atoms(family, grid), np.empty((3, size))
    theta, root, expected = start.copy(), np.zeros((len(start),) * 2), np.empty(len(data.users))
    prior, bar = (family.centre, family.precision), rival - log_prior
    evidence = log_prior + maximise(
        theta, *prior, tolerance, bar, atoms, data, state, expected, root
    )
    positions, weights, members = state
    if family.fixed < size and (grid.floor > -math.inf or grid.ceiling < math.inf):
        outside = (positions < grid.floor - STEP / 2) | (positions > grid.ceiling + STEP / 2)
        if members @ outside > 0.5:
            evidence = -math.inf
    users = data.users.copy()
    users[data.shared :] = 0
    return Candidate(
        family, grid, log_prior, theta, evidence, root, positions, weights, members, users, expected
    )
