"""The demo on a clock of its own, through the live code but with no waiting."""

from crowdgauge.config.units import SECOND
from crowdgauge.refit.refitter import Refitter
from crowdgauge.report import Report
from crowdgauge.simulation.crowd import FIXED_START
from crowdgauge.simulation.demo import DEMO, DemoSource
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.stream_task import StreamTask


class Rehearsal:
    def __init__(self) -> None:
        self._now = FIXED_START
        self.source = DemoSource(lambda: self._now)
        self._refitter = Refitter(DEMO.name, DEMO)
        self._merger = SnapshotMerger(DEMO, self._refitter.history)
        self._task = StreamTask(DEMO, self.source.format, listener=self._refitter.history)

    def report_at(self, seconds: float) -> Report:
        """Play on until this many seconds after the opening, and return the Report then."""
        self._now = FIXED_START + round(seconds * SECOND)
        self._task.feed(self.source.read(0), self._now)
        snapshot = self._merger.merged([self._task.snapshot(self._merger.choose)])
        return self._refitter.reports(snapshot)[0]
