"""Tells whether files run forwards in time, as logs do and many exports do not."""

from collections import defaultdict

import numpy as np

from crowdgauge.config.units import SECOND
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.text import Ints
from crowdgauge.store.transitions import HARMLESS_DOUBT
from crowdgauge.watermarks.extent import Bounds

_SAMPLED = 512  # times of each batch, at least
# A server logs a request when it ends and dates it when it began, so a log is this far off anyway.
_SLACK = 60 * SECOND
_BACKWARDS = 3  # steps back for each step forward


class FileOrder:
    def __init__(self) -> None:
        self._times: dict[int, list[Ints]] = defaultdict(list)

    def add(self, batch: Batch) -> None:
        """Note a file's next events."""
        sample = batch.times[:: max(len(batch) // _SAMPLED, 1)]
        self._times[int(batch.partitions[0])].append(sample.copy())

    def newest_first(self) -> set[int]:
        """Return the files that run backwards, by their partition."""
        steps = {file: np.diff(np.concatenate(each)) for file, each in self._times.items()}
        return {file for file, s in steps.items() if (s < 0).sum() > _BACKWARDS * (s > 0).sum()}

    def runs_forwards(self, bounds: Bounds) -> bool:
        """Say whether every file has its events in order, but for strays and a little slack."""
        for times in map(np.concatenate, self._times.values()):
            believed = times[(bounds.first <= times) & (times <= bounds.last)]
            behind = np.maximum.accumulate(believed) - believed > _SLACK
            if behind.sum() > HARMLESS_DOUBT * len(believed):
                return False
        return not self.newest_first()
