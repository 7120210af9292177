"""A replica's dealings with its group's topics: NAME-summaries and, if exact, NAME-users."""

import time
import zlib
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing

import msgspec
from kafka import TopicPartition

from stream.config.model import Stream
from stream.decode.text import key_of
from stream.replicas.board import Board
from stream.replicas.holding import Holding
from stream.replicas.messages import Assembler
from stream.replicas.shards import gather, pieces_of
from stream.replicas.share import Body, Shard, Share
from stream.replicas.shelf import Shelf
from stream.replicas.topics import ensure_topic
from stream.sources.kafka.connect import explained, open_producer
from stream.state.identity import identity_of

# Users sampled in all partitions together, and the bounds for one. Each costs about 10 bytes.
_SAMPLED, _FEWEST_SAMPLED, _MOST_SAMPLED = 2**20, 2**10, 2**16
_SHARDS = 16  # in a NAME-users topic that we create


def sample_size(partitions: int) -> int:
    return min(max(_SAMPLED // partitions, _FEWEST_SAMPLED), _MOST_SAMPLED)


class Exchange:
    def __init__(self, config: Stream, stale_after: float) -> None:
        assert config.kafka is not None
        self._config = config
        identity = identity_of(config, config.format or "json") | {"window": config.windows}
        # Replicas may reach the cluster by different addresses. Unused settings are left out, so
        # that a release which adds one still agrees with this one.
        used = {key: value for key, value in identity.items() if value and key != "kafka"}
        self._identity = key_of(msgspec.json.encode(used, enc_hook=str, order="sorted").decode())
        with ExitStack() as stack, explained(config.kafka):
            fixed = {"allow_auto_create_topics": True, "linger_ms": 20, "max_block_ms": 5000}
            producer = open_producer(config.kafka, config.kafka_option, **fixed)
            stack.callback(producer.close, timeout=0.5)

            def board(suffix: str, partitions: int, shelf: Shelf) -> Board:
                name = f"{config.consumer_group}-{suffix}"
                ensure_topic(config, name, partitions, producer)
                assembler = Assembler(self._identity, stale_after)
                opened = Board(config, name, producer, assembler, shelf.put)
                return stack.enter_context(closing(opened))

            self._shares, self._pieces = Shelf(stale_after), Shelf(stale_after)
            self._summaries = board("summaries", 1, self._shares)
            self._summaries.start(from_start=True)
            self._users = board("users", _SHARDS, self._pieces) if config.repartition else None
            if self._users:
                self._users.start(from_start=False)
            self._resources = stack.pop_all()

    @property
    def caught_up(self) -> bool:
        """Whether all that earlier owners posted has been read."""
        return self._summaries.caught_up

    def shares(self, partitions: Sequence[TopicPartition]) -> list[Share]:
        return self._shares.of(partitions)

    def follow_shards(
        self, owned: Collection[TopicPartition], all_: Sequence[TopicPartition]
    ) -> None:
        """The owner of the stream's n-th partition also gathers shard n."""
        if self._users:
            shards = [i for i, tp in enumerate(all_[: self._users.partitions]) if tp in owned]
            self._users.follow(shards)

    def post(
        self, holding: Holding, offset: int, lag: int | None, all_: Sequence[TopicPartition]
    ) -> None:
        heading = holding.heading(self._identity, offset, lag, time.time())
        summaries = holding.pipeline.mergeable(sample_size(len(all_)))
        shard = None
        if self._users:
            count = min(self._users.partitions, len(all_))
            for index, piece in enumerate(
                pieces_of(heading, holding.pipeline.mergeable(2**62), count)
            ):
                self._users.post(piece, index)
            shard = self._gathered(holding.tp, all_, count)
        share = Share.of(heading, Body(summaries, shard))
        self._shares.put(share)
        self._summaries.post(share, zlib.crc32(f"{holding.tp}".encode()))

    def close(self) -> None:
        self._resources.close()

    def _gathered(
        self, tp: TopicPartition, all_: Sequence[TopicPartition], count: int
    ) -> Shard | None:
        if not self._users or tp not in all_[:count]:
            return None
        pieces = self._pieces.of(all_, all_.index(tp))
        return gather(pieces, count, self._config.listed) if len(pieces) == len(all_) else None
