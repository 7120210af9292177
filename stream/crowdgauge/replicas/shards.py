"""Repartitions a topic that is not keyed by user: each user's counts go to one shard, by key.

A partition's owner sends each shard its users in full once, and after that only what has changed.
A shard's owner that has missed a piece says so in its Heading, and all send it their users again.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from kafka import TopicPartition
from msgspec.structs import replace

from crowdgauge.decode.text import Keys
from crowdgauge.replicas.latest_snapshots import LatestSnapshots
from crowdgauge.replicas.partition_snapshot import Body, Heading, PartitionSnapshot, Shard
from crowdgauge.report import Records
from crowdgauge.store import sampling
from crowdgauge.store.key_index import positions
from crowdgauge.store.merge import from_users, merge
from crowdgauge.store.snapshot import Groups, Snapshot, TopUsers, UserSample, WindowSnapshot
from crowdgauge.store.window import Detail

EVERYONE = Detail(sample=2**62)
_USER_BYTES, _WEIGHT_BYTES = 26, 8  # in a UserSample
_NO_RECORDS = Records.from_outcomes({})


class Outbox:
    """Cuts one partition's users into a piece for each shard, and remembers what it last sent."""

    def __init__(self) -> None:
        self._sent: dict[tuple[int, int], Shard] = {}  # by index and count

    @property
    def nbytes(self) -> int:
        return _nbytes(self._sent.values())

    def pieces(
        self, heading: Heading, everyone: Snapshot, count: int, in_full: Collection[int]
    ) -> Iterator[PartitionSnapshot]:
        """Yield a piece for each shard, from a snapshot whose samples have every user."""
        sent, self._sent = self._sent, {}
        for index in range(count):
            windows = tuple(_piece_of(each, index, count) for each in everyone.windows)
            piece = self._sent[index, count] = Shard(index, count, heading.made_at, windows)
            if (last := sent.pop((index, count), None)) and index not in in_full:
                piece = replace(_against(last, piece, -1), follows=last.made_at)
            yield PartitionSnapshot.of(
                replace(heading, shard=index), Body(Snapshot(_NO_RECORDS, ()), piece)
            )


@dataclass(frozen=True, slots=True)
class _Received:
    heading: Heading
    piece: Shard  # in full


class Inbox:
    """Holds every partition's piece of one shard. One thread puts, and another gathers."""

    def __init__(self, index: int, stale_after: float) -> None:
        self._index, self._latest = index, LatestSnapshots[_Received](stale_after)
        self._missed = False

    @property
    def nbytes(self) -> int:
        return _nbytes(each.piece for each in self._latest.all())

    def put(self, posted: PartitionSnapshot) -> None:
        heading, piece = posted.heading, posted.body.shard
        if piece and piece.follows is not None:
            held = self._latest.at(heading.place)
            if (
                not held
                or held.heading.owner != heading.owner
                or held.piece.made_at != piece.follows
            ):
                self._missed = True
                return
            piece = _against(held.piece, piece, 1)
        if piece:
            self._latest.put(_Received(heading, piece))

    def lacks_any(self, partitions: Sequence[TopicPartition]) -> bool:
        """Tell whether some partition has sent no piece, or one was missed since the last call."""
        missed, self._missed = self._missed, False
        return missed or len(self._latest.of(partitions, self._index)) < len(partitions)

    def gather(
        self, partitions: Sequence[TopicPartition], count: int, listed: int, sample: int
    ) -> Shard | None:
        """Merge the pieces, if every partition has sent an exact one, cut for `count` shards."""
        pieces = [each.piece for each in self._latest.of(partitions, self._index)]
        if len(pieces) < len(partitions) or any(piece.count != count for piece in pieces):
            return None
        windows = []
        for parts in zip(*(piece.windows for piece in pieces), strict=True):
            window = merge(parts, Detail(), listed)
            if window.groups.sampled.any():
                return None  # a partition is past its memory budget
            window = from_users(window, np.ones(len(window.groups), np.bool_), listed)
            windows.append(_thinned(window, sample))
        return Shard(self._index, count, min(piece.made_at for piece in pieces), tuple(windows))


def parts_to_merge(bodies: Sequence[Body], fresh_from: float) -> list[Snapshot]:
    """Return the partitions' snapshots. If all shards have reported, the users come from those."""
    parts = [body.snapshot for body in bodies]
    shards = [body.shard for body in bodies if body.shard and body.shard.made_at >= fresh_from]
    if not shards or sorted((s.index, s.count) for s in shards) != [
        (i, len(shards)) for i in range(len(shards))
    ]:
        return parts
    known = [
        np.unique(np.concatenate([each.groups.group for each in windows]))
        for windows in zip(*(shard.windows for shard in shards), strict=True)
    ]
    return [
        *(replace(part, windows=tuple(map(_without_users, part.windows, known))) for part in parts),
        *(
            Snapshot(_NO_RECORDS, tuple(replace(w, start=None) for w in shard.windows))
            for shard in shards
        ),
    ]


def _nbytes(pieces: Iterable[Shard]) -> int:
    windows = (window for piece in pieces for window in piece.windows)
    return sum(len(each.users) * (_USER_BYTES + _WEIGHT_BYTES * each.weighted) for each in windows)


def _piece_of(window: WindowSnapshot, index: int, count: int) -> WindowSnapshot:
    return WindowSnapshot(
        window=window.window,
        ring=window.ring,
        roles=("weight",) * window.weighted,
        end=window.end,
        groups=replace(Groups.of(window.groups.group), sampled=window.groups.sampled),
        users=window.users[window.users.key % np.uint64(count) == index],
        top=TopUsers.joined([window.top[window.top.key % np.uint64(count) == index]]),
    )


def _against(last: Shard, piece: Shard, sign: int) -> Shard:
    """Turn the piece's users into changes since the last (-1), or its changes into users (+1)."""
    windows = []
    for before, window in zip(last.windows, piece.windows, strict=True):
        held = before.users.of_groups(window.groups.group)
        both = UserSample.joined([replace(held, count=sign * held.count), window.users])
        # A change of weight is sent as the bits that differ, since differences would be rounded.
        both = _with_weights_as(both, np.uint64)
        both = both.reduced(both.pairs, count=np.add, marks=np.bitwise_xor, weight=np.bitwise_xor)
        changed = (both.count != 0) | (both.marks != 0) | (both.cost != 0)
        windows.append(replace(window, users=_with_weights_as(both[changed], np.float64)))
    return replace(piece, windows=tuple(windows))


def _with_weights_as(users: UserSample, kind: type[np.generic]) -> UserSample:
    return users if users.weight is None else replace(users, weight=users.weight.view(kind))


def _thinned(window: WindowSnapshot, sample: int) -> WindowSnapshot:
    """Keep only a sample of the users, which shows who is in several of the groups in OTHER."""
    groups, rows = window.groups, positions(window.users.group, window.groups.group)
    level = sampling.level_for(
        np.bincount(rows, minlength=len(groups)), Detail(sample=sample).sample_sizes(groups)
    )
    users = window.users[sampling.in_sample(window.users.key, level[rows])]
    return replace(window, groups=replace(groups, level=level), users=users)


def _without_users(window: WindowSnapshot, groups: Keys) -> WindowSnapshot:
    own = positions(window.groups.group, groups) < 0
    names = "profile", "attendance", "slots", "costs", "users", "top"
    tables = {name: getattr(window, name) for name in names}
    return replace(
        window,
        groups=replace(
            window.groups, level=window.groups.level * own, unlisted=window.groups.unlisted * own
        ),
        **{name: table.of_groups(window.groups.group[own]) for name, table in tables.items()},
    )
