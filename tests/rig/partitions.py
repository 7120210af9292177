"""Partitions' snapshots made and merged without a broker."""

from itertools import zip_longest

from crowdgauge.refit.refitter import Refitter
from crowdgauge.replicas.closed_windows import ClosedWindows
from crowdgauge.replicas.coverage import Coverage
from crowdgauge.replicas.partition_snapshot import Body, PartitionSnapshot
from crowdgauge.replicas.partition_task import PartitionTask
from crowdgauge.replicas.shards import EVERYONE, parts_to_merge
from crowdgauge.sources.kafka.positions import Position
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.stream_task import StreamTask
from kafka import TopicPartition

from tests.rig.columns import chunk_of

NOW, STALE_AFTER = 1_700_000_000, 10


def span_of(*offsets):
    return tuple(map(Position, offsets))


def tasks_of(config, records_by_partition, partitions=1):
    tasks, history = [], Refitter("s", config).history
    for partition, records in enumerate(records_by_partition):
        tasks.append(
            PartitionTask(
                TopicPartition("t", partition),
                StreamTask(config, "json"),
                ClosedWindows(history, partitions),
                None,
            )
        )
        tasks[-1].feed(chunk_of(records), span_of(0, len(records)), NOW * 10**6)
        tasks[-1].task.on_idle((NOW + 3) * 10**6)
    clock = max(each.task.clock for each in tasks)
    for each in tasks:
        each.task.move_on(lambda _: clock)
    return tasks


def heading_of(held, now=NOW):
    return held.heading(0, Position(held.task.records.read), 0, now)


def pieces_of(held, shards, now=NOW, in_full=()):
    everyone = held.task.snapshot(EVERYONE)
    return list(held.outbox.pieces(heading_of(held, now), everyone, shards, in_full))


def snapshots_of(tasks, sample, inboxes=(), now=NOW, among=1):
    partitions, listed = [each.tp for each in tasks], tasks[0].task.config.listed
    gathered = [inbox.gather(partitions, len(inboxes), listed, 1000) for inbox in inboxes]
    return [
        PartitionSnapshot.of(
            heading_of(held, now), Body(held.snapshot(sample, now, STALE_AFTER, among), shard)
        )
        for held, shard in zip_longest(tasks, gathered)
    ]


def merged_partitions(posted, config, now=NOW, detail=None):
    headings = [each.heading for each in posted]
    coverage = Coverage({}, frozenset(), False).up_to_date(headings, now, STALE_AFTER) / len(posted)
    parts = parts_to_merge([each.body for each in posted], now - STALE_AFTER)
    return SnapshotMerger(config).merged(parts, detail, coverage < 1, coverage)
