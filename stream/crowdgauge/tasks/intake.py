"""Turns the decoded Chunks of an endless input into the events that count, by their times."""

from dataclasses import astuple, replace

import numpy as np

from crowdgauge.config.model import Stream
from crowdgauge.decode.batch import Batch, Chunk
from crowdgauge.decode.decoded import Decoded
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.repeated_hour import RepeatedHour
from crowdgauge.decode.text import Ints
from crowdgauge.state.format import State
from crowdgauge.store.ring import NEVER
from crowdgauge.watermarks.fast_clock import FastClock
from crowdgauge.watermarks.pace import Pace
from crowdgauge.watermarks.tracker import TOLERANCE, WatermarkTracker

# A pipe that opens with this many records at once is being given a file, and not live events.
_PIPED_BACKLOG = 2000


class Intake:
    """Pass each Chunk to `take`, and its result to `admit`. The wall clock is given as `now`."""

    def __init__(self, config: Stream, decoder: Decoder) -> None:
        self._config, self.decoder = config, decoder
        lengths = [window.micros for window in config.windows]
        self.watermarks = WatermarkTracker(lengths, config.grace.micros)
        # Filtered records move time too, so a sample from before the filter is judged here.
        self._unfiltered = WatermarkTracker(lengths, config.grace.micros)
        self._hours, self.fast_clock = RepeatedHour(), FastClock(max(*lengths, TOLERANCE))
        # How the newest record came, and how the latest Chunk did.
        self.pace = self.latest = Pace()
        self.now, self.has_idled = NEVER, False
        # The partitions that lost records and have had none since, and when each loss was noticed.
        self._gaps: dict[int, int] = {}
        self._gaps_closed_at = NEVER

    @property
    def complete_from(self) -> int:
        """The time before which records were lost."""
        return max([self._gaps_closed_at, *self._gaps.values()])

    @property
    def holds_any(self) -> bool:
        """Whether some records wait for others to bear out their times."""
        return self.watermarks.held is not None or self._unfiltered.held is not None

    def take(self, chunk: Chunk, decoded: Decoded, now: int, is_first: bool) -> tuple[Batch, Batch]:
        """Return the events, and a sample of times from before the filter."""
        self._gaps, self.now = self._gaps | dict.fromkeys(chunk.gaps, now), now
        arrived = int(chunk.times[-1]) if len(chunk.times) else now
        if self._config.kafka:
            backlog = not self.has_idled
        else:
            backlog = chunk.backlog or (len(chunk.times) >= _PIPED_BACKLOG and is_first)
        events, sample = decoded.settle(self._hours, None if backlog else arrived)
        if len(events) or len(sample):
            written_by = min(arrived, now) if chunk.backlog else now
            self.latest = Pace(heard_at=written_by, backlog=backlog)
            self.fast_clock.note((sample if len(sample) else events).times, written_by, now)
        return events, sample

    def admit(self, events: Batch, sample: Batch, clock: int = NEVER) -> tuple[Batch, Ints]:
        """Judge the times of both, and return the events to count with the outcomes of all."""
        tracker, backlog, newest = self.watermarks, self.latest.backlog, NEVER
        if self._config.filter:
            sample, _ = self._unfiltered.admit(sample, self.now, backlog, (tracker.earliest, clock))
            newest = int(sample.times.max(initial=NEVER))
        vouched = self._unfiltered.earliest, max(clock, newest)
        events, outcomes = tracker.admit(events, self.now, backlog, vouched)
        if self._config.filter:
            tracker.follow(self._unfiltered)
        newest = int(events.times.max(initial=newest))
        if newest > NEVER and newest >= self.pace.newest:
            self.pace = replace(self.latest, newest=newest)
        self.close_gaps(events)
        return events, outcomes

    def release(self, clock: int = NEVER) -> tuple[Batch, Ints]:
        """Admit nothing new, which ends the wait of any held events whose time is up."""
        nothing = self.decoder.no_events()
        return self.admit(nothing, replace(nothing, texts={}), clock)

    def release_finished(self, unread: Ints) -> Batch:
        """Release events, given that only the `unread` partitions can bring more records."""
        for tracker in (self.watermarks, self._unfiltered):
            tracker.heard[:] = np.where(np.isin(range(len(tracker.heard)), unread), self.now, NEVER)
        events, _ = self.release()
        self._gaps = {each: noticed for each, noticed in self._gaps.items() if each in unread}
        return events

    def close_gaps(self, events: Batch) -> None:
        """Lost records are older than their partition's next one, and than the news of the loss."""
        heard = np.flatnonzero(np.bincount(events.partitions)).tolist() if self._gaps else ()
        for partition in self._gaps.keys() & heard:
            first = int(events.times[np.argmax(events.partitions == partition)])
            self._gaps_closed_at = max(self._gaps_closed_at, min(self._gaps.pop(partition), first))

    def state(self) -> State:
        return {
            "timeline": self.watermarks.state(),
            "unfiltered": self._unfiltered.state(),
            "pace": astuple(self.pace),
            "repeated_hour": list(self._hours.latest.items()),
            "gaps": sorted(self._gaps),
            "complete_from": self._gaps_closed_at,
            "gaps_noticed_at": max(self._gaps.values(), default=NEVER),
        }

    def restore(self, state: State) -> None:
        self.watermarks.restore(state["timeline"])
        self._unfiltered.restore(state["unfiltered"])
        heard_at = int(self.watermarks.heard.max(initial=NEVER))
        self.pace = Pace(*state["pace"])
        self.latest = replace(self.pace, heard_at=max(self.pace.heard_at, heard_at))
        self._hours.latest = dict(state["repeated_hour"])
        self._gaps = dict.fromkeys(state["gaps"], int(state["gaps_noticed_at"]))
        self._gaps_closed_at = state["complete_from"]
