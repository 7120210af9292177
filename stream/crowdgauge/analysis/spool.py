"""Keeps decoded events until the input has ended, since only then is its span of time known."""

import heapq
import os
import tempfile
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crowdgauge.decode.batch import Batch
from crowdgauge.decode.text import Ints
from crowdgauge.state import format as checkpoint

_SORTED_AT_ONCE = 2**19  # events; it bounds the memory for an input that is out of order
_SAMPLE = 2**10  # the time of one event in so many is kept, to cut the input into such runs
_MOST_WAITING = 2**21  # events of files that are merged; past it, they go on out of order


class _Stored(NamedTuple):
    offset: int
    size: int
    first: int
    last: int
    partition: int  # of its first event
    backwards: bool = False  # It is to be read from its last event to its first.


class Spool:
    """They are in a private temporary file with no name, so memory does not grow with the input."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batches: list[_Stored] = []
        self._unsorted: list[_Stored] = []
        self._sample: list[Ints] = [np.zeros(0, np.int64)]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._read, self._batches)

    def add(self, batch: Batch) -> None:
        self._batches.append(self._write(batch))
        self._sample.append(batch.times[::_SAMPLE].copy())

    def interleave(self, first: int, last: int) -> None:
        """Merge the files by time, each in its own order, so that a user's order is known.

        Each batch must be of one file. Times before `first` or after `last` are taken for strays.
        """
        unread: dict[int, deque[_Stored]] = defaultdict(deque)
        for stored in self._batches:
            unread[stored.partition].append(stored)
        if len(unread) < 2:
            return
        # Each file that goes on, by the time that it has reached. No later event goes before that.
        files = sorted((each[0].first, partition) for partition, each in unread.items())
        self._batches, waiting = [], list[tuple[Batch, Ints]]()
        while files:
            reached, partition = heapq.heappop(files)
            batch = self._read(stored := unread[partition].popleft())
            believed = np.where(batch.times <= last, batch.times, first).clip(reached)
            waiting.append((batch, reach := np.maximum.accumulate(believed)))
            if unread[partition]:
                heapq.heappush(files, (int(reach[-1]), partition))
            can_wait = files and sum(len(each) for each, _ in waiting) < _MOST_WAITING
            until = files[0][0] if can_wait else np.iinfo(np.int64).max
            cuts = [(*each, int(np.searchsorted(each[1], until, "right"))) for each in waiting]
            waiting = [(each[cut:], times[cut:]) for each, times, cut in cuts if cut < len(each)]
            if len(cuts) == 1 and not waiting:
                self._batches.append(stored)
            elif due := [(each[:cut], times[:cut]) for each, times, cut in cuts if cut]:
                order = np.argsort(np.concatenate([times for _, times in due]), kind="stable")
                self._batches.append(self._write(Batch.join([each for each, _ in due])[order]))

    def sort(self, newest_first: Collection[int]) -> None:
        """Put all events in order of time. Those of one instant stay in the order of their file.

        That is backwards in the files, given by partition, that are `newest_first`.
        """
        self._unsorted = stored = self._batches
        turned = (e._replace(backwards=True) for e in stored[::-1] if e.partition in newest_first)
        self._batches = [*(each for each in stored if each.partition not in newest_first), *turned]
        first, last = min(each.first for each in stored), max(each.last for each in stored)
        self._batches = list(map(self._write, self.in_order(first, last, 0, 1)))

    @property
    def was_sorted(self) -> bool:
        return bool(self._unsorted)

    def before_sorting(self, first: int, last: int) -> Iterator[Batch]:
        """Yield the events from `first` to `last` in the order of their files."""
        return (_between(self._read(each), first, last + 1) for each in self._unsorted)

    def outside(self, first: int, last: int) -> Iterator[Batch]:
        """Yield the batches that have any event before `first` or after `last`."""
        return (
            self._read(each) for each in self._batches if each.first < first or each.last > last
        )

    def in_order(self, first: int, last: int, origin: int, step: int) -> Iterator[Batch]:
        """Yield the events from `first` to `last` by steps of time, each in the input's order."""

        def steps_of(batch: Batch) -> Ints:
            return (batch.times - origin) // step

        sample = np.sort(np.concatenate(self._sample))
        marks = (sample[:: _SORTED_AT_ONCE // _SAMPLE][1:] - origin) // step * step + origin
        # A step that is marked gets a run of its own, since it may be of any size.
        cuts = np.unique(np.r_[first, marks, marks + step, last + 1].clip(first, last + 1))
        for (start, end), stored in zip(pairwise(cuts.tolist()), self._by_run(cuts), strict=True):
            batches = (_between(self._read(each), start, end) for each in stored)
            ends = [
                ((max(e.first, start) - origin) // step, (min(e.last, end - 1) - origin) // step)
                for e in stored
            ]
            if any(before[1] > after[0] for before, after in pairwise(ends)):
                batches = iter([Batch.join(list(batches))])  # type: ignore[assignment]
            for batch in filter(len, batches):
                steps = steps_of(batch)
                yield (
                    batch[np.argsort(steps, kind="stable")]
                    if (steps[1:] < steps[:-1]).any()
                    else batch
                )

    def close(self) -> None:
        self._file.close()

    def _by_run(self, cuts: Ints) -> list[list[_Stored]]:
        """List what to read for each run between two cuts. A batch that spans many is cut up."""
        runs: list[list[_Stored]] = [[] for _ in cuts[1:]]
        for stored in self._batches:
            first, last = (np.searchsorted(cuts, [stored.first, stored.last], "right") - 1).tolist()
            touched = range(max(first, 0), min(last + 1, len(runs)))
            whole = self._read(stored) if len(touched) > 3 else None
            for run in touched:
                if whole is None:
                    runs[run].append(stored)
                elif len(piece := _between(whole, cuts[run], cuts[run + 1])):
                    runs[run].append(self._write(piece))
        return runs

    def _write(self, batch: Batch) -> _Stored:
        offset = self._file.seek(0, os.SEEK_END)
        checkpoint.write(batch.state(), self._file)
        times = int(batch.times.min()), int(batch.times.max())
        return _Stored(offset, self._file.tell() - offset, *times, int(batch.partitions[0]))

    def _read(self, stored: _Stored) -> Batch:
        self._file.seek(stored.offset)
        batch = Batch.restored(checkpoint.read(self._file.read(stored.size)))
        return batch[np.arange(len(batch) - 1, -1, -1)] if stored.backwards else batch


def _between(batch: Batch, start: int, end: int) -> Batch:
    inside = (start <= batch.times) & (batch.times < end)
    return batch if inside.all() else batch[inside]
