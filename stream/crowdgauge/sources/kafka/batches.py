"""Lists the record batches in one partition's fetched bytes, and decides which are to be read.

The layout is "RecordBatch" in the message format section of Kafka's documentation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from crc32c import crc32c

from crowdgauge.decode.text import Bytes, Ints, at
from estimators.compiled import loop

MAX_BATCH_RECORDS = 2**19
HEADER_BYTES = 61
CODEC_BITS, APPEND_TIME_BIT, _TRANSACTIONAL_BIT, _CONTROL_BIT = 0x07, 0x08, 0x10, 0x20
_ABORTED_BIT = 1 << 16  # our own, above the 16 that a batch has
# Columns of the table of batches. A batch covers offsets BASE to NEXT - 1.
START, END, BASE, NEXT, EPOCH, CRC, FLAGS, FIRST_TIME, MAX_TIME, PRODUCER, COUNT, SOUND = range(12)
_FRAME_BYTES, _CRC_COVERS_FROM = 12, 21
_1973 = 10**11  # in milliseconds; an earlier timestamp is -1, zero, or a count of seconds
_SMALLEST = 26  # a message of the oldest format


@dataclass(frozen=True, slots=True)
class Fetched:
    """The batches to be read from one partition's fetched bytes, and where they end."""

    raw: memoryview
    batches: Ints
    next_offset: int
    leader_epoch: int  # of the batch before `next_offset`, or -1 if that is not known


def list_batches(
    raw: bytes, offset: int, log_end: int, aborted: Sequence[tuple[int, int]]
) -> Fetched:
    """List the batches to be read from `offset` on, leaving out aborted transactions.

    `aborted` has the producer and the first offset of each of those.
    """
    view, data = memoryview(raw), np.frombuffer(raw, np.uint8)
    table = np.empty((len(raw) // _SMALLEST, SOUND + 1), np.int64)
    table = table[: _read_headers(data, table)].copy()  # so that the spare rows are freed at once
    spans = table[:, START : END + 1].tolist()
    sums = np.array(
        [crc32c(view[start + _CRC_COVERS_FROM : end]) for start, end in spans], np.int64
    )
    for producer, first in aborted:
        _mark_aborted(table, sums, producer, first)
    count, next_offset, epoch = _select(table, sums, offset, log_end)
    return Fetched(view, table[:count], next_offset, epoch)


def has_unstamped(fetched: Fetched, before: int) -> bool:
    """Tell whether a batch before this offset has no timestamp that a search by time can find."""
    table = fetched.batches
    return bool((table[(table[:, BASE] < before) & (table[:, SOUND] > 0), MAX_TIME] < _1973).any())


@loop
def _mark_aborted(table: Ints, sums: Ints, producer: int, first: int) -> None:
    """Flag an aborted transaction's batches, from `first` to its producer's next marker."""
    for i in range(len(table)):
        row = table[i]
        own = row[PRODUCER] == producer and row[FLAGS] & _TRANSACTIONAL_BIT
        if own and row[NEXT] > first and sums[i] == row[CRC]:
            if row[FLAGS] & _CONTROL_BIT:
                break
            row[FLAGS] |= _ABORTED_BIT


@loop
def _select(table: Ints, sums: Ints, offset: int, log_end: int) -> tuple[int, int, int]:
    """Move the batches to be read to the top. Return their number, next offset and epoch."""
    for i in range(len(table)):
        # The checksum does not cover the base offset.
        in_log = 0 <= table[i, BASE] < log_end and table[i, NEXT] <= log_end
        table[i, SOUND] &= in_log and sums[i] == table[i, CRC]
    count, epoch = 0, -1
    for i in range(len(table)):
        row = table[i]
        if not row[SOUND]:
            # Its header cannot be trusted, so it reaches to the next batch, or one offset.
            followed = i + 1 < len(table) and table[i + 1, SOUND]
            row[NEXT] = table[i + 1, BASE] if followed else min(offset + 1, log_end)
            row[BASE], row[FLAGS], row[EPOCH] = offset, 0, -1
        if row[NEXT] > offset:
            offset, epoch = row[NEXT], row[EPOCH]
            if not row[FLAGS] & (_CONTROL_BIT | _ABORTED_BIT):
                for column in range(len(row)):
                    table[count, column] = row[column]
                count += 1
    return count, offset, epoch


@loop
def _signed(data: Bytes, i: int, width: int) -> int:
    value = (at(data, i) ^ 0x80) - 0x80
    for k in range(1, width):
        value = value << 8 | at(data, i + k)
    return value


@loop
def _read_headers(data: Bytes, table: Ints) -> int:
    """Fill a row of `table` from each batch's header, and return the number of rows.

    It stops at a batch that is cut short, as the last of a fetch may be.
    """
    i, count = 0, 0
    while i + _SMALLEST <= len(data):
        end = i + _FRAME_BYTES + _signed(data, i + 8, 4)
        if not i + _SMALLEST <= end <= len(data):
            break
        row = table[count]
        for column in range(len(row)):
            row[column] = 0
        row[START], row[END], row[BASE] = i, end, _signed(data, i, 8)
        if end - i >= HEADER_BYTES and at(data, i + 16) == 2:
            row[EPOCH], row[CRC] = _signed(data, i + 12, 4), _signed(data, i + 17, 4) & 0xFFFFFFFF
            row[FLAGS], row[NEXT] = (
                _signed(data, i + 21, 2) & 0xFFFF,
                row[BASE] + _signed(data, i + 23, 4) + 1,
            )
            row[FIRST_TIME], row[MAX_TIME] = _signed(data, i + 27, 8), _signed(data, i + 35, 8)
            row[PRODUCER], row[COUNT] = _signed(data, i + 43, 8), _signed(data, i + 57, 4)
            row[SOUND] = 0 <= row[COUNT] <= min(row[NEXT] - row[BASE], MAX_BATCH_RECORDS)
        i, count = end, count + 1
    return count
