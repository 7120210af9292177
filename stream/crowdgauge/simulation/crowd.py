"""A crowd of Poisson users with known rates, and the events that it makes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Ints, Rows

Floats: TypeAlias = NDArray[np.float64]

FIXED_START = 1_704_067_200 * SECOND  # 2024-01-01, so that a seed always gives the same bytes
ACTIONS = {"view": 0.55, "search": 0.25, "cart": 0.12, "buy": 0.05, "login": 0.03}
REGIONS = ("eu", "us", "asia")
# Each has so many of every 20 users.
TENANTS = {"alder": 5, "birch": 4, "cedar": 3, "elm": 3, "fir": 2, "hazel": 2, "larch": 1}
_TENANT_PLACES = np.repeat(np.arange(len(TENANTS)), [*TENANTS.values()])
# Relative rates, from each user's rank as a share of all ranks, busiest first.
SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "lognormal": lambda rank: np.exp(-1.5 * scipy.special.ndtri(rank)),
    "zipf": lambda rank: 1 / (rank + rank[0]),
    "uniform": lambda rank: np.ones_like(rank),
    "two-levels": lambda rank: np.where(rank < 0.5, 4.0, 1.0),
    "gamma": lambda rank: np.asarray(scipy.special.gammainccinv(0.5, rank), float),
}


def name_of(user: int) -> bytes:
    return b"user-%d" % (user + 1)


def tenants_of(users: Ints) -> Ints:
    """Return each user's place in TENANTS."""
    return _TENANT_PLACES[users % len(_TENANT_PLACES)]


@dataclass(frozen=True, slots=True)
class Events:
    times: Ints
    users: Ints
    actions: Ints
    tokens: Ints | None = None  # what each cost, in the story

    def __getitem__(self, rows: Rows) -> "Events":
        tokens = None if self.tokens is None else self.tokens[rows]
        return Events(self.times[rows], self.users[rows], self.actions[rows], tokens)

    @staticmethod
    def merged(parts: Sequence["Events"]) -> "Events":
        """Join parts that have tokens, in time order. Events of one instant keep their order."""
        columns = zip(*((p.times, p.users, p.actions, p.tokens) for p in parts), strict=True)
        joined = Events(*map(np.concatenate, columns))
        return joined[np.argsort(joined.times, kind="stable")]

    def lines(self) -> list[bytes]:
        """Return each event as a JSON document, with its time in milliseconds."""
        layout = b'{"ts":%d,"user":"user-%d","action":"%s","region":"%s"'
        columns = [
            self.times // 1000,
            self.users + 1,
            _spelled(ACTIONS, self.actions),
            _spelled(REGIONS, self.users % len(REGIONS)),
        ]
        if self.tokens is not None:
            layout += b',"tenant":"%s","tokens":%d'
            columns += [_spelled(TENANTS, tenants_of(self.users)), self.tokens]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return list(map((layout + b"}").__mod__, rows))


def _spelled(names: Iterable[str], places: Ints) -> NDArray[np.object_]:
    return np.array([name.encode() for name in names], object)[places]


class Crowd:
    """Users who act at steady rates. `rates[i]` is that of user-(i+1), in events a second."""

    def __init__(self, users: int, per_second: float, shape: str, seed: int) -> None:
        weights = SHAPES[shape]((np.arange(users) + 0.5) / users)
        self.rates: Floats = per_second * weights / weights.sum()
        self._cumulative = np.cumsum(self.rates)
        self._random = np.random.default_rng(seed)

    def events(self, start: int, end: int) -> Events:
        """Draw the events from `start` to just before `end`. Each action is drawn independently."""
        total = self._cumulative[-1]
        count = self._random.poisson(total * (end - start) / SECOND)
        times = np.sort(self._random.integers(start, max(end, start + 1), count))
        users = np.searchsorted(self._cumulative, self._random.random(count) * total)
        return Events(times, users, self._random.choice(len(ACTIONS), count, p=[*ACTIONS.values()]))

    def seen_within(self, seconds: float) -> float:
        """Return how many users are expected to act within this many seconds."""
        return float(-np.expm1(-self.rates * seconds).sum())
