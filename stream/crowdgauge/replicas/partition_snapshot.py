"""What replicas tell each other about one partition.

A Heading carries the version, and the body is in the layout of a checkpoint, under zstd. The
Heading names the offset before which everything has left the windows, which is where a new owner
starts. A reader migrates versions from 2 on, skips later ones than its own, and ignores fields of
a Heading that it does not know.
"""

import io
from dataclasses import dataclass
from typing import TypeAlias

import cramjam
import msgspec
from msgspec import Struct

from crowdgauge.sources.kafka.obstacles import Obstacle
from crowdgauge.sources.kafka.positions import Position
from crowdgauge.state import format as checkpoint
from crowdgauge.state.format import State
from crowdgauge.store.snapshot import Snapshot, WindowSnapshot

VERSION = 4
HISTORY = "#history"  # no topic has this name, which heads a copy of the history

Place: TypeAlias = tuple[str, int, int | None]  # topic, partition and shard


class Mark(Struct, frozen=True, omit_defaults=True):
    """A position in a partition, and the records before it by outcome."""

    offset: int
    records: dict[str, int]
    epoch: int = -1
    topic_id: str = ""
    losses: int = 0  # times that records before it were gone before they were read
    unplaced: int = 0  # in place of an offset that is still to be looked up, the way to do so
    gap_at: int | None = None  # when a gap that ends here was noticed, in microseconds

    @property
    def position(self) -> Position:
        return Position(self.unplaced or self.offset, self.epoch, self.topic_id)

    def is_before(self, other: "Mark") -> bool:
        """Offsets say nothing across a topic that was made again, or a log that was cut back."""
        if self.topic_id and other.topic_id and self.topic_id != other.topic_id:
            return False
        if (
            self.offset != other.offset
            and self.epoch != other.epoch
            and -1 not in (self.epoch, other.epoch)
        ):
            return self.epoch < other.epoch
        return self.offset < other.offset


class Heading(Struct, frozen=True, kw_only=True):
    """It says enough to choose between two snapshots, and to take the partition over."""

    version: int = VERSION
    identity: int  # a hash of the settings that decide what is counted
    topic: str
    partition: int
    shard: int | None = None  # set on the part of its users that is sent to one shard's owner
    owner: str  # one spell of ownership; a partition that comes back gets a new one
    made_at: float
    reached: Mark
    restart: Mark  # everything before it has left the windows
    clock: int
    lag: int
    rebuilding: bool  # it has not yet read all that was there when it took the partition
    trailing: bool
    lacks_pieces: bool = False  # of the shard that this partition's owner gathers
    delay: float = 0.0  # the seconds before `made_at` whose records it may lack
    obstacle: Obstacle | None = None  # what keeps its owner from reading it

    @property
    def place(self) -> Place:
        return self.topic, self.partition, self.shard

    def supersedes(self, old: "Heading", stale_after: float) -> bool:
        """Judge by what it covers, not who sent it, so a stale owner cannot undo newer work.

        A new owner's work counts only once it is whole. Less of the log wins only once the other's
        owner has fallen silent and this one has read all there is, as after a log is cut back.
        """
        if self.owner == old.owner:
            return self.made_at >= old.made_at
        if self.rebuilding != old.rebuilding:
            return old.rebuilding
        if self.reached.is_before(old.reached):
            return self.made_at > old.made_at + stale_after and not (self.rebuilding or self.lag)
        return old.reached.is_before(self.reached) or self.made_at > old.made_at


class Shard(Struct, frozen=True):
    """The users whose key leaves this remainder: one partition's piece, or all of them merged."""

    index: int
    count: int
    made_at: float  # of the oldest piece in it
    windows: tuple[WindowSnapshot, ...]
    follows: float | None = None  # in a piece whose users are changes to the one made then


class Body(Struct, frozen=True):
    snapshot: Snapshot
    shard: Shard | None = None


@dataclass(frozen=True)
class PartitionSnapshot:
    """It is kept compressed, as it was posted, since a replica holds one for every partition."""

    heading: Heading
    packed: bytes

    @staticmethod
    def of(heading: Heading, body: Body | State) -> "PartitionSnapshot":
        file = io.BytesIO()
        checkpoint.write({"body": body}, file, version=1)  # which every later release can read
        return PartitionSnapshot(heading, bytes(cramjam.zstd.compress(file.getvalue(), 1)))

    def unpacked(self) -> State:
        body: State = checkpoint.read(bytes(cramjam.zstd.decompress(self.packed)))["body"]
        return body

    @property
    def body(self) -> Body:
        return msgspec.convert(self.unpacked(), Body, dec_hook=lambda _, array: array)
