"""A compacted topic on which replicas post snapshots and read each other's."""

import threading
from collections.abc import Callable, Collection, Mapping

from kafka import TopicPartition
from msgspec import structs

from crowdgauge.config.model import Stream
from crowdgauge.replicas.messages import Assembler
from crowdgauge.replicas.partition_snapshot import PartitionSnapshot
from crowdgauge.replicas.writer import Writer
from crowdgauge.sources.kafka.cluster import Cluster
from crowdgauge.sources.kafka.obstacles import Obstacle
from crowdgauge.sources.kafka.positions import LATEST, Position
from crowdgauge.sources.kafka.source import KafkaSource

_READ_SECONDS = 0.25


class SnapshotTopic:
    """It is read on a thread of its own, so that it keeps up however busy the counting is."""

    def __init__(
        self,
        cluster: Cluster,
        config: Stream,
        topic: tuple[str, int],
        readers: Mapping[Assembler, Callable[[PartitionSnapshot], None]],
        from_start: bool,
    ) -> None:
        """Read all that it holds if `from_start`, or else nothing until `follow`.

        `topic` is its name, and the partitions that it is made with. Each of the `readers` is
        called with what its Assembler makes, on the SnapshotTopic's own thread.
        """
        self.name, self.writer = topic[0], Writer(cluster, *topic)
        self._readers = readers
        reading = structs.replace(
            config, topic=topic[:1], topic_pattern=None, from_beginning=True, format=None, time=None
        )
        self._source = KafkaSource(reading, cluster, None if from_start else {}, pace=0)
        self._wanted: frozenset[TopicPartition] | None = None
        self.caught_up = False  # with what it held at the start
        self.obstacle: Obstacle | None = None  # to reading it
        self._failure: Exception | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"topic {self.name}", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise the bug that has ended its thread, if one has."""
        if self._failure:
            raise self._failure

    def follow(self, partitions: Collection[int]) -> None:
        """Read these partitions. Those that are new to it are read from their end."""
        self._wanted = frozenset(TopicPartition(self.name, number) for number in partitions)

    def close(self) -> None:
        self._stop.set()
        self.writer.flush(2 * _READ_SECONDS)
        self._thread.join(2 * _READ_SECONDS)

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                self._read()
        except Exception as error:
            self._failure = error

    def _read(self) -> None:
        source, wanted = self._source, self._wanted
        if wanted is not None and wanted != source.partitions.followed.keys():
            source.own(dict.fromkeys(wanted, Position(LATEST)))
        if chunk := source.read(_READ_SECONDS):
            for value in map(chunk.records.raw, range(len(chunk.records))):
                for assembler, receive in self._readers.items():
                    if posted := assembler.add(value):
                        receive(posted)
        self.obstacle = next(iter(source.obstacles().values()), None)
        self.caught_up = self.caught_up or (source.status.caught_up and not self.obstacle)
