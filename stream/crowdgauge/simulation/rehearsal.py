"""The demo through the live code, but with no waiting."""

from crowdgauge.refit.refitter import Refitter
from crowdgauge.report import Incident, Report
from crowdgauge.simulation.demo import DEMO, HISTORY, DemoSource
from crowdgauge.store.summary import Summaries
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.stream_task import StreamTask


class Rehearsal:
    """It first learns from so many microseconds of `history`."""

    def __init__(self, history: int = HISTORY) -> None:
        self._seconds = 0.0
        self.source = DemoSource(lambda: self._seconds, history)
        self._refitter = Refitter(DEMO.name, DEMO)
        self._merger = SnapshotMerger(DEMO, self._refitter.history)
        self._task = StreamTask(DEMO, self.source.format, listener=self._refitter.history)
        self.past = self._refitter.history.tables
        self._read()

    @property
    def incidents(self) -> tuple[Incident, ...]:
        return self._refitter.history.incidents

    def report_at(self, seconds: float) -> Report:
        """Play on until this many real seconds after the opening, and refit the whole stream."""
        while self._seconds < seconds:
            self._seconds = min(self._seconds + 1, seconds)
            self._read()
        snapshot = self._merger.merged([self._task.snapshot(self._merger.choose)])
        (window,) = snapshot.windows
        return self._refitter.whole_report(snapshot, window, Summaries(window, DEMO)[None])

    def _read(self) -> None:
        while (chunk := self.source.read(0)) is not None:
            self._task.feed(chunk, self.source.now())
        self._task.on_idle(self.source.now())
