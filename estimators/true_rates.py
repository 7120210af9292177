"""The users' true rates of cost, for users who act in visits and events that have weights.

Costs are turned into counts that are as noisy as Poisson counts, and those are fitted. Rates and
limits are in cost a window.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from estimators import multiset
from estimators.compiled import loop
from estimators.dispatch import fit_poisson
from estimators.estimate import Estimate
from estimators.fit import FEWEST_USERS, Fit, Warm
from estimators.noise import Noise
from estimators.profile import Floats, Ints, Profile
from estimators.usage import Usage

# A fit lets large counts stand for themselves, and so cannot see that many users are alike. Around
# a limit above a count of CLOSE_UP_ABOVE, the users are fitted again, as if it were CLOSE_UP_AT.
CLOSE_UP_ABOVE, CLOSE_UP_AT = 300.0, 150.0
NEAR = 2.0  # in the root of a count, which is four standard deviations
NEVER_UNSEEN = 5.0  # visits in a window
_Z_90 = 1.645


@dataclass(frozen=True, eq=False)
class TrueRates:
    """One posterior, which gives each user's chance, the number above a limit, and quantiles.

    Here 2,000 users each make ten visits of about five events in a window:

    >>> rng = np.random.default_rng(0)
    >>> visits = rng.poisson(10, 2000)
    >>> counts = visits + rng.negative_binomial(visits.clip(1), 1 / 5) * (visits > 0)
    >>> rates = TrueRates.of(Usage.of(counts), Noise(dispersion=9))
    >>> int((counts > 80).sum()) > 150, rates.users_above(80).value < 30
    (True, True)
    """

    usage: Usage
    noise: Noise
    fit: Fit  # of the costs, as `noise.counts` gives them
    close_up: "_CloseUp | None" = None
    far: float = math.inf  # a user who cost more is certain to be over the limit

    @classmethod
    def of(
        cls,
        usage: Usage,
        noise: Noise,
        method: str = "smooth",
        warm: Warm = None,
        sample_rate: float = 1.0,
    ) -> Self:
        """Fit users who cost something. The last three arguments are those of `fit_poisson`."""
        if not len(usage.costs) or not usage.costs[0] > 0:
            raise ValueError("true rates need a user who cost something")
        profile = _rounded(noise.counts(usage.costs), usage.users)
        return cls(usage, noise, fit_poisson(profile, 1.0, method, warm, sample_rate))

    def near(self, limit: float, far: float = math.inf) -> Self:
        """Return the model with what the users close to this limit say of each other.

        A cost above `far` is taken as a fact, whatever luck could explain.
        """
        return type(self)(self.usage, self.noise, self.fit, self._close_up(limit), far)

    def _close_up(self, limit: float) -> "_CloseUp | None":
        root = math.sqrt(self.noise.counts(limit * self.fit.sample_rate))
        if root**2 <= CLOSE_UP_ABOVE:
            return None
        last = multiset.at_rank(self.usage.costs, self.usage.users, FEWEST_USERS - 1.0)
        if math.sqrt(self.noise.counts(last)) <= root - NEAR:
            return None
        roots, users = np.sqrt(self.noise.counts(self.usage.costs)), self.usage.users
        if users[abs(roots - root) < NEAR].sum() < FEWEST_USERS:
            return None
        shift = root - math.sqrt(CLOSE_UP_AT)
        profile = _rounded(np.maximum(roots - shift, 0) ** 2, users)
        return _CloseUp(limit, shift, fit_poisson(profile))

    def chances(self, costs: ArrayLike, limit: float) -> Floats:
        """For a user with each cost, return the chance that their true rate exceeds `limit`."""
        fit, counts, rate = (
            self.fit,
            self.noise.counts(np.asarray(costs, np.float64)),
            self._fitted(limit),
        )
        if self.close_up and self.close_up.limit == limit:
            fit, rate = self.close_up.fit, CLOSE_UP_AT
            counts = np.maximum(np.sqrt(counts) - self.close_up.shift, 0) ** 2
        whole = np.minimum(counts, _MOST).astype(np.int64)
        if not np.count_nonzero(whole != counts):
            return fit.heavy_probability(whole, rate)
        below, above = fit.heavy_probability(np.array([whole, whole + 1]), rate)
        return np.asarray(below + (above - below) * (counts % 1))

    def users_above(
        self, limit: float, chances: Floats | None = None, users: Floats | None = None
    ) -> Estimate | None:
        """Add up everyone's chances, the unseen users' too. It is None if too little is known.

        A caller who knows more of some users gives all `chances`, and how many `users` have each.
        """
        if chances is None or users is None:
            costs, users = self.usage.costs, self.usage.users
            chances = np.maximum(self.chances(costs, limit), costs > self.far)
        value, doubt, certain = _summed(chances, users)
        rate, visits = self._fitted(limit), self.fit.sample_rate * self.noise.visits_in_a_count
        if self.close_up and self.close_up.limit == limit:
            own = self.close_up.fit.estimate_users_above(CLOSE_UP_AT)
        else:
            own = self.fit.estimate_users_above(rate)
        if own is None:
            if rate * visits < NEVER_UNSEEN and not certain:
                return None
            reach = _Z_90 * math.sqrt(doubt)
            own = Estimate(value, value - reach, value + reach)
        elif rate * visits < 4 * NEVER_UNSEEN:
            rates = self.fit.rates
            value += float(self.fit.multiplicities.dot(np.exp(rates * -visits) * (rates > rate)))
        wider = self.noise.widening
        low, high = (round(value + wider * (bound - own.value)) for bound in (own.low, own.high))
        return Estimate(value, min(max(float(low), certain), value), max(float(high), value))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Return quantiles of the true rate among the users who act in a window."""
        sample_rate, usage = self.fit.sample_rate, self.usage
        means = self.fit.rates * sample_rate
        acting = -np.expm1(means * (-self.noise.visits_in_a_count / sample_rate))
        crowd = self.noise.costs(means), self.fit.multiplicities * acting
        if self.close_up:
            fit = self.close_up.fit
            kept = fit.rates > NEAR**2  # Lower, it is cut short.
            closer = self.noise.costs((np.sqrt(fit.rates[kept]) + self.close_up.shift) ** 2)
            crowd = _with_busiest(*crowd, closer, fit.multiplicities[kept])
        if usage.costs[0] > self.far:
            far = usage.costs > self.far
            crowd = _with_busiest(*crowd, usage.costs[far], usage.users[far])
        quantiles = np.array(levels, np.float64)
        if quantiles.ndim != 1 or not all(0 <= level <= 1 for level in quantiles.tolist()):
            raise ValueError(f"levels must be a list of numbers from 0 to 1, not {quantiles}")
        multiset.to_quantiles(*crowd, quantiles)
        return quantiles / sample_rate

    def _fitted(self, rate: float) -> float:
        """Return a rate of cost in the fit's own unit."""
        return self.noise.counts(rate * self.fit.sample_rate) / self.fit.sample_rate


class _CloseUp(NamedTuple):
    """A fit of (sqrt(count) - shift)^2. A Poisson count's root has the same noise at any mean."""

    limit: float
    shift: float
    fit: Fit


_MOST = 2.0**40  # a higher count would change no chance, and their sum could overflow


def _with_busiest(
    rates: Floats, users: Floats, busiest: Floats, theirs: Floats
) -> tuple[Floats, Floats]:
    """Put these rates, and their users, in place of as many of a multiset's highest."""
    others = np.minimum(np.maximum(users.cumsum() - multiset.total(theirs), 0), users)
    return multiset.merged(np.concatenate([busiest, rates]), np.concatenate([theirs, others]))


def _rounded(counts: Floats, users: Floats) -> Profile:
    """Share each count's users between the whole numbers on either side, so that its mean stays."""
    whole, sizes = np.empty(2 * len(counts), np.int64), np.empty(2 * len(counts), np.int64)
    kept = _round(np.minimum(counts, _MOST), users, whole, sizes)
    return Profile(whole[:kept][::-1].copy(), sizes[:kept][::-1].copy())


@loop
def _round(counts: Floats, users: Floats, whole: Ints, sizes: Ints) -> int:
    """Write whole counts, descending as `counts` do, and their users. Returns how many there are.

    The users at or above each count are rounded, so that the errors do not add up.
    """
    kept, placed, passed, i = 0, 0, 0.0, 0
    while i < len(counts):
        floor, up, down = int(counts[i]), 0.0, 0.0
        while i < len(counts) and int(counts[i]) == floor:
            share = counts[i] - floor
            up, down, i = up + users[i] * share, down + users[i] * (1 - share), i + 1
        for count, size in ((floor + 1, up), (floor, down)):
            passed += size
            if not kept or whole[kept - 1] != count:
                whole[kept], sizes[kept], kept = count, 0, kept + 1
            reached = max(int(passed + 0.5), int(count <= 1))  # Someone has a count above zero.
            sizes[kept - 1], placed = sizes[kept - 1] + reached - placed, reached
    return kept


@loop
def _summed(chances: Floats, users: Floats) -> tuple[float, float, float]:
    """Return the expected number of successes, its variance, and how many are certain."""
    mean = variance = certain = 0.0
    for i in range(len(chances)):
        mean += users[i] * chances[i]
        variance += users[i] * chances[i] * (1 - chances[i])
        certain += users[i] * (chances[i] == 1)
    return max(mean, 0.0), max(variance, 0.0), certain
