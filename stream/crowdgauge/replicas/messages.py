"""A snapshot as Kafka messages, and back.

Each message is MessagePack, and holds the Heading and one piece of the packed body. Copies of a
history, and the questions and replies of a look-up, travel in the same way with their own Headings.
"""

import logging
import time

import msgspec
from msgspec import Struct

from crowdgauge.config.model import Stream
from crowdgauge.replicas.migration import migrated
from crowdgauge.replicas.partition_snapshot import (
    HISTORY,
    VERSION,
    Heading,
    PartitionSnapshot,
    Place,
)

log = logging.getLogger(__name__)


class Message(Struct, frozen=True):
    heading: Heading
    piece: int
    pieces: int
    content: bytes


def messages_of(posted: PartitionSnapshot, piece_bytes: int) -> list[tuple[bytes, bytes]]:
    """Return keys and values. A key names the owner, so compaction keeps a newer owner's work.

    That of a history does not, since the topic would keep one for each process that ever ran.
    """
    heading, starts = posted.heading, range(0, len(posted.packed), piece_bytes)
    owner = "" if heading.topic == HISTORY else heading.owner
    return [
        (
            f"{heading.topic}/{heading.partition}/{owner}/{piece}".encode(),
            msgspec.msgpack.encode(
                Message(heading, piece, len(starts), posted.packed[start : start + piece_bytes])
            ),
        )
        for piece, start in enumerate(starts)
    ]


class Assembler:
    def __init__(self, identity: int, config: Stream, stale_after: float) -> None:
        self._identity, self._config, self._stale_after = identity, config, stale_after
        self._pieces: dict[tuple[Place, str], list[Message]] = {}

    def add(self, value: bytes | None) -> PartitionSnapshot | None:
        """Return the snapshot that this message completes, unless it is of other settings."""
        try:
            message = msgspec.msgpack.decode(value or b"", type=Message)
        except msgspec.DecodeError:
            log.warning("skipping a message in the group's topic that is not a snapshot")
            return None
        heading = message.heading
        if heading.identity != self._identity or not 2 <= heading.version <= VERSION:
            if heading.made_at > time.time() - self._stale_after:
                log.warning("skipping a snapshot from a replica with other settings or release")
            return None
        key = heading.place, heading.owner
        earlier = [m for m in self._pieces.pop(key, ()) if m.heading == heading]
        pieces = [*earlier, message] if message.piece else [message]  # a retry starts again
        if [m.piece for m in pieces] != list(range(message.pieces)):
            self._pieces[key] = pieces
            return None
        posted = PartitionSnapshot(heading, b"".join(m.content for m in pieces))
        return migrated(posted, self._config)
