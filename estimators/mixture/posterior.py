"""What is known of the users after a fit: candidates weighted by evidence, given the counts."""

import math
from itertools import accumulate

import numpy as np
import scipy

from estimators.compiled import kernel, loop
from estimators.limits import Limits
from estimators.mixture import uncertainty
from estimators.mixture.candidate import CandidateModel
from estimators.mixture.consensus import consensus
from estimators.mixture.grid import (
    OWN_VALUE_ABOVE,
    QUIETEST,
    STEP,
    STRAYS,
    Grid,
    to_intensities,
    to_means,
)
from estimators.mixture.likelihood import MEMBERS, POSITION, WEIGHT, Binned
from estimators.mixture.tables import count_odds, log_ways
from estimators.mixture.uncertainty import NOISE, share_above
from estimators.profile import Floats, Ints, Profile
from estimators.tails import gamma_tails

LEAST_WEIGHT = 0.01  # relative to the best candidate's; weights fade to nothing here
FINE_ABOVE = 10_000  # users seen, beyond which the grid's step would be most of the error
# The power of a candidate's probability with which it enters an interval. Evidence supposes that
# one family is the truth. Less covers better where none is, and is wider than needed where one is.
TRUST = 0.5
UNCUT_USERS, NO_USERS = 0.1, 1e-4  # an atom with fewer is left whole, or out, to save time
NEGLIGIBLE_LOG_USERS = -25.0  # of an atom's users with some count, beside the strays who have it
DRAWS = NOISE.shape[1]


class Posterior:
    """The candidates that have weight, with their probabilities.

    `own[i]` users stand for their count, the profile's `counts[i]`. Those are the users with a
    large count, and the strays whom no candidate explains.
    """

    def __init__(
        self,
        fitted: list[CandidateModel],
        grid: Grid,
        data: Binned,
        profile: Profile,
        limits: Limits,
    ) -> None:
        self._grid, self._data, self._profile, self._limits = grid, data, profile, limits
        best = max([candidate.evidence for candidate in fitted], default=0.0)
        odds = {c: each for c in fitted if (each := math.exp(c.evidence - best) - LEAST_WEIGHT) > 0}
        self.candidates, all_odds = list(odds), sum(odds.values())
        probabilities = [each / all_odds for each in odds.values()]
        self.probabilities = np.array(probabilities)
        self.own = profile.prevalences.astype(np.float64)

        # Each candidate has a share of the draws, and a stretch of the pooled atoms.
        trusts = list(accumulate([probability**TRUST for probability in probabilities]))
        edges = [0] + [round(trust / trusts[-1] * DRAWS) for trust in trusts]
        self._shares = list(zip(odds, probabilities, edges, edges[1:], strict=False))
        if odds:
            widths = [c.family.atoms.width for c in odds]
            self._ends = np.array(list(accumulate(map(len, widths))))
            self._state = np.concatenate([c.state for c in odds], axis=1)
            self._widths, self._intensities = np.concatenate(widths), np.exp(self._state[POSITION])
            tables, expected = grid.tables, np.array([c.expected for c in odds])
            self._fitted = _keep_strays(
                profile.counts, tables.bins, tables.strays, expected, self.probabilities, self.own
            )

    def multiset(self) -> tuple[Floats, Floats]:
        """Return expected counts, and how many users have each."""
        grid, means, users = self._grid, self._clip(self._profile.counts.astype(float)), self.own
        if self.candidates:
            pieces = round(grid.step / STEP) * (4 if self._profile.users > FINE_ABOVE else 1)
            fitted, ends = self._fitted, self._ends.copy()
            pooled = np.empty((2, pieces * len(self._widths) + fitted))
            atoms = self._intensities, self._widths, self._state[MEMBERS]
            size = _cut(*atoms, pieces, float(grid.slots or 0), ends, pooled)
            pooled[0, size : size + fitted] = means[:fitted]
            pooled[1, size : size + fitted] = users[:fitted]
            size += fitted
            agreed, sizes = consensus(pooled[0, :size], pooled[1, :size], ends, self.probabilities)
            if fitted < len(means):
                agreed = np.concatenate([agreed, means[fitted:]])
                sizes = np.concatenate([sizes, users[fitted:]])
            means, users = agreed, sizes
        # Users whom the limits demand and no candidate has room for can only be very quiet.
        if (missing := self._limits.min_users - np.add.reduce(users)) >= 1:
            means, users = np.append(means, QUIETEST), np.append(users, missing)
        return self._clip(np.minimum(means, grid.slots) if grid.slots else means), users

    def users_above(self, mean: float) -> tuple[float, Floats]:
        """Return the expected number of users with a higher mean, and equally likely outcomes."""
        threshold, chance = self._position(mean), self._own_above(self._profile.counts, mean)
        value = certain = float(self.own.dot(chance))
        doubt = max(certain - float(self.own.dot(chance * chance)), 0.0)
        if not self.candidates:
            return value, certain + math.sqrt(doubt) * NOISE[1]
        outcomes, tables, data = np.empty(DRAWS), self._grid.tables, self._data
        for c, probability, first, last in self._shares:
            model = c.family.atoms, tables, data, c.state, c.expected, c.root
            draws = NOISE, first, outcomes[first:last]
            value += probability * uncertainty.users_above(*model, threshold, doubt, *draws)
        outcomes += certain
        return value, outcomes

    def arrivals(self, spans: Floats) -> tuple[Floats, Floats]:
        """Count the unseen users who first act from `spans[h, 0]` to `spans[h, 1]` windows on.

        Returns their expected number for each h, and a row of equally likely outcomes for each.
        """
        values, outcomes = np.zeros(len(spans)), np.zeros((len(spans), DRAWS))
        data = self._data
        for c, probability, first, last in self._shares:
            model = c.family.atoms, data, c.state, c.expected, c.root
            uncertainty.arrivals(*model, spans, probability, values, NOISE, first, last, outcomes)
        if data.max_unseen < math.inf:
            outcomes = np.minimum(outcomes, data.max_unseen)
        return values, outcomes

    def chance_above(self, counts: Ints, mean: float) -> Floats:
        """For a user with each count, return the probability that their mean exceeds `mean`."""
        own = self._own_above(counts, mean)
        if not self.candidates:
            return own
        shares = np.empty(len(self._widths))
        _share_above(self._state[POSITION], self._widths, self._position(mean), shares)
        return np.minimum(self._given(counts, shares, own), 1.0)

    def mean_given(self, counts: Ints) -> Floats:
        """For a user with each count, return their expected mean."""
        own = self._clip(counts.astype(np.float64))
        if not self.candidates:
            return own
        return self._given(counts, to_means(self._intensities, self._grid.slots), own)

    def _given(self, counts: Ints, traits: Floats, own: Floats) -> Floats:
        """Overwrite `own`, the trait that each count implies by itself, with its posterior mean."""
        pooled = self._intensities, self._state[WEIGHT], traits, self._ends, self.probabilities
        _apply_bayes(counts, float(self._grid.slots or 0), *pooled, own)
        return own

    def _position(self, mean: float) -> float:
        """Return a mean's log intensity, or an infinity if the class has no users across it."""
        slots = self._grid.slots
        if mean >= min(self._limits.max_mean, slots or math.inf):
            return math.inf
        if mean < self._limits.min_mean or mean <= 0:
            return -math.inf
        return math.log(to_intensities(np.array([mean]), slots)[0] if slots else mean)

    def _clip(self, means: Floats) -> Floats:
        limits = self._limits
        return means.clip(limits.min_mean, limits.max_mean) if limits.bounds_means else means

    def _own_above(self, counts: Ints, mean: float) -> Floats:
        """Return the tail of a lone user's posterior under Jeffreys' prior, for each count."""
        if math.isinf(position := self._position(mean)):
            return np.full(len(counts), float(position < 0))
        if (slots := self._grid.slots) is None:
            return gamma_tails(counts.astype(np.float64) + 0.5, mean)
        tail = scipy.special.betaincc(counts + 0.5, slots - counts + 0.5, mean / slots)
        return np.asarray(tail, dtype=np.float64)


@loop
def _keep_strays(
    counts: Ints, bins: Ints, strays: Floats, expected: Floats, probabilities: Floats, users: Floats
) -> int:
    """Of the users with each fitted count, keep the strays. Returns how many counts are fitted."""
    i = 0
    while i < len(counts) and counts[i] <= OWN_VALUE_ABOVE:
        b, share = bins[counts[i]], 0.0
        for c in range(len(probabilities)):
            share += probabilities[c] * (strays[b] / expected[c, b])
        users[i] *= share
        i += 1
    return i


@loop
def _cut(
    intensities: Floats,
    widths: Floats,
    members: Floats,
    pieces: int,
    slots: float,
    ends: Ints,
    pooled: Floats,
) -> int:
    """Cut each atom's cell in equal pieces, and write their means and users to `pooled`.

    `ends` is moved to where each candidate's pieces stop, and the last of those is returned.
    """
    size = first = 0
    width, ratio, lowest = 0.0, 1.0, 1.0
    for c in range(len(ends)):
        for j in range(first, ends[c]):
            if widths[j] != width:
                width = widths[j]
                ratio, lowest = math.exp(width / pieces), math.exp(width / pieces / 2 - width / 2)
            count = pieces if width and members[j] > UNCUT_USERS else int(members[j] > NO_USERS)
            x = intensities[j] * (lowest if count > 1 else 1.0)
            for _ in range(count):
                pooled[0, size] = -slots * math.expm1(-x / slots) if slots else x
                pooled[1, size], size, x = members[j] / count, size + 1, x * ratio
        first, ends[c] = ends[c], size
    return size


@loop
def _share_above(positions: Floats, widths: Floats, threshold: float, shares: Floats) -> None:
    for j in range(len(positions)):
        shares[j] = share_above(positions[j], widths[j], threshold)[0]


@kernel
def _apply_bayes(
    counts: Ints,
    slots: float,
    intensities: Floats,
    weights: Floats,
    traits: Floats,
    ends: Ints,
    probabilities: Floats,
    own: Floats,
) -> None:
    """Average each count's trait over the candidates, whose pooled atoms stop at `ends`.

    Each candidate is the prior for one user, with the strays, whose trait is the count's `own`.
    """
    log_odds, log_unseen = np.empty(len(weights)), np.empty(len(weights))
    for j in range(len(weights)):
        x, odds = count_odds(intensities[j], slots)
        log_odds[j], log_unseen[j] = math.log(odds), math.log(weights[j]) - x
    known = np.zeros(OWN_VALUE_ABOVE + 1, np.int64)  # one more than where a count first occurred
    for i in range(len(counts)):
        count = counts[i]
        if count > OWN_VALUE_ABOVE:
            continue
        if known[count]:
            own[i] = own[known[count] - 1]
            continue
        known[count] = i + 1
        stray, ways, average, first = STRAYS / (count + 1), log_ways(count, slots), 0.0, 0
        for c in range(len(ends)):
            users, weighted = stray, stray * own[i]
            for j in range(np.uint64(first), np.uint64(ends[c])):
                log_users = ways + count * log_odds[j] + log_unseen[j]
                if log_users > NEGLIGIBLE_LOG_USERS:
                    joint = math.exp(log_users)
                    users, weighted = users + joint, weighted + joint * traits[j]
            average, first = average + probabilities[c] * weighted / users, ends[c]
        own[i] = average
