"""Our place in the consumer group, held by a client that reads no records.

It has a thread of its own, so however long a rebuild takes, the group still hears from us.
"""

import re
import time
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.errors import GroupAuthorizationFailedError

from stream.config.model import Stream
from stream.errors import UserError
from stream.replicas.poller import Poller
from stream.sources.kafka.connect import open_consumer

_TIMEOUTS = {"session_timeout_ms": 10_000, "heartbeat_interval_ms": 1000, "retry_backoff_ms": 500}
# kafka-python 3.0 throws away a join that completes between two polls and joins again, which can
# keep a group rebalancing for ever. So one poll lasts until the client is closed.
_POLL_MS = 86_400_000


class _Assignor(StickyPartitionAssignor):  # type: ignore[misc]
    """Sticky, since a partition that moves must be rebuilt."""

    def assign(self, cluster: Any, members: Any) -> Any:
        time.sleep(0.2)  # some brokers refuse a follower that asks for its share after the leader
        return super().assign(cluster, members)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, config: Stream) -> None:
        assert config.kafka is not None
        self._group = config.consumer_group
        self._consumer = open_consumer(
            config.kafka,
            _TIMEOUTS | config.kafka_option,
            group_id=self._group,
            auto_offset_reset="latest",
            partition_assignment_strategy=[_Assignor],
        )
        self._pattern = "|".join([*map(re.escape, config.topic), config.topic_pattern or "$^"])
        self._topics = () if config.topic_pattern else config.topic
        # Kept through a rebalance: working on a partition a moment too long does no harm.
        self._assigned: frozenset[TopicPartition] = frozenset()
        self._poller = Poller(f"group {self._group}", self._consumer, self._attend)

    @property
    def assigned(self) -> frozenset[TopicPartition]:
        self._poller.check()
        return self._assigned

    def join(self) -> None:
        pattern = None if self._topics else rf"(?:{self._pattern})\Z"
        self._consumer.subscribe(self._topics, pattern, listener=self)
        self._poller.start()

    def close(self) -> None:
        """Leaves the group, so that others take over at once."""
        self._poller.close()

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._assigned = frozenset(self._consumer.assignment())
        self._consumer.pause(*self._assigned)
        for tp in self._assigned:
            self._consumer.seek(tp, 0)  # or it would look the group's offsets up

    def _attend(self) -> None:
        try:
            self._consumer.poll(timeout_ms=_POLL_MS)
        except GroupAuthorizationFailedError:
            raise UserError(f'an ACL denies us group "{self._group}"; grant Read on it') from None
