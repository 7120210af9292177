"""Decompresses record batches and walks their records, gathering the values into one Chunk."""

import time
from itertools import pairwise

import cramjam
import numpy as np

from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.outcomes import MAX_RECORD_BYTES, Outcome
from crowdgauge.decode.text import Bytes, Ints, Text
from crowdgauge.decode.varint import zigzag
from crowdgauge.sources.kafka.batches import (
    APPEND_TIME_BIT,
    BASE,
    CODEC_BITS,
    COUNT,
    END,
    FIRST_TIME,
    FLAGS,
    HEADER_BYTES,
    MAX_TIME,
    NEXT,
    SOUND,
    START,
)
from crowdgauge.sources.source import CHUNK_RECORDS
from estimators.compiled import loop

# Twice that of a file, since each step of the work has three other threads to take the GIL from.
CHUNK_BYTES = 8 * 2**20
MAX_BATCH_BYTES = 64 * 2**20  # once decompressed
_SMALLEST_RECORD = 7
_SMALL_BYTES, _RUN_BYTES, _SNAPPY = 2**13, 2**17, 2
_XERIAL = b"\x82SNAPPY\x00"
_TOMBSTONE, _TOO_LARGE = int(Outcome.TOMBSTONE), int(Outcome.TOO_LARGE)
_FAILED = -1


class Gatherer:
    """Gathers record batches into Chunks.

    Three buffers take turns, so a Chunk stays valid while the next two are gathered, and no longer.
    """

    def __init__(self) -> None:
        self._data, *self._spare = np.empty((3, CHUNK_BYTES + MAX_BATCH_BYTES), np.uint8)
        self._size = self._records = 0
        self._parts: list[tuple[Ints, int, int]] = []

    @property
    def full(self) -> bool:
        return self._size >= CHUNK_BYTES or self._records >= CHUNK_RECORDS

    def add(self, raw: memoryview, batches: Ints, partition: int, offset: int) -> int:
        """Take batches until the Chunk is full, and return how many. Records start at `offset`."""
        counted = self._records + np.cumsum(batches[:, COUNT] * batches[:, SOUND])
        batches = batches[: np.searchsorted(counted, CHUNK_RECORDS) + 1]
        ends, cuts, taken = np.empty(len(batches), np.int64), _runs(batches), 0
        start = self._size
        for first, last in pairwise(cuts):
            if self._size >= CHUNK_BYTES:
                break
            if last - first > 1 and self._unpack_together(raw, batches[first:last], ends[first:]):
                taken = last
            while taken < last and self._size < CHUNK_BYTES:
                row = batches[taken].tolist()
                if row[SOUND]:
                    self._size += self._unpack(
                        row[FLAGS], raw[row[START] + HEADER_BYTES : row[END]]
                    )
                ends[taken], taken = self._size, taken + 1
        unpacked = batches[:taken].copy()
        unpacked[:, START], unpacked[:, END] = np.append(start, ends)[:taken], ends[:taken]
        self._parts.append((unpacked, partition, offset))
        self._records = int(counted[taken - 1]) if taken else self._records
        return taken

    def chunk(self) -> Chunk | None:
        parts, size, room = self._parts, self._size, self._records
        self._parts, self._size, self._records = [], 0, 0
        if not parts:
            return None
        batches = np.concatenate([taken for taken, _, _ in parts])
        origins = np.repeat([part[1:] for part in parts], [len(part[0]) for part in parts], axis=0)
        spans, times = np.empty((5, room), np.int64), np.empty(room, np.int64)
        partitions, outcomes = np.empty(room, np.int32), np.empty(room, np.uint8)
        data, now = self._data[:size], time.time_ns() // 1000
        n, lost = _walk(data, batches, origins, now, spans, times, partitions, outcomes)
        self._data, *self._spare = *self._spare, self._data
        key_starts, key_ends, starts, ends, record_ends = spans[:, :n]
        return Chunk(
            *(Text(data, starts, ends), partitions[:n], times[:n], outcomes[:n]),
            unreadable=lost,
            keys=Text(data, key_starts, key_ends),
            headers=Text(data, ends, record_ends),
        )

    def _unpack(self, flags: int, body: memoryview) -> int:
        room = self._data.data[self._size : self._size + MAX_BATCH_BYTES]
        return _decompress(flags & CODEC_BITS, body, room)

    def _unpack_together(self, raw: memoryview, batches: Ints, ends: Ints) -> bool:
        """Decompress batches in one call, and note where each ends. If any is amiss, take none."""
        spans = batches[:, START] + HEADER_BYTES, batches[:, END].copy()
        bodies = Text(np.frombuffer(raw, np.uint8), *spans).pack()
        end = self._size + self._unpack(int(batches[0, FLAGS]), bodies.data)
        if sound := _find_ends(self._data, self._size, end, batches, ends):
            self._size = end
        return sound


def _runs(batches: Ints) -> list[int]:
    """Cut the batches into runs, each of one large batch or of small ones with the same codec.

    A call to a codec costs more than a small batch does, and all but snappy read frames in a row.
    """
    sizes, codecs = batches[:, END] - batches[:, START], batches[:, FLAGS] & CODEC_BITS
    joins = (sizes < _SMALL_BYTES) & (batches[:, SOUND] > 0) & (codecs != _SNAPPY)
    alike = (np.diff(codecs) == 0) & (np.diff(np.cumsum(sizes) // _RUN_BYTES) == 0)
    return [0, *(1 + np.flatnonzero(~(joins[1:] & joins[:-1] & alike))).tolist(), len(batches)]


def _decompress(codec: int, body: memoryview, room: memoryview) -> int:
    """Decompress into `room` and return the size, or 0 if the body is corrupt or too large."""
    try:
        match codec:
            case 0:
                room[: len(body)] = body
                return len(body)
            case 1:
                return int(cramjam.gzip.decompress_into(body, room))
            case 2:
                return _unsnap(body, room)
            case 3:
                return int(cramjam.lz4.decompress_into(body, room))
            case 4:
                return int(cramjam.zstd.decompress_into(body, room))
    except (cramjam.DecompressionError, ValueError):
        pass
    return 0


def _unsnap(body: memoryview, room: memoryview) -> int:
    """Decompress snappy, as librdkafka's one raw block or as Java's header and sized blocks."""
    if body[: len(_XERIAL)] != _XERIAL:
        return int(cramjam.snappy.decompress_raw_into(body, room))
    i, size = 16, 0
    while i < len(body):
        end = i + 4 + int.from_bytes(body[i : i + 4])
        size += cramjam.snappy.decompress_raw_into(body[i + 4 : end], room[size:])
        i = end
    return size


@loop
def _find_ends(data: Bytes, i: int, end: int, batches: Ints, ends: Ints) -> bool:
    """Step over each batch's records, and tell whether together they fill data[i:end]."""
    for b in range(len(batches)):
        for _ in range(batches[b, COUNT]):
            length, i = zigzag(data, i, end)
            if not 0 < length <= end - i:
                return False
            i += length
        ends[b] = i
    return i == end


@loop
def _record(data: Bytes, i: int, limit: int, spans: Ints, row: int) -> tuple[int, int, int, int]:
    """Parse the record at `i`. Return its end, time delta, offset delta and value's length.

    The end is _FAILED if it is corrupt, and the length is -1 if it has no value. `spans` gets the
    start and end of its key and of its value, and its own end.
    """
    length, i = zigzag(data, i, limit)
    if not _SMALLEST_RECORD - 1 <= length <= limit - i:
        return _FAILED, 0, 0, 0
    end = i + length
    time_delta, i = zigzag(data, i + 1, end)
    offset_delta, i = zigzag(data, i, end)
    for part in (0, 2):
        length, i = zigzag(data, i, end)
        if i > end or not -1 <= length <= end - i:
            return _FAILED, 0, 0, 0
        spans[part, row], spans[part + 1, row] = i, i + max(length, 0)
        i += max(length, 0)
    spans[4, row] = end
    return end, time_delta, offset_delta, length


@loop
def _walk(
    data: Bytes,
    batches: Ints,
    origins: Ints,
    now: int,
    spans: Ints,
    times: Ints,
    partitions: np.typing.NDArray[np.int32],
    outcomes: Bytes,
) -> tuple[int, int]:
    """Find the batches' records, and return how many were found and how many were lost.

    A batch is read whole or not at all. `origins` has each batch's partition and the first offset
    wanted from it.
    """
    count, lost = 0, 0
    for b in range(len(batches)):
        batch, wanted = batches[b], origins[b, 1]
        i, before = (batch[START] if batch[SOUND] else _FAILED), count
        for _ in range(batch[COUNT] if batch[SOUND] else 0):
            i, time_delta, offset_delta, length = _record(data, i, batch[END], spans, count)
            if i == _FAILED:
                break
            if batch[BASE] + offset_delta < wanted:
                continue
            stamp = (
                batch[MAX_TIME]
                if batch[FLAGS] & APPEND_TIME_BIT
                else batch[FIRST_TIME] + time_delta
            )
            times[count] = min(stamp, 2**52) * 1000 if stamp >= 0 else now
            outcomes[count] = _TOMBSTONE if length < 0 else _TOO_LARGE * (length > MAX_RECORD_BYTES)
            partitions[count] = origins[b, 0]
            count += 1
        if i != batch[END]:
            span = batch[NEXT] - max(batch[BASE], wanted)
            count, lost = before, lost + (min(span, batch[COUNT]) if batch[SOUND] else span)
    return count, lost
