"""The task of an input that never ends: it decodes Chunks, and follows their time as they come."""

from functools import partial

from crowdgauge.config.model import Stream
from crowdgauge.config.units import SECOND, spell
from crowdgauge.decode.batch import Batch, Chunk
from crowdgauge.decode.decoded import Decoded
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.text import Ints
from crowdgauge.report import Notice
from crowdgauge.sources.source import Status
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.ring import Ring
from crowdgauge.tasks.intake import Intake
from crowdgauge.tasks.task import Task, WindowListener
from crowdgauge.watermarks.pace import Pace


class StreamTask(Task):
    """The wall clock is passed in as `now`. `behind` are the partitions with more to be read."""

    def __init__(
        self,
        config: Stream,
        format_name: str,
        budget: MemoryBudget | None = None,
        listener: WindowListener | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        self.config, self.decoder = config, decoder or Decoder(config, format_name)
        super().__init__(config, self.decoder.roles, Ring.of_windows(config), budget, listener)
        self._intake = Intake(config, self.decoder)
        self.watermarks = self._intake.watermarks

    @property
    def pace(self) -> Pace:
        """How the newest record came."""
        return self._intake.pace

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What is amiss with the records. Safe to read from any thread."""
        texts = {"unreadable": self.decoder.misfit, "missing_field": self.decoder.missing}
        if lead := self._intake.fast_clock.lead(self._intake.now):
            texts["ahead"] = (
                f"Records are dated up to {spell(round(lead / SECOND, -1))} ahead of the clock. "
                f"Times that name no zone are read as {self.config.timezone}; if that is wrong, "
                "set --timezone. Otherwise check the clocks."
            )
        with self.lock:
            undated = any(store.has_undated for store in self.stores)
        if undated:
            texts["undated"] = (
                "Lines that were written before the start have no times, so no rates are given "
                "while they are in a window. Name their time field with --time."
            )
        return tuple(Notice(kind, text) for kind, text in texts.items() if text)

    def lacks_records(self, status: Status) -> bool:
        """Tell whether some of the source is unread, or more than the grace behind the rest."""
        with self.lock:
            return status.partial or self.watermarks.trails(status.behind)

    def feed(self, chunk: Chunk, now: int, behind: tuple[int, ...] = ()) -> None:
        """Decode and count the Chunk. It raises UnavailableError if a registry is down."""
        self.feed_decoded(chunk, self.decoder.read_or_reject(chunk), now, behind)

    def feed_decoded(
        self, chunk: Chunk, decoded: Decoded, now: int, behind: tuple[int, ...] = ()
    ) -> None:
        """Count a Chunk that this task's decoder has read."""
        events, sample = self._intake.take(chunk, decoded, now, not self._records.any())
        untimed = not self.config.kafka and "time" not in self.decoder.roles
        with self.lock:
            events, outcomes = self._intake.admit(events, sample, self.clock)
            if untimed and len(events) and self._intake.latest.backlog:
                for store in self.stores:
                    store.expect_undated(int(events.times.max()), len(events))
            self._count_admitted(events, outcomes + decoded.others, behind)

    def on_idle(self, now: int, behind: tuple[int, ...] = ()) -> None:
        """Let time pass, since the source has nothing more. It waits for those that are behind."""
        self._intake.now, self._intake.has_idled = now, True
        with self.lock:
            if self._intake.holds_any:
                self._count_admitted(*self._intake.release(self.clock), behind)
            if not behind and self.watermarks.held is None:
                self.watermarks.bring_along_idle(now)
                grace = self.config.grace.micros
                self.move_on(partial(self.pace.quiet_clock, now=now, grace=grace))
            for store in self.stores:
                store.keep_to_budget()  # another store may have grown into its even share

    def state(self, decoder: State | None = None) -> State:
        """If the decoder is ahead of the windows, pass its state as of the last Chunk counted."""
        return super().state() | self._intake.state() | {"decoder": decoder or self.decoder.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.decoder.restore(state["decoder"])
        self._intake.restore(state)
        self.complete_from = self._intake.complete_from

    def _count_admitted(self, events: Batch, outcomes: Ints, behind: tuple[int, ...]) -> None:
        tracker, self.complete_from = self.watermarks, self._intake.complete_from
        self.count(events, outcomes, tracker.newest, lambda at: not tracker.trails(behind, at))
