"""The partitions that this replica counts: taking them on, posting their snapshots, letting go."""

import time
from collections.abc import Collection, Sequence

import msgspec
from kafka import TopicPartition
from msgspec import structs

from crowdgauge.config.model import Stream
from crowdgauge.decode.decoder import Decoder
from crowdgauge.refit.stream_history import StreamHistory
from crowdgauge.replicas.closed_windows import ClosedWindows
from crowdgauge.replicas.exchange import Exchange
from crowdgauge.replicas.partition_snapshot import Heading
from crowdgauge.replicas.partition_task import PartitionTask, SavedMarks
from crowdgauge.sources.kafka.obstacles import Obstacle
from crowdgauge.sources.kafka.source import KafkaSource
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.tasks.stream_task import StreamTask


class OwnedPartitions:
    """Other threads may read `tasks`, which is replaced whole when it changes."""

    def __init__(
        self,
        config: Stream,
        budget: MemoryBudget,
        source: KafkaSource,
        exchange: Exchange,
        history: StreamHistory,
    ) -> None:
        self._config, self._budget, self._source, self._exchange = config, budget, source, exchange
        self._format, self._history = config.format or "json", history
        self._decoder = Decoder(config, self._format)
        self.tasks: dict[TopicPartition, PartitionTask] = {}
        # Each stalled partition's obstacle, and whether the windows lack its records.
        self._stalls: dict[TopicPartition, tuple[Obstacle, bool]] = {}
        # What an earlier process saved waits for its partition, for as long as it can be of use.
        self._saved: dict[TopicPartition, State] = {}
        self._saved_until = time.monotonic() + max(each.seconds for each in config.windows)

    def state(self) -> list[tuple[str, int, State]]:
        parts = self._source.partitions.followed
        held = {tp: each.state(parts[tp].position) for tp, each in self.tasks.items()}
        return [(tp.topic, tp.partition, state) for tp, state in (self._saved | held).items()]

    def restore(self, state: list[tuple[str, int, State]]) -> list[TopicPartition]:
        """Keep what was saved. Return the partitions to ask for: those whose windows are whole."""
        self._saved = {TopicPartition(topic, number): each for topic, number, each in state}
        return [
            tp
            for tp, each in self._saved.items()
            if not any(mark.gap_at for _, mark in msgspec.convert(each["marks"], SavedMarks).marks)
        ]

    def follow(self, assigned: Collection[TopicPartition], all_: Sequence[TopicPartition]) -> None:
        """Take on what we are given. What is taken away is counted until its new owner is ready."""
        existing, now = set(all_), time.monotonic()
        kept = existing.intersection(assigned)
        for tp, held in self.tasks.items():
            since = held.revoked_at = None if tp in assigned else held.revoked_at or now
            useful = tp in existing and not held.rebuilding
            if since and useful and not self._exchange.is_taken_over(tp, since):
                kept.add(tp)
        for tp in self.tasks.keys() - existing:
            self._post_last(tp, all_)
        if kept != self.tasks.keys():
            new = {tp: self._new_task() for tp in kept - self.tasks.keys()}  # so all posted alike
            self.tasks = {tp: self.tasks.get(tp) or self._take(tp, new[tp]) for tp in kept}
            starts = {tp: each.start for tp, each in self.tasks.items()}
            self._source.own(starts, {tp: h.read_before for tp, h in self.tasks.items()})
        if now > self._saved_until:
            self._saved = {}
        self._exchange.follow_shards(kept, all_)

    def news(self) -> list[TopicPartition]:
        """Return those that have just been rebuilt, stalled or freed, which others must hear."""
        source, before = self._source, self._stalls
        self._stalls = {tp: (each, source.lacks(tp)) for tp, each in source.obstacles().items()}
        return [
            tp
            for tp, part in source.partitions.followed.items()
            if before.get(tp) != self._stalls.get(tp)
            or self.tasks[tp].has_rebuilt(part.position.offset, part.lag)
        ]

    def post(
        self, partitions: Collection[TopicPartition], all_: Sequence[TopicPartition], waits: bool
    ) -> None:
        """Post their snapshots, with all windows at the newest time of any replica.

        If the stream `waits` for some partition's records, quiet windows do not follow the clock.
        """
        if not (partitions := sorted(set(partitions).intersection(all_))):
            return
        now, parts = time.time_ns() // 1000, self._source.partitions.followed
        overdue = set(filter(self._source.is_overdue, parts))
        for tp in partitions:
            if parts[tp].lag == 0:
                self.tasks[tp].task.on_idle(now, behind=(0,) if waits or overdue else ())
        clocks = [posted.heading.clock for posted in self._exchange.best_of(all_)]
        clock = max(clocks + [each.task.stores[0].clock for each in self.tasks.values()])
        for tp in partitions:
            task = self.tasks[tp].task
            behind = (0,) if parts[tp].lag != 0 or tp in overdue else ()
            task.move_on(lambda _: clock, is_whole=not task.watermarks.trails(behind, clock))
            self._exchange.post(self.tasks[tp], self._heading(tp, tp in overdue), all_)

    def _new_task(self) -> StreamTask:
        decoder = self._decoder.for_one_partition()
        return StreamTask(self._config, self._format, self._budget, decoder=decoder)

    def _take(self, tp: TopicPartition, task: StreamTask) -> PartitionTask:
        """Go on from the saved state, unless it is too old or was saved with other windows."""
        last = next((each.heading for each in self._exchange.best_of([tp])), None)
        closed = ClosedWindows(self._history, len(self._source.partitions.existing))
        if saved := self._saved.pop(tp, None):
            reached = msgspec.convert(saved["marks"], SavedMarks).reached
            if not (last and last.restart.gap_at is None and reached.is_before(last.restart)):
                resumed = PartitionTask(tp, task, closed, None)
                resumed.restore(saved)
                resumed.losses = max(resumed.losses, last.reached.losses if last else 0)
                if not any(store.joined_late for store in task.stores):
                    return resumed
                task = self._new_task()
        return PartitionTask(tp, task, closed, last)

    def _post_last(self, tp: TopicPartition, all_: Sequence[TopicPartition]) -> None:
        """Post what a deleted partition held, with a gap if it may have had unread records."""
        held, part = self.tasks[tp], self._source.partitions.followed[tp]
        if part.lag != 0 or part.withheld:
            held.losses += 1
            held.note_gap(part.position, time.time_ns() // 1000)
        self._exchange.post(held, self._heading(tp, overdue=False), all_ or [tp])

    def _heading(self, tp: TopicPartition, overdue: bool) -> Heading:
        """Add to the PartitionTask's own account what the source knows of the partition."""
        part, identity = self._source.partitions.followed[tp], self._exchange.identity
        heading = self.tasks[tp].heading(identity, part.position, part.lag, time.time(), overdue)
        if not overdue:
            delay = max(heading.delay, self._source.unseen_for(tp))
            heading = structs.replace(heading, delay=delay)
        if stall := self._stalls.get(tp):
            lag, trailing = heading.lag + part.withheld, heading.trailing or stall[1]
            heading = structs.replace(heading, obstacle=stall[0], lag=lag, trailing=trailing)
        return heading
