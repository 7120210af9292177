"""A runner keeps one stream's tasks up with its source, and saves the two together."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from crowdgauge.config.model import Stream
from crowdgauge.refit.refitter import Refitter
from crowdgauge.refit.rejections import Rejections
from crowdgauge.report import Notice, Records
from crowdgauge.sources.source import Status
from crowdgauge.state.folder import StateFolder
from crowdgauge.state.format import State
from crowdgauge.state.identity import Difference, difference, identity_of
from crowdgauge.state.saver import Saver
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.snapshot import Snapshot
from crowdgauge.store.window import Detail
from crowdgauge.tasks.history_fill import HistoryFill
from crowdgauge.tasks.look_up import Answer
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.watermarks.pace import Pace

log = logging.getLogger(__name__)


class Runner(ABC):
    """An Ingest reads a whole source, and a Replica some partitions. Both snapshot all of it."""

    def __init__(self, config: Stream, format_name: str | None, budget: MemoryBudget) -> None:
        self.name, self.config = config.name, config
        self._format = format_name  # None until some content has settled it
        self.refitter = Refitter(config.name, config, curves_on_demand=True)
        self.merger = SnapshotMerger(config, self.refitter.history)
        self.rejections = Rejections(config.name, Records.from_outcomes({}))
        self.fill = HistoryFill(config, self.refitter.history, budget, self._lags)
        self.saver: Saver | None = None
        self.stop = threading.Event()
        self.status = Status()
        self.caught_up = False  # at some time since the start or the last outage
        # Its counters may be under what was served before, and Prometheus would see a reset.
        self.replaying = False
        self.beat = time.monotonic()  # when its loop last came round

    @property
    @abstractmethod
    def settled(self) -> bool:
        """Whether the source has a position, and the windows hold exactly what lies before it."""

    @property
    @abstractmethod
    def notices(self) -> tuple[Notice, ...]:
        """What is amiss with the records. Safe to read from any thread."""

    @property
    def pace(self) -> Pace | None:
        """How the newest record came, if this process has seen them all."""
        return None

    def now(self) -> int:
        """Return the time that events are held against, in epoch microseconds."""
        return time.time_ns() // 1000

    @abstractmethod
    def step(self) -> bool:
        """Read once. Return whether the status has changed so that a refit is due at once."""

    @abstractmethod
    def snapshot(self, status: Status, detail: Detail | None = None) -> Snapshot:
        """Return the merged windows, with the largest groups or else `detail`, from any thread."""

    @abstractmethod
    def look_up(self, key: int) -> tuple[list[Answer], bool]:
        """Return what each task holds of a user, and whether any is missing, from any thread."""

    @abstractmethod
    def close(self) -> None: ...

    def compare(self, saved: State) -> Difference:
        """Compare a saved identity with this stream's. If the format is still open, any fits."""
        return difference(saved, self._identity(self._format or saved["format"]))

    def resume(self, earlier: Iterable[State], folder: StateFolder | None, period: float) -> None:
        """Continue the first earlier state that fits, or else the folder's, and save from now."""
        ranked = [(self.compare(state["identity"]), state) for state in earlier]
        state = next((state for differs, state in ranked if not differs), None)
        if folder and not state and (state := folder.load(self.name, self.compare)):
            self.replaying = True
            log.info("stream %s: going on from the saved state", self.name)
        state = state or next((state for differs, state in ranked if not differs.changed), None)
        if state:
            self._restore(state)
            self.refitter.restore(state["refitter"])
        if folder:
            self.saver = Saver(folder, self.name, period)
            if self.replaying:
                self.saver.rest()
            elif self.settled:
                self.saver.save_now(self.state())  # so that even the first crash starts from here

    def run(self, on_change: Callable[[], None]) -> None:
        """Read the stream until `stop` is set. `on_change` asks for a refit out of turn."""
        while not self.stop.is_set():
            if self.step():
                on_change()
            self.beat = time.monotonic()
            self.refitter.history.note_present(self.now(), self.status.caught_up)
            self._tend_history()
            if self.saver and self.settled:
                self.saver.offer(self._progress, self.state)
        self.fill.cancel()
        if self.saver and self.settled:
            self.saver.save_now(self.state())

    def state(self) -> State:
        """Return all that a restart needs. Call it only between steps, and when settled."""
        assert self._format
        # Progress is noted first, so that a fill which ends meanwhile causes another save.
        identity, progress = self._identity(self._format), self._progress()
        return {"identity": identity, "source": progress, "refitter": self.refitter.state()}

    def _progress(self) -> State:
        """Return the source's position, and what else is worth a save when it changes."""
        return self._position() | {"filled": sorted(self.refitter.history.filled)}

    def _lags(self) -> bool:
        return not (self.status.caught_up or self.status.problem)

    def _identity(self, format_name: str) -> State:
        own = {"cluster": self._cluster_id(), "consumer_group": self.config.consumer_group}
        return identity_of(self.config, format_name) | own

    @abstractmethod
    def _tend_history(self) -> None:
        """Between steps, start the fill if it is time to."""

    @abstractmethod
    def _cluster_id(self) -> str | None: ...

    @abstractmethod
    def _position(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...
