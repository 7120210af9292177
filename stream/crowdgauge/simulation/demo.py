"""The demo's stream: weeks of ordinary traffic as a backlog, then the story, on a fast clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crowdgauge.config.model import Stream
from crowdgauge.config.units import SECOND, Duration, Limit
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.text import Ints, Text
from crowdgauge.simulation.crowd import FIXED_START, Crowd, Floats
from crowdgauge.simulation.story import LIMIT, RATE, USERS, WINDOW_BEATS, Story
from crowdgauge.sources.source import Status

# A beat of the story takes a real second. A longer window has fewer steps of history to learn from,
# so the demo starts sooner.
_WINDOW = Duration("4h")
SPEED = _WINDOW.micros // (WINDOW_BEATS * SECOND)
DEMO = Stream(
    name="demo",
    file=("simulated",),
    user="user",
    symbol="action",
    time="ts",
    weight="tokens",
    group_by="tenant",
    window=(_WINDOW,),
    heavy=(Limit(f"{LIMIT}/{_WINDOW}"),),
    top=6,
)
_HOUR, _DAY = 3600 * SECOND, 86400 * SECOND
HISTORY = 14 * _DAY  # each day of it delays the start
OPENING = FIXED_START + 15 * _DAY + 6 * _HOUR  # a Tuesday, at 06:00 UTC
_SEED = 1
# Events are drawn in whole ticks, so they are the same however the reads fall.
_TICK, _BACKLOG_TICK = SPEED * SECOND // 5, _DAY
_MOST_TICKS = 10  # in one read; past that, as when a laptop sleeps, the story waits


def busyness(times: Ints) -> Floats:
    """Traffic peaks at 14:00 UTC, and nights have 40% of that. Weekends have half as much."""
    days = (times - FIXED_START) / _DAY
    daylight = np.sin(np.pi * (days - 2 / 24)) ** 2
    return np.asarray((0.4 + 0.6 * daylight) * np.where(days % 7 >= 5, 0.5, 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class DemoStatus(Status):
    story: Story


class DemoSource:
    """The story begins once the backlog has been read. `clock` gives real seconds."""

    format = "json"

    def __init__(self, clock: Callable[[], float] = time.monotonic, history: int = HISTORY) -> None:
        crowd = Crowd(USERS, RATE.per_second / SPEED, "lognormal", _SEED)
        self.status = DemoStatus(story=Story(crowd, OPENING, _SEED, SPEED * SECOND, busyness))
        self._clock, self._now = clock, OPENING - history
        self._played_at = clock()

    def now(self) -> int:
        return max(self._now, OPENING)

    def read(self, timeout: float) -> Chunk | None:
        if self._now < OPENING:
            return self._play([min(self._now + _BACKLOG_TICK, OPENING)])
        if not self.status.caught_up:
            self.status, self._played_at = replace(self.status, caught_up=True), self._clock()
        time.sleep(timeout)
        due = round((self._clock() - self._played_at) * SPEED * SECOND) // _TICK
        self._played_at += due * _TICK / (SPEED * SECOND)
        ends = [self._now + (tick + 1) * _TICK for tick in range(min(due, _MOST_TICKS))]
        return self._play(ends) if ends else None

    def close(self) -> None:
        pass

    def _play(self, ends: list[int]) -> Chunk:
        parts = list(map(self.status.story.events, [self._now, *ends], ends))
        self._now, times = ends[-1], np.concatenate([part.times for part in parts])
        records = Text.of([line for part in parts for line in part.lines()])
        partitions, outcomes = np.zeros(len(times), np.int32), np.zeros(len(times), np.uint8)
        return Chunk(records, partitions, times, outcomes, backlog=self._now <= OPENING)
