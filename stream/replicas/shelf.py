"""The best Share so far for each partition."""

import threading
from collections.abc import Iterable

from kafka import TopicPartition

from stream.replicas.share import Place, Share


class Shelf:
    """For any thread."""

    def __init__(self, stale_after: float) -> None:
        self._stale_after = stale_after
        self._shares: dict[Place, Share] = {}
        self._lock = threading.Lock()

    def of(self, partitions: Iterable[TopicPartition], shard: int | None = None) -> list[Share]:
        places = [(tp.topic, tp.partition, shard) for tp in partitions]
        with self._lock:
            return [self._shares[place] for place in places if place in self._shares]

    def put(self, share: Share) -> None:
        with self._lock:
            held = self._shares.get(share.heading.place)
            if held is None or share.supersedes(held, self._stale_after):
                self._shares[share.heading.place] = share
