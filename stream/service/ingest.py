"""The loop that keeps one stream's windows up with its source, and saves the two together."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from stream.config.model import Stream
from stream.decode.batch import Chunk
from stream.errors import UnavailableError
from stream.pipeline import Pipeline, Snapshot
from stream.refit.refitter import Refitter
from stream.refit.rejections import Rejections
from stream.sources.read_ahead import ReadAhead
from stream.sources.source import Resumable, Source, Status, log_change
from stream.state.folder import StateFolder
from stream.state.format import State
from stream.state.identity import identity_of
from stream.state.saver import Saver
from stream.windows.budget import Budget

log = logging.getLogger(__name__)

_READ_SECONDS = 0.2
_RETRY_SECONDS = 1.0
# Counters resume from the last save. Until they have surely passed what was served before the
# restart they are left out, since Prometheus would take the dip for a reset.
_REPLAY_SECONDS = 60.0


class Ingest:
    """A Runner. Its `status` and `caught_up` never run ahead of the windows."""

    def __init__(self, config: Stream, source: Source, budget: Budget | None = None) -> None:
        self.name, self.config = config.name, config
        self._source = ReadAhead(source) if isinstance(source, Resumable) else source
        self.pipeline = Pipeline(config, source.format or "json", budget)
        self.refitter = Refitter(config.name, config)
        self.saver: Saver | None = None
        self.rejections = Rejections(config.name, self.pipeline.records)
        self.stop = threading.Event()
        self.status = Status()
        self.caught_up = False
        self.beat = time.monotonic()
        self._undecoded: Chunk | None = None  # waiting for what decoding needs
        self._replaying_for = 0.0  # more seconds, while the source can be read

    @property
    def replaying(self) -> bool:
        return self._replaying_for > 0

    @property
    def identity(self) -> State:
        return identity_of(self.config, self._source.format or "json")

    def keep_state(self, folder: StateFolder, period: float, restored: bool = False) -> None:
        """Go on from the folder's checkpoint, if it has a usable one, and save to it from now."""
        if not isinstance(self._source, Resumable):
            return
        self.saver = Saver(folder, self.name, period)
        if not restored and (state := folder.load(self.name, self.identity)):
            self.restore(state)
            self._replaying_for = _REPLAY_SECONDS
            log.info("stream %s: going on from the saved state", self.name)
        else:
            self.saver.save_now(self.state())  # so that even the first crash starts from here

    def run(self, on_change: Callable[[], None]) -> None:
        """Until `stop` is set."""
        self.beat = time.monotonic()
        while not self.stop.is_set():
            if self.step():
                on_change()
            if self.saver and self.settled:
                self.saver.offer(self._position, self.state)
        if self.saver and self.settled:
            self.saver.save_now(self.state())

    @property
    def settled(self) -> bool:
        """Whether the windows hold exactly what lies before the source's position."""
        return self._undecoded is None

    def step(self) -> bool:
        """Read once. Returns whether the stream has just caught up, or lost or found a source."""
        chunk, self._undecoded = self._undecoded or self._source.read(_READ_SECONDS), None
        status, now = self._source.status, time.time_ns() // 1000
        try:
            if chunk is not None:
                self.pipeline.feed(chunk, now, status.behind)
        except UnavailableError as error:
            self._undecoded, status = chunk, replace(status, problem=str(error), caught_up=False)
            time.sleep(_RETRY_SECONDS)
        if status.caught_up:
            self.pipeline.rest(now, status.behind)
            for message in self.pipeline.decoder.missing_fields(1).values() if chunk else ():
                log.warning("stream %s: %s", self.name, message)  # too few records to be sure
        log_change(self.name, self.status, status)
        before = self.caught_up, bool(self.status.problem), self.status.partial
        done = status.caught_up and self.pipeline.timeline.held is None
        self.caught_up = not status.problem and (self.caught_up or done)
        if not status.problem:
            self._replaying_for -= _REPLAY_SECONDS if done else time.monotonic() - self.beat
        self.status, self.beat = status, time.monotonic()
        return before != (self.caught_up, bool(status.problem), status.partial)

    def snapshot(self, status: Status) -> Snapshot:
        return self.pipeline.snapshot(status)

    def state(self) -> State:
        """Only between steps, and when settled."""
        return {
            "identity": self.identity,
            "source": self._position(),
            "pipeline": self.pipeline.state(),
            "refitter": self.refitter.state(),
        }

    def restore(self, state: State) -> None:
        assert isinstance(self._source, Resumable)
        self.pipeline.restore(state["pipeline"])
        self.refitter.restore(state["refitter"])
        self._source.resume(state["source"])
        self.rejections = Rejections(self.name, self.pipeline.records)

    def close(self) -> None:
        self._source.close()

    def _position(self) -> State:
        assert isinstance(self._source, Resumable)
        return self._source.position()
