"""Reads and decodes a backlog ahead of the counting, on as many cores as those three steps can use.

The Chunks keep their order, so the answers are the same on any number of cores. Each carries the
position and the decoder's state as of its own end, since both have moved on when it is counted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from crowdgauge.cores import CORES
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.decoded import Decoded
from crowdgauge.decode.decoder import Decoder
from crowdgauge.errors import UnavailableError
from crowdgauge.runtime.read_ahead import ReadAhead
from crowdgauge.sources.source import Resumable, Source, Status
from crowdgauge.state.format import State

_READ_SECONDS = 0.2
_HELPERS = min(CORES - 1, 2)  # A thread more than there are cores only gets in the way.


@dataclass(frozen=True, slots=True)
class Read:
    """What one read of the source gave."""

    chunk: Chunk | None
    status: Status
    position: State | None  # None if the source cannot be resumed
    decoded: Decoded | None = None
    decoder: State | None = None

    @property
    def is_stuck(self) -> bool:
        """Whether, after the step that decodes it, the Chunk still waits for a schema registry."""
        return self.chunk is not None and self.decoded is None

    @property
    def has_more(self) -> bool:
        resumable = self.position is not None
        return resumable and self.chunk is not None and not self.status.caught_up


class Pipeline:
    """`decoder` is asked for after each read, since content may only then settle the format."""

    def __init__(self, source: Source, decoder: Callable[[], Decoder]) -> None:
        self._source, self._decoder = source, decoder
        self._position = source.position if isinstance(source, Resumable) else lambda: None
        self._ahead = ReadAhead(self._read, self._decode, _HELPERS)

    def next(self) -> Read:
        """Return the next read. One that `is_stuck` comes again until it can be decoded."""
        return self._ahead.next()

    def close(self) -> None:
        self._ahead.close()
        self._source.close()

    def _read(self) -> Read:
        return Read(self._source.read(_READ_SECONDS), self._source.status, self._position())

    def _decode(self, read: Read) -> Read:
        decoder = self._decoder()
        try:
            decoded = decoder.read_or_reject(read.chunk).hashed() if read.chunk else None
        except UnavailableError as error:
            status = replace(read.status, problem=str(error), caught_up=False)
            return replace(read, status=status, position=None)
        return replace(read, decoded=decoded, decoder=decoder.state())
