"""How much more a user's cost varies than a Poisson count would: by visits, and by weights."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from estimators.attendance import Attendance
from estimators.compiled import kernel, loop
from estimators.multiset import at_rank
from estimators.profile import Floats, Ints, Profile
from estimators.usage import Usage

C = TypeVar("C", float, Floats)

FEWEST_SLOTS = 3  # fewer cannot tell steady use from a burst
STEADY_DISPERSION = 1.5  # up to this, counts are taken to be Poisson, which saves a fit
# Of the users. Where they are alike, fewer visit once than their counts imply. More lets a swarm
# pass for visits.
ONCE_SLACK = 0.02
SATURATED = 0.9  # where users fill this share of the parts, their absences say too little
FEWEST_ROWS = 5  # users, whose median is not swayed by an attacker or two
MOST_GROWTH = 0.75  # at 1, no cost would be better known than the middle one, however large
# A Poisson count stands for a cost less well the more skewed the weights are. Past this spread of
# weights, which a log standard deviation of 1 gives, intervals widen by so much for each unit.
# More covers more skewed weights, and is wider than needed for the less skewed.
EVEN_SPREAD, WIDENING = 1.5, 0.25
_VISITS = np.geomspace(1, 100, 4096)  # in events; presence cannot tell longer ones apart


class Weights(NamedTuple):
    """`users[i]` users each cost `costs[i]` in `events[i]` events. `spread` is `weight_spread`."""

    costs: Floats
    events: Floats
    users: Floats
    spread: float


class Noise(NamedTuple):
    """How a user's cost varies from one window to the next while their true rate stays.

    A cost is a compound Poisson sum. Its variance is its mean, times the mean `weight` of an event,
    times `dispersion + weight_spread`. Costly users tend to have longer visits and costlier events,
    so above the `middle` cost it is also multiplied by `(cost / middle) ** growth`.

    >>> Noise(dispersion=9).counts(45.0), Noise(weight=100, weight_spread=1).costs(5.0)
    (5.0, 1000.0)
    """

    dispersion: float = 1.0  # the variance of a user's events over their mean
    weight_spread: float = 0.0
    weight: float = 1.0
    growth: float = 0.0
    middle: float = 1.0

    @classmethod
    def of(
        cls,
        profile: Profile,
        attendance: Attendance,
        weights: Weights | None = None,
        by_part: Ints | None = None,
    ) -> "Noise":
        """Measure the noise of a window's middle users and of its costliest tenth.

        `profile` has the events of the users in `attendance`. Someone must have cost something.
        `by_part` has some users' events in each part, which show visits where all are too busy to
        be absent from any.
        """
        found, present = dispersion(profile, attendance), attendance.present()
        parts, presences = busy_parts(present)
        filled = presences / max(parts * profile.users, 1)
        if by_part is not None and found <= STEADY_DISPERSION and filled > SATURATED:
            found = _dispersion_over_parts(by_part[:, present > 0])
        busy = cls(found, weights.spread if weights else 0.0)
        if weights:
            (middle, lighter), (top, weight) = _mean_weights(weights)
        elif busy.excess == 1:
            return busy
        else:
            usage, lighter, weight = Usage.of(profile), 1.0, 1.0
            middle, top = (at_rank(usage.costs, usage.users, usage.size / n) for n in (2, 20))
        # One geometric visit in s has a single event, which bounds the s of light users.
        once = attendance.visited_once()
        visit = max((once + 2 * math.sqrt(once) + 1) / max(_singles(profile), 1e-9), 1)
        light = busy._replace(dispersion=min(busy.dispersion, 2 * visit - 1))
        ratio = weight * busy.excess / (lighter * light.excess)
        growth = math.log(ratio) / math.log(top / middle) if top > middle else 0.0
        growth = min(max(growth, 0.0), MOST_GROWTH)
        return busy._replace(weight=weight * (middle / top) ** growth, growth=growth, middle=middle)

    def counts(self, costs: C) -> C:
        """Return the Poisson counts that are as strong evidence as these costs.

        This is Wedderburn's quasi-likelihood. With `growth`, a cost is first shortened so that its
        root has the same noise as that of the `middle` cost.
        """
        if self.growth:
            power, roots = 1 - self.growth, (costs / self.middle) ** 0.5
            roots = np.minimum(roots, 1) + (np.maximum(roots, 1) ** power - 1) / power
            costs = self.middle * roots**2
        return costs / (self.weight * self.excess)

    def costs(self, counts: C) -> C:
        """Invert `counts`."""
        costs = counts * (self.weight * self.excess)
        if self.growth:
            power, roots = 1 - self.growth, (costs / self.middle) ** 0.5
            roots = np.minimum(roots, 1) * (1 + power * np.maximum(roots - 1, 0)) ** (1 / power)
            costs = self.middle * roots**2
        return costs

    @property
    def excess(self) -> float:
        """The events that are as strong evidence as one of a Poisson user."""
        total = self.dispersion + self.weight_spread
        return total if total > STEADY_DISPERSION else 1.0

    @property
    def widening(self) -> float:
        """The factor on an interval's width for skewed weights. Long visits even them out."""
        return 1 + WIDENING * max(self.weight_spread - EVEN_SPREAD, 0) / math.sqrt(self.dispersion)

    @property
    def visits_in_a_count(self) -> float:
        return max(2 * self.excess / (self.dispersion + 1), 1.0)


def _mean_weights(weights: Weights) -> list[tuple[float, float]]:
    """Return the cost and the mean weight of the middle half of the users, and of the top tenth.

    They are medians, so that no outlier moves them.
    """
    order = np.argsort(weights.costs)[np.count_nonzero(weights.costs == 0) :]
    costs, below = weights.costs[order], weights.users[order].cumsum()
    means, points = costs / weights.events[order], []
    by_mean, ranks = means.argsort(), np.append(0.0, below / below[-1])
    for least, most in ((0.25, 0.75), (0.9, 1.0)):
        within = np.minimum(np.maximum(ranks, least), most)
        shares = within[1:] - within[:-1]
        points.append((_median(costs, shares), _median(means[by_mean], shares[by_mean])))
    return points


def _median(ascending: Floats, shares: Floats) -> float:
    below = shares.cumsum()
    return float(ascending[below.searchsorted(below[-1] / 2)])


def dispersion(profile: Profile, attendance: Attendance) -> float:
    """Return the variance of a user's count over its mean: 1 for Poisson users, more for sessions.

    Users who act in visits are present in fewer parts than their counts imply. The mean visit s
    is the one that explains the presence seen, and geometric visits have a dispersion of 2s - 1.
    A swarm that has just arrived is absent from many parts too, so s is also held to what the
    number of users who visited only once allows. Nor can a visit outlast a user's events.
    """
    once = attendance.visited_once()
    most_once = once + 2 * math.sqrt(once * max(1 - once / max(profile.users, 1), 0) + 1)
    most_once += ONCE_SLACK * profile.users
    counts, prevalences, singles = profile.counts, profile.prevalences, _singles(profile)
    found = _dispersion(counts, prevalences, attendance.present(), most_once, _VISITS)
    if found == 1:
        return found
    return min(found, 2 * (profile.events - singles) / max(profile.users - singles, 1) - 1)


def _dispersion_over_parts(by_part: Ints) -> float:
    """Return the median user's chi-squared against the usual shares, over that of Poisson users."""
    rows, freedom = by_part[by_part.all(axis=1)], by_part.shape[1] - 1
    if len(rows) < FEWEST_ROWS or freedom < FEWEST_SLOTS:
        return 1.0
    events = rows.sum(axis=1, keepdims=True)
    shares = np.median(rows / events, axis=0)
    expected = events * shares / shares.sum()
    squares = np.median(((rows - expected) ** 2 / expected).sum(axis=1))
    return max(float(squares) / (freedom * (1 - 2 / (9 * freedom)) ** 3), 1.0)


def _singles(profile: Profile) -> int:
    return int(profile.prevalences[0]) if profile.users and profile.counts[0] == 1 else 0


@kernel
def _dispersion(
    counts: Ints, prevalences: Ints, present: Ints, most_once: float, visits: Floats
) -> float:
    busy, total = busy_parts(present)
    if busy < FEWEST_SLOTS or _parts_filled(counts, prevalences, present, 1.0) <= 1.01 * total:
        return 1.0
    low, high = 0, len(visits) - 1
    while low < high:
        middle = (low + high) // 2
        crowd = counts, prevalences, present, visits[middle]
        if _parts_filled(*crowd) > total and _visiting_once(*crowd) < most_once:
            low = middle + 1
        else:
            high = middle
    return 2 * float(visits[low]) - 1


@loop
def busy_parts(present: Ints) -> tuple[int, int]:
    """Return the number of parts that have users, and the sum of those users."""
    busy = total = 0
    for users in present:
        busy, total = busy + (users > 0), total + users
    return busy, total


@loop
def _parts_filled(counts: Ints, prevalences: Ints, present: Ints, visit: float) -> float:
    """Sum the parts in which users are expected, if their visits have this mean length."""
    total, users, filled = busy_parts(present)[1], 0, 0.0
    for i in range(len(counts)):
        users += prevalences[i]
    for each in present:
        filled += users - _confined(counts, prevalences, 1 - each / total, visit)
    return filled


@loop
def _visiting_once(counts: Ints, prevalences: Ints, present: Ints, visit: float) -> float:
    """Count the users who are expected only in one part, or in two neighbours."""
    total, once = busy_parts(present)[1], 0.0
    for part in range(1, len(present)):
        once += _confined(counts, prevalences, (present[part - 1] + present[part]) / total, visit)
        if part > 1:
            once -= _confined(counts, prevalences, present[part - 1] / total, visit)
    return once


@loop
def _confined(counts: Ints, prevalences: Ints, share: float, visit: float) -> float:
    """Count the users who are expected to have all their events in this share of the window.

    A user's first event opens a visit, and each later one does with a chance of `1 / visit`.
    """
    chance, count, users = share, 1, 0.0
    for i in range(len(counts)):
        if chance < 1e-17:
            break
        chance, count = chance * (1 - (1 - share) / visit) ** (counts[i] - count), counts[i]
        users += prevalences[i] * chance
    return users


def weight_spread(users: Ints, counts: Ints, costs: Floats) -> float:
    """Return the variance of the weights within one user's events, over their mean squared.

    Row i says that the user numbered `users[i]` had `counts[i]` events, which cost `costs[i]`, in
    some stretch of time. Each user with several rows has one vote, however many their events.

    >>> weight_spread(np.array([0, 0, 1]), np.array([1, 1, 9]), np.array([1.0, 3.0, 500.0]))
    0.5
    """
    rows, events, cost = (np.bincount(users, each) for each in (None, counts, costs))
    known = (rows > 1) & (cost > 0)
    if not known.any():
        return 0.0
    mean = np.where(known, cost, 1) / np.maximum(events, 1)
    squares = np.bincount(users, (costs / mean[users] - counts) ** 2 / np.maximum(counts, 1))
    return float(np.mean(squares[known] / (rows[known] - 1)))
