"""A decoded Chunk, before the steps that need its records to come in order."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stream.decode.batch import Batch
from stream.decode.repeated_hour import RepeatedHour
from stream.decode.text import Ints


@dataclass(frozen=True, slots=True)
class Decoded:
    """`rows` has the events. With a filter it also has a sample of the log as it was before."""

    rows: Batch
    others: Ints  # the number of records with each outcome but "counted"
    marks: tuple[NDArray[np.bool_], NDArray[np.bool_]] | None = None  # the events, the sample
    shifts: Ints | None = None  # for local times that occur twice: how much later the second is

    @property
    def events(self) -> int:
        return len(self.rows) if self.marks is None else int(self.marks[0].sum())

    def hashed(self) -> "Decoded":
        return replace(self, rows=self.rows.hashed())

    def settle(self, hours: RepeatedHour, arrived: int | None = None) -> tuple[Batch, Batch]:
        """Return the events, and the times of the sample. Call it once, in the log's order."""
        rows = self.rows
        if self.shifts is not None:
            hours.settle(rows.times, self.shifts, rows.partitions, arrived)
        bare = Batch(rows.times, rows.partitions, {})
        if self.marks is None:
            return rows, bare[:0]
        events, sample = map(np.flatnonzero, self.marks)
        return rows[events], bare[sample]
