"""Reads and writes the group's topics: NAME-summaries, and NAME-users to repartition."""

import time
import zlib
from collections.abc import Collection, Sequence

import msgspec
from kafka import TopicPartition
from msgspec import structs

from crowdgauge.config.model import Stream
from crowdgauge.decode.text import key_of
from crowdgauge.refit.stream_history import StreamHistory
from crowdgauge.replicas.history_copies import HistoryCopies
from crowdgauge.replicas.latest_snapshots import LatestSnapshots
from crowdgauge.replicas.look_ups import LookUps
from crowdgauge.replicas.messages import Assembler
from crowdgauge.replicas.partition_snapshot import HISTORY, Body, Heading, PartitionSnapshot
from crowdgauge.replicas.partition_task import PartitionTask
from crowdgauge.replicas.shards import EVERYONE, Inbox
from crowdgauge.replicas.snapshot_topic import SnapshotTopic
from crowdgauge.replicas.topics import topics_of
from crowdgauge.sources.kafka.cluster import Cluster
from crowdgauge.state.identity import identity_of

# Users sampled in all partitions together, and the bounds for one. Each costs about 10 bytes.
_SAMPLED, _FEWEST_SAMPLED, _MOST_SAMPLED = 2**20, 2**10, 2**16
_UNPACKED_AT_ONCE = 2**21  # posted bytes
_UNPACKED = 20  # times its posted size that a snapshot takes while it is merged


def sample_size(partitions: int) -> int:
    return min(max(_SAMPLED // partitions, _FEWEST_SAMPLED), _MOST_SAMPLED)


class Exchange:
    """Posts our partitions' snapshots, and keeps the best of everyone's for each partition."""

    def __init__(
        self,
        cluster: Cluster,
        config: Stream,
        stale_after: float,
        history: StreamHistory,
        serves: bool,
    ) -> None:
        self._config, self._stale_after = config, stale_after
        self._best, self._inboxes = (
            LatestSnapshots[PartitionSnapshot](stale_after),
            dict[int, Inbox](),
        )
        identity = identity_of(config, config.format or "json") | {"window": config.windows}
        # Replicas may reach the cluster by different addresses. Unused settings are left out, so
        # that a release which adds one still agrees with this one.
        used = {key: value for key, value in identity.items() if value and key != "kafka"}
        self.identity = key_of(msgspec.json.encode(used, enc_hook=str, order="sorted").decode())
        self._own_names: set[str] = set()  # under which we have posted
        self._latest: dict[TopicPartition, Heading] = {}
        self._whole_at: dict[TopicPartition, float] = {}  # when another's whole snapshot last came
        self.histories = HistoryCopies(
            history, self.identity, lambda copy: self.summaries.writer.post(copy, 0), serves
        )
        self.look_ups = LookUps(
            config, self.identity, lambda each: self.summaries.writer.post(each, 0)
        )
        snapshots, pieces = (Assembler(self.identity, config, stale_after) for _ in range(2))
        readers = {
            snapshots: self._receive_snapshot,
            self.look_ups.assembler: self.look_ups.receive,
        }
        summaries, *users = topics_of(config).items()
        self.summaries: SnapshotTopic = SnapshotTopic(cluster, config, summaries, readers, True)
        self._users = (
            SnapshotTopic(cluster, config, users[0], {pieces: self._receive_piece}, False)
            if users
            else None
        )
        self.topics = [self.summaries, *filter(None, [self._users])]

    @property
    def nbytes(self) -> int:
        """The memory that everyone's snapshots, and the pieces of our shards, take at most."""
        sizes = [len(each.packed) for each in self.everything()]
        at_once = max(sizes) + sum(sizes) // 8 if self.has_many_groups else sum(sizes)
        return _UNPACKED * at_once + sum(inbox.nbytes for inbox in self._inboxes.values())

    @property
    def has_many_groups(self) -> bool:
        """Whether the snapshots are better unpacked one at a time, which shards do not allow."""
        posted = sum(len(each.packed) for each in self.everything())
        return bool(self._config.group_by) and not self._users and posted > _UNPACKED_AT_ONCE

    def headings(self, tp: TopicPartition) -> tuple[Heading, Heading] | None:
        """Return the Headings of the partition's best snapshot and of its latest."""
        best, latest = self._best.of([tp]), self._latest.get(tp)
        return (best[0].heading, latest) if best and latest else None

    def is_taken_over(self, tp: TopicPartition, since: float) -> bool:
        """Tell whether another replica has been up to date with it since this monotonic time."""
        return self._whole_at.get(tp, since) > since

    def best_of(self, partitions: Sequence[TopicPartition]) -> list[PartitionSnapshot]:
        return self._best.of(partitions)

    def everything(self) -> list[PartitionSnapshot]:
        """Return the best of every partition. A deleted one's events stay until they expire."""
        return self._best.all()

    def follow_shards(
        self, owned: Collection[TopicPartition], all_: Sequence[TopicPartition]
    ) -> None:
        """The owner of the stream's n-th partition also gathers shard n."""
        if self._users:
            shards = [
                i for i, tp in enumerate(all_[: self._users.writer.partitions]) if tp in owned
            ]
            self._inboxes = {i: self._inboxes.get(i) or Inbox(i, self._stale_after) for i in shards}
            self._users.follow(shards)

    def post(self, held: PartitionTask, heading: Heading, all_: Sequence[TopicPartition]) -> None:
        shard, sample = None, sample_size(len(all_))
        self._own_names.add(held.owner)
        if self._users:
            gatherers = all_[: self._users.writer.partitions]
            if not heading.rebuilding:
                self._send_pieces(self._users, held, heading, gatherers)
            if held.tp in gatherers and (inbox := self._inboxes.get(all_.index(held.tp))):
                heading = structs.replace(heading, lacks_pieces=inbox.lacks_any(all_))
                shard = inbox.gather(all_, len(gatherers), self._config.listed, sample)
        body = Body(held.snapshot(sample, heading.made_at, self._stale_after, len(all_)), shard)
        posted = PartitionSnapshot.of(heading, body)
        self._best.put(posted)
        self._latest[held.tp] = heading
        self.summaries.writer.post(posted, zlib.crc32(f"{held.tp}".encode()))

    def close(self) -> None:
        for topic in self.topics:
            topic.close()

    def _send_pieces(
        self,
        topic: SnapshotTopic,
        held: PartitionTask,
        heading: Heading,
        gatherers: Sequence[TopicPartition],
    ) -> None:
        lacking = [
            index
            for index, tp in enumerate(gatherers)
            if all(posted.heading.lacks_pieces for posted in self._best.of([tp]))
        ]
        everyone = held.task.snapshot(EVERYONE)
        pieces = held.outbox.pieces(heading, everyone, len(gatherers), lacking)
        for index, piece in enumerate(pieces):
            topic.writer.post(piece, index)

    def _receive_snapshot(self, posted: PartitionSnapshot) -> None:
        heading, tp = posted.heading, TopicPartition(posted.heading.topic, posted.heading.partition)
        if heading.topic == HISTORY:
            self.histories.receive(posted)
        elif heading.owner not in self._own_names:
            self._best.put(posted)
            self._latest[tp] = heading
            if not (heading.rebuilding or heading.trailing):
                self._whole_at[tp] = time.monotonic()

    def _receive_piece(self, piece: PartitionSnapshot) -> None:
        if piece.heading.shard is not None and (inbox := self._inboxes.get(piece.heading.shard)):
            inbox.put(piece)
