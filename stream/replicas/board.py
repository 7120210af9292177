"""A compacted topic on which replicas post Shares and read each other's."""

import logging
from collections.abc import Callable, Collection

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from stream.config.model import Stream
from stream.replicas.messages import Assembler, messages_of
from stream.replicas.poller import Poller
from stream.replicas.share import Share
from stream.sources.kafka.connect import open_consumer
from stream.sources.kafka.partitions import ASK_MS

log = logging.getLogger(__name__)

# A broker answers as soon as there is a message, so a long wait costs no freshness. Questions
# about offsets queue behind it.
_WAIT_MS = ASK_MS * 2 // 3
_FETCHING = {"fetch_max_wait_ms": _WAIT_MS, "max_partition_fetch_bytes": 8 * 2**20}


class Board:
    """What cannot be posted now is not retried: the next Share replaces it."""

    def __init__(
        self,
        config: Stream,
        topic: str,
        producer: KafkaProducer,
        assembler: Assembler,
        on_share: Callable[[Share], None],
    ) -> None:
        """`on_share` is called on the Board's own thread."""
        assert config.kafka is not None
        self._topic, self._producer = topic, producer
        self._assembler, self._on_share = assembler, on_share
        self.partitions = len(producer.partitions_for(topic))
        self._consumer = open_consumer(config.kafka, _FETCHING | config.kafka_option)
        self._wanted: frozenset[TopicPartition] = frozenset()
        self._unread: dict[TopicPartition, int] = {}  # the end, when we began to follow it
        self._poller = Poller(f"topic {topic}", self._consumer, self._read)

    def start(self, from_start: bool) -> None:
        """With all that it holds, or else with nothing until `follow`. May raise KafkaError."""
        if from_start:
            self.follow(range(self.partitions))
            ends = self._assign(self._wanted)
            for tp, first in self._consumer.beginning_offsets(list(ends), ASK_MS).items():
                self._consumer.seek(tp, first)
                if first < ends[tp]:
                    self._unread[tp] = ends[tp]
        self._poller.start()

    @property
    def caught_up(self) -> bool:
        """With what it held at the start."""
        self._poller.check()
        return not self._unread

    def follow(self, partitions: Collection[int]) -> None:
        """Those that are new to it are read from their end."""
        self._poller.check()
        self._wanted = frozenset(TopicPartition(self._topic, number) for number in partitions)

    def post(self, share: Share, partition: int) -> None:
        def complain(error: Exception) -> None:
            log.warning("cannot write to topic %s: %s", self._topic, type(error).__name__)

        try:
            for key, value in messages_of(share):
                sent = self._producer.send(
                    self._topic, value, key, partition=partition % self.partitions
                )
                sent.add_errback(complain)
        except KafkaError as error:
            complain(error)

    def close(self) -> None:
        self._poller.close()

    def _assign(self, wanted: frozenset[TopicPartition]) -> dict[TopicPartition, int]:
        """Returns the ends of those that are new."""
        new = list(wanted - self._consumer.assignment())
        ends: dict[TopicPartition, int] = self._consumer.end_offsets(new, ASK_MS) if new else {}
        self._consumer.assign(list(wanted))
        for tp, end in ends.items():
            self._consumer.seek(tp, end)
        return ends

    def _read(self) -> None:
        if (wanted := self._wanted) != self._consumer.assignment():
            self._assign(wanted)
        try:
            polled = self._consumer.poll(timeout_ms=_WAIT_MS)
        except OffsetOutOfRangeError as error:
            self._consumer.seek_to_beginning(*error.args[0])
            return
        for records in polled.values():
            for record in records:
                if share := self._assembler.add(record.value):
                    self._on_share(share)
        for tp, end in list(self._unread.items()):
            if (self._consumer.position(tp, 0) or 0) >= end:
                del self._unread[tp]
