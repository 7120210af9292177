"""Runs a stream that one process reads in full: a topic, followed files or standard input."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from crowdgauge.config.model import Stream
from crowdgauge.config.units import SECOND
from crowdgauge.decode.decoder import Decoder
from crowdgauge.errors import UserError
from crowdgauge.refit.rejections import Rejections
from crowdgauge.report import Notice
from crowdgauge.runtime.pipeline import Pipeline, Read
from crowdgauge.runtime.refill import refill
from crowdgauge.sources.source import Clocked, Rereadable, Resumable, Source, Status, log_change
from crowdgauge.state.folder import StateFolder
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.snapshot import Snapshot
from crowdgauge.store.window import Detail
from crowdgauge.tasks.look_up import Answer, Question, answers_of
from crowdgauge.tasks.runner import Runner
from crowdgauge.tasks.stream_task import StreamTask
from crowdgauge.watermarks.pace import Pace

_RETRY_SECONDS = 1.0
# After so long, counters that resumed from the last save have surely passed what was served.
_REPLAY_SECONDS = 60.0
_BRIEF_LOG = 3600 * SECOND  # one that spans less, and has been read in full, is not read again


class Ingest(Runner):
    """Its `status` and `caught_up` never run ahead of the windows."""

    def __init__(self, config: Stream, source: Source, budget: MemoryBudget | None = None) -> None:
        budget = budget or MemoryBudget.of()
        super().__init__(config, source.format, budget)
        self._source, self._pipeline = source, Pipeline(source, self._decoder)
        self._rereadable = source if isinstance(source, Rereadable) else None
        self._clock = source.now if isinstance(source, Clocked) else super().now
        self._resumable = isinstance(source, Resumable)
        # Until content has settled the format, a stand-in gives the windows something to show.
        stand_in = config.format or ("json" if config.user or config.symbol else "combined")
        self.task = StreamTask(config, source.format or stand_in, budget, self.refitter.history)
        self._misfit: str | None = None  # why the settings cannot read the format that was found
        self._last: Read | None = None  # the source and the decoder may have gone further
        self._read_for = 0.0  # seconds, while the source could be read

    @property
    def settled(self) -> bool:
        stuck = self._last is not None and self._last.is_stuck
        return self._resumable and self._format is not None and not stuck

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (Notice("unreadable", self._misfit),) if self._misfit else self.task.notices

    @property
    def pace(self) -> Pace:
        return self.task.pace

    def now(self) -> int:
        return self._clock()

    def resume(self, earlier: Iterable[State], folder: StateFolder | None, period: float) -> None:
        if self._resumable:
            super().resume(earlier, folder, period)

    def run(self, on_change: Callable[[], None]) -> None:
        self.beat = time.monotonic()
        if self._rereadable:
            refill(self.task, self._rereadable, self._goes_on)
        if self._can_fill and not self.refitter.history.filled:
            self.refitter.history.stops_left = 0  # the fill will learn from the backlog
        super().run(on_change)

    def step(self) -> bool:
        read = self._last = self._pipeline.next()
        status, now = read.status, self.now()
        if read.chunk and read.decoded:
            self.task.feed_decoded(read.chunk, read.decoded, now, status.behind)
        elif read.is_stuck:
            time.sleep(_RETRY_SECONDS)
        if status.caught_up:
            self.task.on_idle(now, status.behind)
        log_change(self.name, self.status, status)
        before = self.caught_up, bool(self.status.problem), self.status.partial
        done = status.caught_up and self.task.watermarks.held is None
        self.caught_up = not status.problem and (self.caught_up or done)
        if not status.problem:
            self._read_for += time.monotonic() - self.beat
            self.replaying &= not done and self._read_for < _REPLAY_SECONDS
        self.status = status
        return before != (self.caught_up, bool(status.problem), status.partial)

    def snapshot(self, status: Status, detail: Detail | None = None) -> Snapshot:
        lacking = self.task.lacks_records(status)
        own = self.task.snapshot(detail or self.merger.choose)
        return self.merger.merged([own], detail, lacking)

    def look_up(self, key: int) -> tuple[list[Answer], bool]:
        return answers_of(self.task, Question(key)), False

    def require_fit(self, among: int) -> None:
        """Raise if the settings cannot read the records, or a field is in none of `among`."""
        if misfit := self._misfit or self.task.decoder.misfit:
            raise UserError(misfit)
        self.task.decoder.require_fields(among)

    def state(self) -> State:
        decoder = self._last.decoder if self._last else self.task.decoder.state()
        return super().state() | {"pipeline": self.task.state(decoder)}

    def close(self) -> None:
        self.fill.close()
        self._pipeline.close()

    @property
    def _can_fill(self) -> bool:
        return bool(self._rereadable and (self.config.kafka or "time" in self.task.decoder.roles))

    def _tend_history(self) -> None:
        history, status, times = self.refitter.history, self.status, self.task.watermarks
        history.expects_copy = self._can_fill and self.fill.is_awaited
        whole = self.caught_up and status.caught_up and not status.stalls
        if not (history.expects_copy and whole and self._format and self.fill.is_due):
            return
        assert self._rereadable
        read_in_full = self.config.kafka and self.config.from_beginning
        if read_in_full and times.newest - times.earliest < _BRIEF_LOG:
            history.filled = history.filled | history.unfilled.keys()
        else:
            reread = partial(self._rereadable.reread, self._position())
            self.fill.start(self._format, reread, times.newest)

    def _goes_on(self) -> bool:
        """Show that the loop is not stuck, and return False if it has been told to stop."""
        self.beat = time.monotonic()
        return not self.stop.is_set()

    def _decoder(self) -> Decoder:
        self._follow_format()
        return self.task.decoder

    def _follow_format(self) -> None:
        """Take up the source's format once it has one. No record has been read before then."""
        if self._format or self._misfit or not (found := self._source.format):
            return
        try:
            self.task, self._format = (
                StreamTask(self.config, found, self.task.budget, self.task.listener),
                found,
            )
        except UserError as error:
            self._misfit = f"the records look like {found}, but {error}"

    def _cluster_id(self) -> str | None:
        return (self._last.status if self._last else self._source.status).cluster

    def _position(self) -> State:
        assert isinstance(self._source, Resumable)
        return (self._last and self._last.position) or self._source.position()

    def _restore(self, state: State) -> None:
        assert isinstance(self._source, Resumable)
        if self._source.format is None:
            self._source.format = state["identity"]["format"]
        self._follow_format()
        self.task.restore(state["pipeline"])
        self._source.resume(state["source"])
        self.status = self._source.status  # so that windows saved as partial are served so
        self.rejections = Rejections(self.name, self.task.records)
