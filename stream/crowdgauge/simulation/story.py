"""A crowd meets a costly key, a swarm, a loop and a silent tenant, over and over.

The story is timed in beats, each a sixtieth of the window that it is meant to be watched through.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from crowdgauge.config.units import SECOND, Rate
from crowdgauge.decode.text import Ints
from crowdgauge.simulation.crowd import ACTIONS, TENANTS, Crowd, Events, Floats, tenants_of

USERS, RATE = (
    5000,
    Rate("100/s"),
)  # of the crowd that the scenes are written for, at a beat a second
WINDOW_BEATS, ROUND_BEATS = 60, 300
LIMIT = 60_000  # tokens in a window, which is over twice what the crowd's busiest user spends
TOKENS = {"view": 100, "search": 400, "cart": 60, "buy": 150, "login": 20}  # each one's median
_SILENCED = ("birch", "cedar", "elm")  # in turn, so that no silence becomes usual


@dataclass(frozen=True, slots=True)
class Newcomers:
    """Users who act in one scene alone, and are new in each round."""

    count: int
    pace: float  # each one's events in a beat
    actions: Mapping[str, float]
    dearness: float = 1  # their events cost so many times the usual


@dataclass(frozen=True, slots=True)
class Scene:
    start: int  # in beats from the start of a round; it lasts until the next one
    title: str
    line: str
    newcomers: Newcomers | None = None
    silence: bool = False


SCENES = (
    Scene(
        0,
        "A steady crowd",
        "Seven tenants use a simulated API that bills by the token. Nothing is wrong yet.",
    ),
    Scene(
        5,
        "A costly key",
        "A new key sends fewer requests than the busiest user, but each costs 60 times the usual. "
        "Only its tokens give it away.",
        Newcomers(1, 1, {"search": 0.5, "view": 0.5}, dearness=60),
    ),
    Scene(
        40,
        "A swarm",
        "The key is revoked. Now 100 new ids arrive together, each far under the limit, so no "
        "limit would stop them.",
        Newcomers(100, 0.5, {"search": 0.4, "view": 0.6}),
    ),
    Scene(
        75,
        "A loop",
        "The swarm leaves. One client is stuck, and sends the same purchase again and again, "
        "though under the limit.",
        Newcomers(1, 2, {"buy": 1}),
    ),
    Scene(
        145,
        "A silent tenant",
        "The client is fixed. One tenant can no longer connect. Total traffic looks nearly normal, "
        "but history knows that tenant's usual users.",
        silence=True,
    ),
    Scene(
        210,
        "Recovery",
        "The tenant is back. Each incident closes by itself once its window looks usual. Then the "
        "story starts again.",
    ),
)
_ENDS = (*(scene.start for scene in SCENES[1:]), ROUND_BEATS)
_CAST_ENDS = np.cumsum([scene.newcomers.count if scene.newcomers else 0 for scene in SCENES])


class Story:
    """Plays the scenes in rounds, the first at `opening`. Before that, nothing is wrong.

    `beat` is in microseconds. `busyness` gives the share of its rates at which the crowd acts, for
    each of some times.
    """

    def __init__(
        self,
        crowd: Crowd,
        opening: int,
        seed: int,
        beat: int = SECOND,
        busyness: Callable[[Ints], Floats] = lambda times: np.ones(len(times)),
    ) -> None:
        self.opening, self._crowd, self._beat, self._busyness = opening, crowd, beat, busyness
        self._random = np.random.default_rng([seed, 1])

    def scene_at(self, time: int) -> tuple[int, float]:
        """Return the index of the scene at this time, and the share of it that has passed."""
        _, index, end = self._locate(time)
        length = (_ENDS[index] - SCENES[index].start) * self._beat
        return index, max(0, 1 - (end - time) / length)

    def cast(self, scene: Scene, round_: int) -> Ints:
        """Return the scene's newcomers in a round. They are numbered on from the crowd."""
        end = len(self._crowd.rates) + round_ * _CAST_ENDS[-1] + _CAST_ENDS[SCENES.index(scene)]
        return np.arange(end - (scene.newcomers.count if scene.newcomers else 0), end)

    def silent_tenant(self, scene: Scene, round_: int) -> str | None:
        return _SILENCED[round_ % len(_SILENCED)] if scene.silence else None

    def events(self, start: int, end: int) -> Events:
        """Draw the events from `start` to just before `end`, which is later, in time order."""
        stretches = self._stretches(start, end)
        return Events.merged([part for stretch in stretches for part in self._play(*stretch)])

    def expected_users(self, start: int, end: int) -> float:
        """Return how many users are expected to act in the span, from the rates and not events."""
        seconds, newcomers = np.zeros(len(TENANTS)), 0.0
        for scene, round_, since, until in self._stretches(start, end):
            busy = self._busyness(np.linspace(since, until, 50).astype(np.int64)).mean()
            seconds += self._heard(scene, round_) * busy * (until - since) / SECOND
            if new := scene.newcomers:
                newcomers -= new.count * np.expm1(-new.pace * (until - since) / self._beat)
        rates = self._crowd.rates
        return float(
            newcomers - np.expm1(-rates * seconds[tenants_of(np.arange(len(rates)))]).sum()
        )

    def _locate(self, time: int) -> tuple[int, int, int]:
        """Return the round and the index of the scene at this time, and when that scene ends."""
        round_ = max(0, (time - self.opening) // (ROUND_BEATS * self._beat))
        ends = (self.opening + (round_ * ROUND_BEATS + beats) * self._beat for beats in _ENDS)
        return next((round_, index, end) for index, end in enumerate(ends) if time < end)

    def _stretches(self, start: int, end: int) -> Iterator[tuple[Scene, int, int, int]]:
        while start < end:
            round_, index, scene_end = self._locate(start)
            yield SCENES[index], round_, start, min(end, scene_end)
            start = scene_end

    def _heard(self, scene: Scene, round_: int) -> Ints:
        """Return 1 for each tenant that can connect, and 0 for one that cannot."""
        return np.array([each != self.silent_tenant(scene, round_) for each in TENANTS], np.int64)

    def _play(self, scene: Scene, round_: int, start: int, end: int) -> Iterator[Events]:
        random, events = self._random, self._crowd.events(start, end)
        chances = (
            self._busyness(events.times) * self._heard(scene, round_)[tenants_of(events.users)]
        )
        yield self._priced(events[random.random(len(chances)) < chances])
        if new := scene.newcomers:
            count = random.poisson(new.count * new.pace * (end - start) / self._beat)
            users, shares = self.cast(scene, round_), [new.actions.get(a, 0) for a in ACTIONS]
            times, actors = random.integers(start, end, count), random.choice(users, count)
            actions = random.choice(len(ACTIONS), count, p=shares)
            yield self._priced(Events(times, actors, actions), new.dearness)

    def _priced(self, events: Events, dearness: float = 1) -> Events:
        medians = dearness * np.array([TOKENS[action] for action in ACTIONS])[events.actions]
        tokens = np.ceil(self._random.lognormal(np.log(medians), 0.4)).astype(np.int64)
        return replace(events, tokens=tokens)
