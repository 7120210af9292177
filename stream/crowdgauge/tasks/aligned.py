"""Reads a log's past in the order of its events' times, though partitions come by their bytes."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crowdgauge.config.model import Stream
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.decoder import Decoder
from crowdgauge.errors import UserError
from crowdgauge.sources.source import Past
from crowdgauge.store.ring import NEVER
from crowdgauge.tasks.intake import Intake

_READ_AHEAD = 2**18  # events. A partition is not read while more than its even share of them wait.
_SPAN_BYTES = 16  # where a value starts and ends


class _Waiting(NamedTuple):
    """Sorted events that some partition has yet to reach: what is left of `size`, in `nbytes`."""

    events: Batch
    size: int
    nbytes: int

    @staticmethod
    def copy_of(events: Batch) -> "_Waiting":
        own = Batch.join([events])
        texts = sum(len(text.data) + _SPAN_BYTES * len(own) for text in own.texts.values())
        columns = (
            each.nbytes for each in (own.times, own.partitions, own.weights) if each is not None
        )
        return _Waiting(own, len(own), sum(columns) + texts)

    def after(self, taken: int) -> "_Waiting":
        """Return the rest, which lets go of the memory once it is less than half."""
        rest = self.events[taken:]
        return self.copy_of(rest) if 2 * len(rest) < self.size else self._replace(events=rest)


class AlignedReader:
    """It decodes and judges as the live task does, and hands the events on."""

    def __init__(self, config: Stream, format_name: str, most_bytes: int) -> None:
        self.decoder, self._most_bytes = Decoder(config, format_name), most_bytes
        self._intake = Intake(config, self.decoder)
        self._waiting: list[_Waiting] = []
        self._ahead = np.zeros(0, np.int64)  # how many of each partition's events are waiting

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._waiting)

    @property
    def complete_from(self) -> int:
        """The time before which records were lost."""
        return self._intake.complete_from

    def batches(self, past: Past) -> Iterator[Batch]:
        """Yield, after each read, the events that every partition has passed. There may be none.

        Raise UserError if more than `most_bytes` have to wait for that.
        """
        partitions = max(past.unread, default=0) + 1
        self._ahead = np.zeros(partitions, np.int64)
        while len(unread := np.array(past.unread, np.int64)):
            self._keep(self._intake.release_finished(unread))
            progress = np.append(self._intake.watermarks.progress, np.full(partitions, NEVER))
            yield self._take_up_to(int(progress[unread].min()))
            if self.nbytes > self._most_bytes:
                raise UserError("its partitions are too many to read side by side; raise --memory")
            wanted = unread[self._ahead[unread] <= _READ_AHEAD // len(unread)]
            if chunk := past.read(set(wanted.tolist())):
                decoded = self.decoder.read_or_reject(chunk)
                events, sample = self._intake.take(chunk, decoded, time.time_ns() // 1000, True)
                self._intake.close_gaps(sample)  # the filter may let no record of a partition by
                self._keep(self._intake.admit(events, sample)[0])
        self._keep(self._intake.release_finished(unread))
        yield self._take_up_to(-NEVER)

    def _keep(self, events: Batch) -> None:
        if len(events):
            self._waiting.append(_Waiting.copy_of(events[np.argsort(events.times, kind="stable")]))
            self._ahead += np.bincount(events.partitions, minlength=len(self._ahead))

    def _take_up_to(self, end: int) -> Batch:
        cuts = [(w, int(np.searchsorted(w.events.times, end, "right"))) for w in self._waiting]
        self._waiting = [w.after(cut) if cut else w for w, cut in cuts if cut < len(w.events)]
        taken = Batch.join([w.events[:cut] for w, cut in cuts if cut] or [self.decoder.no_events()])
        self._ahead -= np.bincount(taken.partitions, minlength=len(self._ahead))
        return taken
