"""One partition that this replica counts: its windows, and where the next owner should start."""

import uuid
from collections import Counter, deque
from dataclasses import replace

import msgspec
import numpy as np
from kafka import TopicPartition
from msgspec import structs

from crowdgauge.config.units import SECOND
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.text import Keys
from crowdgauge.replicas.closed_windows import ClosedWindows
from crowdgauge.replicas.partition_snapshot import Heading, Mark
from crowdgauge.replicas.shards import Outbox
from crowdgauge.report import Records
from crowdgauge.sources.kafka.positions import Position
from crowdgauge.sources.kafka.source import empty_chunk
from crowdgauge.state.format import State
from crowdgauge.store.snapshot import GroupSizes, Snapshot
from crowdgauge.store.window import MORE_LISTED, Detail
from crowdgauge.tasks.stream_task import StreamTask

# What a group, and each user listed in it, cost every replica for each partition that posts them.
_GROUP_BYTES, _USER_BYTES = 1500, 450
_WEIGHT_BYTES = 250  # more for each of those, with a weight
_SPARE_PANES = 2  # read before the window, so that its first pairs of symbols are known


class SavedMarks(msgspec.Struct, frozen=True):
    base: Mark | None
    marks: list[tuple[int, Mark]]
    reached: Mark


class PartitionTask:
    """Counts one partition, and marks the positions from which its windows could be rebuilt."""

    def __init__(
        self, tp: TopicPartition, task: StreamTask, closed: ClosedWindows, last: Heading | None
    ) -> None:
        """`last` is from the previous owner, whose counters this one continues."""
        self.tp, self.task, self._closed = tp, task, closed
        task.listener = closed
        self.owner = uuid.uuid4().hex
        self._base = last.restart if last else None  # where the task began
        self.start = self._base.position if self._base else None
        self.read_before = last.reached.position if last else None
        self.losses = self._base.losses if self._base else 0
        self.revoked_at: float | None = None  # when the group gave the partition to another
        self._marks: deque[tuple[int, Mark]] = deque()  # with the newest time before each
        self._backlog_end: int | None = None
        self.rebuilding, self.outbox = True, Outbox()
        self._longest = max(task.stores, key=lambda store: store.ring.length)
        if self._base and self._base.gap_at is not None:
            self.note_gap(self._base.position, self._base.gap_at)

    def note_gap(self, position: Position, now: int) -> None:
        self.feed(replace(empty_chunk(), gaps=(0,)), (position, position), now)

    def snapshot(
        self, sample: int, now: float, stale_after: float, partitions: int = 1
    ) -> Snapshot:
        """Tell all groups for which every replica has room, and the windows that lately closed."""
        self._closed.expect(partitions)
        room, windows = self.task.budget.for_reports // partitions // len(self.task.stores), []
        detail = Detail(sample=sample, partitions=partitions).watching(self._closed.detail)
        with self.task.lock:
            for store in self.task.stores:
                sizes = store.group_sizes()
                told = replace(detail, groups=_groups_within(sizes, room))
                window = store.snapshot(told, self.task.complete_from)
                windows.append(structs.replace(window, sizes=sizes))
        records = Records.from_outcomes(self._mark(Position(0)).records)
        return Snapshot(records, tuple(windows), self._closed.to_post(now, stale_after))

    def state(self, position: Position) -> State:
        marks = SavedMarks(self._base, list(self._marks), self._mark(position))
        return {"marks": msgspec.to_builtins(marks), "pipeline": self.task.state()}

    def restore(self, state: State) -> None:
        """Go on from what an earlier process saved. The task must not have been fed."""
        saved = msgspec.convert(state["marks"], SavedMarks)
        self.task.restore(state["pipeline"])
        self._base, self._marks = saved.base, deque(saved.marks)
        self.start, self.read_before, self.losses = (
            saved.reached.position,
            None,
            saved.reached.losses,
        )

    def feed(self, chunk: Chunk, span: tuple[Position, Position], now: int) -> None:
        """`span` has the positions before and after the Chunk, which has records or a gap."""
        watermarks, ring = self.task.watermarks, self._longest.ring
        newest = watermarks.newest
        self._place_gap(span[0])
        if chunk.gaps:
            # Earlier offsets may now mean other records, or none.
            self._marks = deque([(newest, structs.replace(self._mark(span[1]), gap_at=now))])
            self._backlog_end = None
        elif watermarks.held is None and (
            not self._marks or ring.pane_of(newest) > ring.pane_of(self._marks[-1][0])
        ):
            self._marks.append((newest, self._mark(span[0])))
        partitions, gaps = np.zeros_like(chunk.partitions), (0,) if chunk.gaps else ()
        self.task.feed(replace(chunk, partitions=partitions, gaps=gaps), now)

    def has_rebuilt(self, offset: int, lag: int | None) -> bool:
        """Tell whether it has only now read all that was there when it took the partition."""
        if self._backlog_end is None and lag is not None:
            self._backlog_end = offset + lag
        read_all = self._backlog_end is not None and (offset >= self._backlog_end or lag == 0)
        return self.rebuilding and read_all and self.task.watermarks.held is None

    def heading(
        self, identity: int, position: Position, lag: int | None, now: float, overdue: bool = False
    ) -> Heading:
        """Describe it. If it is `overdue`, records may be waiting that its lag does not show."""
        watermarks, window = self.task.watermarks, self._longest
        self._place_gap(position)
        needed = window.ring.start_of(window.oldest - _SPARE_PANES)
        while len(self._marks) > 1 and self._marks[1][0] < needed:
            self._marks.popleft()
        gap_at = self._marks and self._marks[0][1].gap_at
        if (
            watermarks.held is None
            and watermarks.newest < needed
            and not (gap_at and gap_at >= needed)
        ):
            self._marks.clear()  # its windows are empty, and its old records may well expire
        self.rebuilding &= not self.has_rebuilt(position.offset, lag)
        reached, behind = self._mark(position), bool(lag) or overdue
        return Heading(
            identity=identity,
            topic=self.tp.topic,
            partition=self.tp.partition,
            owner=self.owner,
            made_at=now,
            reached=reached,
            restart=self._marks[0][1] if self._marks else reached,
            clock=window.clock,
            lag=lag or 0,
            rebuilding=self.rebuilding,
            trailing=behind and watermarks.trails((0,), window.clock),
            delay=(window.clock - watermarks.newest) / SECOND if behind else 0.0,
        )

    def _place_gap(self, position: Position) -> None:
        """Give the mark after a gap its offset, once that has been looked up."""
        if self._marks and (mark := self._marks[-1][1]).unplaced:
            placed = structs.replace(self._mark(position), gap_at=mark.gap_at)
            self._marks[-1] = self._marks[-1][0], placed

    def _mark(self, position: Position) -> Mark:
        records = Counter(self._base.records if self._base else {})
        records.update(self.task.records.by_outcome())
        offset, epoch, topic_id = position
        return Mark(max(offset, 0), dict(+records), epoch, topic_id, self.losses, min(offset, 0))


def _groups_within(sizes: GroupSizes, room: int) -> Keys | None:
    """Return the largest groups that can be posted within so many bytes, or None if all can."""
    sizes = sizes[np.argsort(-sizes.events, kind="stable")]
    users, more = sizes.users.clip(max=MORE_LISTED), _WEIGHT_BYTES * (sizes.weight is not None)
    fits = np.cumsum(_GROUP_BYTES + more + (_USER_BYTES + more) * users) <= room
    return None if fits.all() else sizes.group[fits]
