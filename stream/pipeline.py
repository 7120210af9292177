"""One live stream's path from Chunks to Summaries."""

import threading
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from stream.config.model import DEFAULT_MEMORY, Stream
from stream.decode.batch import Batch, Chunk
from stream.decode.decoder import Decoder
from stream.decode.outcomes import Outcome
from stream.decode.text import Ints
from stream.report import Records
from stream.sources.source import Status
from stream.state.format import State
from stream.windows.budget import Budget
from stream.windows.closings import REMEMBERED, add_closing
from stream.windows.ring import NEVER, Ring
from stream.windows.summary import Closing, Summary
from stream.windows.timeline import Timeline
from stream.windows.window import Window

# With the backlog read, this few records without a field are enough to call it a typo.
_ENOUGH_WHEN_CAUGHT_UP = 10


@dataclass(frozen=True, slots=True)
class Snapshot:
    records: Records
    summaries: tuple[Summary, ...]
    closings: tuple[Closing, ...]  # since the last snapshot


class Pipeline:
    """One thread feeds and saves it. Any other may take a snapshot. Times are passed in."""

    def __init__(
        self,
        config: Stream,
        format_name: str,
        budget: Budget | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        self.config = config
        self.decoder = decoder or Decoder(config, format_name)
        self.timeline = Timeline([window.micros for window in config.windows], config.grace.micros)
        share = (budget or Budget.of(DEFAULT_MEMORY)).split(len(config.windows))
        self.windows = [
            Window(str(w), Ring.sliding(w, config), config, self.decoder.roles, share)
            for w in config.windows
        ]
        self._records = np.zeros(len(Outcome), np.int64)
        self._closings: deque[Closing] = deque(maxlen=(REMEMBERED + 1) * len(self.windows))
        # The partitions that lost records and have had none since, and when each loss was noticed.
        self._gaps: dict[int, int] = {}
        self._gaps_closed_at = NEVER
        self._lock = threading.Lock()

    @property
    def records(self) -> Records:
        return Records.of(self._records)

    @property
    def _complete_from(self) -> int:
        """Lost records are older than their partition's next one, and than the news of the loss."""
        return max([self._gaps_closed_at, *self._gaps.values()])

    def feed(self, chunk: Chunk, now: int, behind: tuple[int, ...] = ()) -> None:
        """`behind` are the partitions that have more to be read."""
        self._gaps = self._gaps | dict.fromkeys(chunk.gaps, now)
        self._count(*self.decoder.decode(chunk), now, behind)

    def rest(self, now: int, behind: tuple[int, ...] = ()) -> None:
        """The source has nothing more for now. Time waits for partitions that are `behind`."""
        self.decoder.require_fields(_ENOUGH_WHEN_CAUGHT_UP)
        if self.timeline.held is not None:
            self._count(self.timeline.held[:0], np.zeros_like(self._records), now, behind)
        if not behind:
            self.advance(self.timeline.quiet_clock(now))

    def advance(self, clock: int) -> None:
        with self._lock:
            for window in self.windows:
                window.advance(clock)

    def share_out(self, budget: Budget) -> None:
        for window in self.windows:
            window.budget = budget.split(len(self.windows))

    def mergeable(self, sampled: int) -> tuple[Summary, ...]:
        """A replica's snapshot of one partition. The merged stream's forecasts are checked."""
        self._closings.clear()
        return tuple(s for w in self.windows for s in w.mergeable(self._complete_from, sampled))

    def snapshot(self, status: Status) -> Snapshot:
        with self._lock:
            summaries = [s for w in self.windows for s in w.summaries(self._complete_from)]
            if status.partial or self.timeline.trails(status.behind):
                summaries = [replace(summary, partial=True) for summary in summaries]
            closings = tuple(self._closings)
            self._closings.clear()
            return Snapshot(self.records, tuple(summaries), closings)

    def state(self) -> State:
        with self._lock:
            windows = [window.state() for window in self.windows]
        return {
            "records": {outcome.label: int(self._records[outcome]) for outcome in Outcome},
            "decoder": self.decoder.state(),
            "timeline": self.timeline.state(),
            "windows": windows,
            "gaps": sorted(self._gaps),
            "complete_from": self._gaps_closed_at,
            "gaps_noticed_at": max(self._gaps.values(), default=NEVER),
        }

    def restore(self, state: State) -> None:
        self._records[:] = [state["records"].get(outcome.label, 0) for outcome in Outcome]
        self.decoder.restore(state["decoder"])
        self.timeline.restore(state["timeline"])
        for window, saved in zip(self.windows, state["windows"], strict=True):
            window.restore(saved)
        noticed_at: int = state.get("gaps_noticed_at", self.windows[0].clock)
        self._gaps = dict.fromkeys(state["gaps"], noticed_at)
        self._gaps_closed_at = state["complete_from"]

    def _count(self, batch: Batch, rejected: Ints, now: int, behind: tuple[int, ...]) -> None:
        with self._lock:
            batch, tally = self.timeline.admit(batch, now)
            batch = batch.hashed()
            self._records += rejected + tally
            for partition in list(self._gaps):
                if len(times := batch.times[batch.partitions == partition]):
                    closed_at = min(self._gaps.pop(partition), int(times[0]))
                    self._gaps_closed_at = max(self._gaps_closed_at, closed_at)
            for window in self.windows:
                for period in add_closing(window, batch):
                    if not self.timeline.trails(behind, window.clock):
                        self._closings.append(window.closing(period, self._complete_from))
