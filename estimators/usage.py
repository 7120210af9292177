"""What each user cost in a window, taken as it stands: top shares, and what a limit would do."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from estimators import multiset
from estimators.compiled import loop
from estimators.profile import Floats, Profile

FEWEST_HIT = 2  # a limit that hits fewer says more about one user than about the crowd


class Effect(NamedTuple):
    """The users who cost more than a limit, and the share of all cost that lies above it."""

    limit: float
    users_hit: float
    traffic_shed: float


@dataclass(frozen=True, eq=False)
class Usage:
    """`users[i]` users cost `costs[i]` each. Costs descend, and are counts or sums of weights.

    >>> usage = Usage.of([1, 1, 2, 6, 10])
    >>> usage.effects([4]), usage.top_share(0.2)
    ([Effect(limit=4.0, users_hit=2.0, traffic_shed=0.4)], 0.5)
    """

    costs: Floats
    users: Floats

    @classmethod
    def of(cls, costs: "ArrayLike | Profile", users: ArrayLike | None = None) -> Self:
        """Take a Profile, or one cost for each user, or costs and how many `users` have each."""
        if isinstance(costs, Profile):
            counts, prevalences = costs.counts[::-1], costs.prevalences[::-1]
            return cls(counts.astype(np.float64), prevalences.astype(np.float64))
        values = np.asarray(costs, np.float64)
        sizes = np.ones(values.shape) if users is None else np.asarray(users, np.float64)
        if values.ndim != 1 or values.shape != sizes.shape:
            raise ValueError("costs and users must be flat and of one length")
        if not ((values >= 0) & (sizes >= 0) & np.isfinite(values + sizes)).all():
            raise ValueError("costs and users must be finite and not negative")
        order = np.flatnonzero(sizes)
        order = order[np.argsort(-values[order], kind="stable")]
        return cls(values[order], sizes[order])

    @cached_property
    def size(self) -> float:
        """The number of users."""
        return multiset.total(self.users)

    def top_share(self, fraction: float) -> float:
        """Return the share of all cost that is due to the costliest `fraction` of the users.

        The fraction is rounded up to whole users. It is NaN if nothing cost anything.
        """
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be between 0 and 1, not {fraction}")
        busiest = math.ceil(round(fraction * self.size, 6))
        return multiset.top_share(self.costs, self.users, float(busiest))

    def effects(self, limits: ArrayLike) -> list[Effect]:
        """Return what each limit on a user's cost in the window would have done."""
        asked = np.array(limits, np.float64).ravel()
        listed, above = asked.tolist(), np.empty((len(asked), 2))
        if not all(limit >= 0 for limit in listed):
            raise ValueError(f"limits must be zero or more, not {listed}")
        _above(self.costs, self.users, asked, above)
        return [Effect(limit, *each) for limit, each in zip(listed, above.tolist(), strict=True)]

    def limit_hitting(self, one_in: int) -> float | None:
        """Return the lowest limit that hits at most one user in so many, or None if users are few.

        >>> Usage.of(range(1, 201)).limit_hitting(100), Usage.of(range(1, 201)).limit_hitting(1000)
        (198.0, None)
        """
        if one_in < 2:
            raise ValueError(f"one_in must be 2 or more, not {one_in}")
        hit = self.size // one_in
        return multiset.at_rank(self.costs, self.users, hit) if hit >= FEWEST_HIT else None


@loop
def _above(costs: Floats, users: Floats, limits: Floats, above: Floats) -> None:
    """Fill each limit's row of `above` with the users over it, and the share of cost over it."""
    total = 0.0
    for j in range(len(costs)):
        total += costs[j] * users[j]
    for i in range(len(limits)):
        hit, shed, j = 0.0, 0.0, 0
        while j < len(costs) and costs[j] > limits[i]:
            hit, shed, j = hit + users[j], shed + users[j] * (costs[j] - limits[i]), j + 1
        above[i, 0], above[i, 1] = hit, shed / total if shed else 0.0
