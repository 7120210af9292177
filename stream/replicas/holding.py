"""One partition that this replica owns: its windows, and where the next owner should start."""

import uuid
from collections import Counter, deque
from dataclasses import replace

import numpy as np
from kafka import TopicPartition

from stream.decode.batch import Chunk
from stream.pipeline import Pipeline
from stream.replicas.shards import Outbox
from stream.replicas.share import Heading, Mark
from stream.windows.ring import NEVER

_SPARE_PANES = 2  # read before the window, so that its first pairs of symbols are known


class Holding:
    def __init__(self, tp: TopicPartition, pipeline: Pipeline, last: Heading | None) -> None:
        """`last` is from the previous owner, whose counters this one continues."""
        self.tp, self.pipeline = tp, pipeline
        self._owner = uuid.uuid4().hex
        self.start = last.restart if last else None
        self._marks: deque[tuple[int, Mark]] = deque()  # with the newest time before each
        self._backlog_end: int | None = None
        self.rebuilding, self.outbox = True, Outbox()
        self._longest = max(pipeline.windows, key=lambda window: window.ring.length)

    def feed(self, chunk: Chunk, span: tuple[int, int], now: int) -> None:
        """`span` has the offsets before and after the Chunk."""
        timeline, ring = self.pipeline.timeline, self._longest.ring
        if chunk.gaps:
            self._marks.clear()  # their offsets may now mean other records, or none
        newest = int(timeline.progress.max(initial=NEVER))
        moved = not self._marks or ring.pane_of(newest) > ring.pane_of(self._marks[-1][0])
        if moved and timeline.held is None:
            self._marks.append((newest, self._mark(span[0])))
        partitions, gaps = np.zeros_like(chunk.partitions), (0,) if chunk.gaps else ()
        self.pipeline.feed(replace(chunk, partitions=partitions, gaps=gaps), now)

    def heading(self, identity: int, offset: int, lag: int | None, now: float) -> Heading:
        timeline, window = self.pipeline.timeline, self._longest
        needed = window.ring.start_of(window.oldest - _SPARE_PANES)
        while len(self._marks) > 1 and self._marks[1][0] < needed:
            self._marks.popleft()
        if self._backlog_end is None and lag is not None:
            self._backlog_end = offset + lag
        read_all = self._backlog_end is not None and (offset >= self._backlog_end or lag == 0)
        if read_all and timeline.held is None:
            self.rebuilding = False
        reached = self._mark(offset)
        return Heading(
            identity=identity,
            topic=self.tp.topic,
            partition=self.tp.partition,
            owner=self._owner,
            made_at=now,
            reached=reached,
            restart=self._marks[0][1] if self._marks else reached,
            clock=window.clock,
            lag=lag or 0,
            rebuilding=self.rebuilding,
            trailing=bool(lag) and timeline.trails((0,), window.clock),
        )

    def _mark(self, offset: int) -> Mark:
        records = Counter(self.start.records if self.start else {})
        records.update(self.pipeline.records.by_outcome())
        return Mark(offset, dict(+records))
