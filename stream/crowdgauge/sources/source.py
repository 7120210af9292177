"""What the service needs of a source."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from crowdgauge.decode.batch import Chunk
from crowdgauge.state.format import State

log = logging.getLogger(__name__)

# Large enough to spread the Python work of a batch thin, small enough to stay in the CPU's cache.
CHUNK_BYTES = 4 * 2**20
CHUNK_RECORDS = 2**17  # of tiny records, whose columns would be far larger than they are
_NAMED_PARTITIONS = 8  # in a sentence; the status and the metrics have them all


@dataclass(frozen=True, slots=True)
class Stall:
    """A Kafka partition that cannot be read as it should be, and why."""

    topic: str
    partition: int
    cause: str  # one word from a fixed set, for a metric's label
    detail: str  # the same for a person


@dataclass(frozen=True, slots=True)
class Status:
    problem: str | None = None  # why none of the source can be read now
    caught_up: bool = False  # with all that can be read
    lag: dict[tuple[str, int], int] = field(default_factory=dict)  # records, by topic and partition
    gaps: int = 0  # times that records were gone before they could be read
    behind: tuple[int, ...] = ()  # partitions, as Chunks number them, that time must wait for
    stalls: tuple[Stall, ...] = ()
    partial: bool = False  # the windows lack records of a partition or file that is not being read
    ended: bool = False  # no record will ever come again
    cluster: str | None = None  # Kafka's id for it, which outlasts a change of brokers
    unread: tuple[str, ...] = ()  # why some of its files cannot be read, while others can

    @property
    def connected(self) -> bool:
        return not (self.problem or self.ended)

    @property
    def trouble(self) -> str | None:
        """One sentence on what cannot be read, whether that is all of the source or a part."""
        if self.ended:
            return "the input has ended"
        return self.problem or describe_stalls(self.stalls) or "; ".join(self.unread) or None


def log_change(stream: str, before: Status, after: Status) -> None:
    """Log what can no longer be read, or that all can be again."""
    if after.trouble != before.trouble:
        if after.trouble:
            log.warning("stream %s: %s", stream, after.trouble)
        else:
            log.info("stream %s: reading again", stream)


def describe_stalls(stalls: Iterable[Stall]) -> str:
    """Name the partitions, with those of one topic and cause together."""
    alike = defaultdict(list)
    for stall in stalls:
        alike[stall.topic, stall.detail].append(str(stall.partition))
    sentences = []
    for (topic, detail), numbers in alike.items():
        more = len(numbers) - _NAMED_PARTITIONS
        named = ", ".join(numbers[:_NAMED_PARTITIONS]) + (f" and {more} more" if more > 0 else "")
        sentences.append(f"{topic}[{named}]: {detail}")
    return "; ".join(sentences)


class Source(Protocol):
    @property
    def format(self) -> str | None:
        """The records' format. It is None, and no Chunk is read, until some content settles it."""

    @property
    def status(self) -> Status: ...

    def read(self, timeout: float) -> Chunk | None:
        """The next records, or None if none came within about `timeout` seconds."""

    def close(self) -> None: ...


@runtime_checkable
class Clocked(Protocol):
    """A source whose time is simulated. Its stream goes by this, and not by the wall clock."""

    def now(self) -> int:
        """Return the time in epoch microseconds. Any thread may call it."""


@runtime_checkable
class Resumable(Source, Protocol):
    @property
    def format(self) -> str | None:
        """While it is None, it may be set to a checkpoint's format before `resume`."""

    @format.setter
    def format(self, name: str) -> None: ...

    def position(self) -> State:
        """Just after the last Chunk handed over."""

    def resume(self, position: State) -> None:
        """Before the first read. What is gone by now is reported as a gap."""


class Past(Protocol):
    """Records that are being read again. Those that are gone are a gap."""

    @property
    def unread(self) -> list[int]:
        """The partitions that have more."""

    def read(self, wanted: Collection[int]) -> Chunk | None:
        """Return any next records, mostly of the `wanted` partitions, or raise UserError."""

    def close(self) -> None: ...


@runtime_checkable
class Rereadable(Resumable, Protocol):
    def reread(self, position: State, since: int) -> Past:
        """Open the records before a position, from at least as far back as the time `since`.

        Any thread may call it. It leaves the source as it is, and may raise UserError.
        """
