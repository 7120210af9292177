"""A decoded Chunk, before the steps that need its records to come in order."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.batch import Batch
from crowdgauge.decode.repeated_hour import RepeatedHour
from crowdgauge.decode.text import Ints, Text


@dataclass(frozen=True, slots=True)
class Timed:
    """Some rows of a Chunk, with their partitions and times."""

    rows: Ints
    partitions: NDArray[np.int32]
    times: Ints
    shifts: Ints | None = None  # for local times that occur twice: how much later the second is

    @property
    def shifts_or_zeros(self) -> Ints:
        return np.zeros_like(self.times) if self.shifts is None else self.shifts

    @staticmethod
    def none() -> "Timed":
        return Timed(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64))


@dataclass(frozen=True, slots=True)
class Decoded:
    events: Timed
    texts: dict[str, Text]  # of the events
    others: Ints  # the number of records with each outcome but "counted"
    sample: Timed  # of the log as it was before any filter; empty if there is none
    weights: NDArray[np.float64] | None = None  # of the events

    def hashed(self) -> "Decoded":
        return replace(self, texts=self._batch(self.events.times).hashed().texts)

    def settle(self, hours: RepeatedHour, arrived: int | None = None) -> tuple[Batch, Batch]:
        """Return the events, and the times of the sample. Call it once, in the log's order."""
        both = self.events, self.sample
        times = [each.times for each in both]
        if any(each.shifts is not None for each in both):
            order = np.argsort(np.concatenate([each.rows for each in both]), kind="stable")
            joined = np.concatenate(times)[order]
            shifts = np.concatenate([each.shifts_or_zeros for each in both])[order]
            partitions = np.concatenate([each.partitions for each in both])[order]
            hours.settle(joined, shifts, partitions, arrived)
            times = np.split(joined[np.argsort(order)], [len(self.events.rows)])
        return self._batch(times[0]), Batch(times[1], self.sample.partitions, {})

    def _batch(self, times: Ints) -> Batch:
        return Batch(times, self.events.partitions, self.texts, self.weights)
