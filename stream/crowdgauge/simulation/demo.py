"""The demo's stream: the story as a source, with some history behind it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crowdgauge.config.model import Stream
from crowdgauge.config.units import Duration, Limit
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.text import Text
from crowdgauge.simulation.crowd import Crowd
from crowdgauge.simulation.story import RATE, USERS, Story
from crowdgauge.sources.source import Status

DEMO = Stream(
    name="demo",
    file=("simulated",),
    user="user",
    symbol="action",
    time="ts",
    window=(Duration("1m"),),
    heavy=(Limit("200/m"),),
    top=6,
)
_SEED = 1
_HISTORY = 6 * DEMO.windows[0].micros  # so that forecasts have a track record from the start


@dataclass(frozen=True, slots=True, kw_only=True)
class DemoStatus(Status):
    story: Story


class DemoSource:
    """A source that plays the story from when it is made. `clock` gives epoch microseconds."""

    format = "json"

    def __init__(self, clock: Callable[[], int] = lambda: time.time_ns() // 1000) -> None:
        self._clock, opening = clock, clock()
        story = Story(Crowd(USERS, RATE.per_second, "lognormal", _SEED), opening, _SEED)
        self.status = DemoStatus(caught_up=True, story=story)
        self._until = opening - _HISTORY

    def read(self, timeout: float) -> Chunk:
        time.sleep(timeout)
        now = max(self._until, self._clock())
        # After a laptop's night asleep, only the last minutes are worth making up.
        start, self._until = max(self._until, now - _HISTORY), now
        events = self.status.story.events(start, now)
        count = len(events.times)
        records = Text.of(events.lines())
        return Chunk(records, np.zeros(count, np.int32), events.times, np.zeros(count, np.uint8))

    def close(self) -> None:
        pass
