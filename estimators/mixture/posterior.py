"""What is known of the users after a fit: candidates weighted by evidence, given the counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from estimators.methods.interface import Limits
from estimators.mixture import uncertainty
from estimators.mixture.candidate import Candidate
from estimators.mixture.consensus import consensus
from estimators.mixture.grid import (
    OWN_VALUE_ABOVE,
    QUIETEST,
    STRAYS,
    Grid,
    count_probabilities,
    to_intensities,
    to_means,
)
from estimators.mixture.uncertainty import NOISE
from estimators.profile import Floats, Ints, Profile

LEAST_WEIGHT = 0.01  # relative to the best candidate's; weights fade to nothing here
FINE_ABOVE = 10_000  # users seen, beyond which the grid's step would be most of the error
# The power of a candidate's probability with which it enters an interval. Evidence supposes that
# one family is the truth. Less covers better where none is, and is wider than needed where one is.
TRUST = 0.5
CELL_QUARTERS = np.array([[-3], [-1], [1], [3]]) / 8


@dataclass(frozen=True, eq=False)
class Posterior:
    """Candidates with their probabilities. `own[i]` users stand for their count, `counts[i]`.

    Those are the users with a large count, and the strays whom no candidate explains.
    """

    candidates: list[Candidate]
    probabilities: Floats
    counts: Ints
    own: Floats
    seen: int
    slots: int | None
    limits: Limits

    @classmethod
    def of(cls, fitted: list[Candidate], grid: Grid, profile: Profile, limits: Limits) -> Self:
        evidence = np.array([candidate.evidence for candidate in fitted])
        odds = np.maximum(np.exp(evidence - evidence.max(initial=-math.inf)) - LEAST_WEIGHT, 0)
        candidates = [candidate for candidate, kept in zip(fitted, odds, strict=True) if kept]
        probabilities = odds[odds > 0] / odds.sum()
        own = profile.prevalences.astype(np.float64)
        if candidates:
            bins = grid.bins[profile.counts[profile.counts <= OWN_VALUE_ABOVE]]
            stray = probabilities @ [grid.strays / c.expected for c in candidates]
            own[: len(bins)] *= stray[bins]
        return cls(
            candidates, probabilities, profile.counts, own, profile.users, grid.slots, limits
        )

    def multiset(self) -> tuple[Floats, Floats]:
        """Expected counts, and how many users have each."""
        means, users = self._clip(self.counts), self.own
        if self.candidates:
            fitted = int(np.searchsorted(self.counts, OWN_VALUE_ABOVE, side="right"))
            offsets = CELL_QUARTERS if self.seen > FINE_ABOVE else np.zeros((1, 1))
            atoms, members = [], []
            for c in self.candidates:
                positions = (c.positions + offsets * c.family.width).T.ravel()
                atoms.append(to_means(np.exp(positions), self.slots))
                members.append((c.members / len(offsets)).repeat(len(offsets)))
            agreed, sizes = consensus(
                [*atoms, means[:fitted]], [*members, users[:fitted]], self.probabilities
            )
            means = np.concatenate([np.minimum(agreed, self.slots or math.inf), means[fitted:]])
            users = np.concatenate([sizes, users[fitted:]])
        # Users whom the limits demand and no candidate has room for can only be very quiet.
        if (missing := self.limits.min_users - users.sum()) >= 1:
            means, users = np.append(means, QUIETEST), np.append(users, missing)
        return self._clip(means), users

    def users_above(self, mean: float) -> tuple[float, Floats]:
        """The expected number of users with a higher mean, and equally likely outcomes."""
        threshold, chance = self._position(mean), self._own_above(self.counts, mean)
        value, outcomes = float(self.own @ chance), []
        certain, doubt = value, float(self.own @ (chance * (1 - chance)))
        for probability, candidate, noise in self._shares():
            total = uncertainty.total(candidate, *uncertainty.above(candidate, threshold), False)
            value += probability * total.mean
            total = uncertainty.Total(total.mean, total.parameters, total.chance + doubt)
            crossings = uncertainty.level_crossings(candidate, threshold, noise[2])
            outcomes.append(certain + total.outcomes(noise) + crossings)
        return value, np.concatenate(outcomes or [certain + math.sqrt(doubt) * NOISE[1]])

    def arrivals(self, start: float, stop: float) -> tuple[float, Floats]:
        """Unseen users who first act between `start` and `stop` windows from now, as above."""
        value, outcomes = 0.0, []
        for probability, candidate, noise in self._shares():
            x = np.exp(candidate.positions)
            early, late = x * min(start, 1e30), x * min(stop, 1e30)
            chance = np.exp(-early) * -np.expm1(early - late)
            slope = late * np.exp(-late) - early * np.exp(-early)
            total = uncertainty.total(candidate, chance, slope, True)
            value += probability * total.mean
            outcomes.append(total.outcomes(noise))
        room = self.limits.max_users - self.seen
        return value, np.minimum(np.concatenate(outcomes or [0 * NOISE[0]]), room)

    def chance_above(self, counts: Ints, mean: float) -> Floats:
        """For a user with each count, the probability that their mean exceeds `mean`."""
        threshold = self._position(mean)
        own = self._own_above(counts, mean)
        return self._given(counts, lambda c: uncertainty.above(c, threshold)[0], own).clip(0, 1)

    def mean_given(self, counts: Ints) -> Floats:
        """For a user with each count, their expected mean."""
        own = self._clip(counts)
        return self._given(counts, lambda c: to_means(np.exp(c.positions), self.slots), own)

    def _given(self, counts: Ints, trait: Callable[[Candidate], Floats], own: Floats) -> Floats:
        """Bayes' rule for one user, with each candidate as the prior."""
        if not self.candidates:
            return own
        small = counts <= OWN_VALUE_ABOVE
        distinct, first, back = np.unique(counts[small], return_index=True, return_inverse=True)
        stray, average = STRAYS / (distinct + 1), np.zeros(len(distinct))
        for probability, candidate in zip(self.probabilities, self.candidates, strict=True):
            means = to_means(np.exp(candidate.positions), self.slots)
            joint = count_probabilities(distinct, means, self.slots) * candidate.weights
            weighted = joint @ trait(candidate) + stray * own[small][first]
            average += probability * weighted / (joint.sum(axis=1) + stray)
        result = own.copy()
        result[small] = average[back]
        return result

    def _shares(self) -> list[tuple[float, Candidate, Floats]]:
        """Each candidate with its probability and its share of the draws."""
        shares = self.probabilities**TRUST
        edges = np.rint(np.cumsum(shares / shares.sum()) * NOISE.shape[1]).astype(np.int64)
        parts = np.split(NOISE, edges, axis=1)
        return list(zip(self.probabilities.tolist(), self.candidates, parts, strict=False))

    def _position(self, mean: float) -> float:
        if mean >= min(self.limits.max_mean, self.slots or math.inf):
            return math.inf
        if mean < self.limits.min_mean or mean <= 0:
            return -math.inf
        return math.log(to_intensities(np.array([mean]), self.slots)[0])

    def _clip(self, counts: Ints | Floats) -> Floats:
        return np.clip(counts.astype(np.float64), self.limits.min_mean, self.limits.max_mean)

    def _own_above(self, counts: Ints, mean: float) -> Floats:
        """The tail of a lone user's posterior under Jeffreys' prior."""
        if math.isinf(position := self._position(mean)):
            return np.full(len(counts), float(position < 0))
        if self.slots is None:
            return np.asarray(scipy.special.gammaincc(counts + 0.5, mean), dtype=np.float64)
        tail = scipy.special.betaincc(counts + 0.5, self.slots - counts + 0.5, mean / self.slots)
        return np.asarray(tail, dtype=np.float64)
