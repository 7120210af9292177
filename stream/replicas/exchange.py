"""A replica's dealings with its group's topics: NAME-summaries and, if exact, NAME-users."""

import time
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing

import msgspec
from kafka import TopicPartition
from msgspec import structs

from stream.config.model import Stream
from stream.decode.text import key_of
from stream.replicas.board import Board
from stream.replicas.holding import Holding
from stream.replicas.messages import Assembler
from stream.replicas.shards import Inbox
from stream.replicas.share import Body, Heading, Share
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
        self._config, self._stale_after = config, stale_after
        self._shares, self._inboxes = Shelf[Share](stale_after), dict[int, Inbox]()
        identity = identity_of(config, config.format or "json") | {"window": config.windows}
        # Replicas may reach the cluster by different addresses. Unused settings are left out, so
        # that a release which adds one still agrees with this one.
        used = {key: value for key, value in identity.items() if value and key != "kafka"}
        self._identity = key_of(msgspec.json.encode(used, enc_hook=str, order="sorted").decode())
        with ExitStack() as stack, explained(config.kafka):
            fixed = {"allow_auto_create_topics": True, "linger_ms": 20, "max_block_ms": 5000}
            producer = open_producer(config.kafka, config.kafka_option, **fixed)
            stack.callback(producer.close, timeout=0.5)

            def board(suffix: str, partitions: int, on_share: Callable[[Share], None]) -> Board:
                name = f"{config.consumer_group}-{suffix}"
                ensure_topic(config, name, partitions, producer)
                opened = Board(
                    config, name, producer, Assembler(self._identity, stale_after), on_share
                )
                return stack.enter_context(closing(opened))

            self._summaries = board("summaries", 1, self._shares.put)
            self._summaries.start(from_start=True)
            self._users = board("users", _SHARDS, self._receive) if config.repartition else None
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
            self._inboxes = {i: self._inboxes.get(i) or Inbox(i, self._stale_after) for i in shards}
            self._users.follow(shards)

    def post(
        self, holding: Holding, offset: int, lag: int | None, all_: Sequence[TopicPartition]
    ) -> None:
        heading, shard = holding.heading(self._identity, offset, lag, time.time()), None
        if self._users:
            gatherers = all_[: self._users.partitions]
            if not heading.rebuilding:
                self._send_pieces(self._users, holding, heading, gatherers)
            if holding.tp in gatherers and (inbox := self._inboxes.get(all_.index(holding.tp))):
                heading = structs.replace(heading, lacks_pieces=inbox.lacks_any(all_))
                shard = inbox.gather(all_, len(gatherers), self._config.listed)
        share = Share.of(heading, Body(holding.pipeline.mergeable(sample_size(len(all_))), shard))
        self._shares.put(share)
        self._summaries.post(share, zlib.crc32(f"{holding.tp}".encode()))

    def close(self) -> None:
        self._resources.close()

    def _send_pieces(
        self, board: Board, holding: Holding, heading: Heading, gatherers: Sequence[TopicPartition]
    ) -> None:
        lacking = [
            index
            for index, tp in enumerate(gatherers)
            if all(share.heading.lacks_pieces for share in self._shares.of([tp]))
        ]
        everyone = holding.pipeline.mergeable(2**62)
        pieces = holding.outbox.pieces(heading, everyone, len(gatherers), lacking)
        for index, piece in enumerate(pieces):
            board.post(piece, index)

    def _receive(self, piece: Share) -> None:
        if piece.heading.shard is not None and (inbox := self._inboxes.get(piece.heading.shard)):
            inbox.put(piece)
