"""Reads and decodes files on all cores, handing over Batches in an order that never varies."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np

from crowdgauge.analysis.inputs import Input, chunks_of, name_of, with_formats
from crowdgauge.config.model import Counting
from crowdgauge.cores import CORES
from crowdgauge.decode.batch import Batch, Chunk
from crowdgauge.decode.decoded import Decoded, Timed
from crowdgauge.decode.decoder import ENOUGH_RECORDS, Decoder, Prepared
from crowdgauge.decode.outcomes import REASONS, Outcome
from crowdgauge.decode.repeated_hour import RepeatedHour
from crowdgauge.decode.text import Ints
from crowdgauge.errors import UserError

__all__ = ["Input", "read_files", "with_formats"]

# Counting takes about a quarter of the time and has one thread, so more decoders would only wait.
THREADS = min(CORES, 4)
_AHEAD = 4  # Chunks of each file; more keeps the cores a little busier, and costs memory

_OTHER_FORMAT = "read as {format}; choose another with --format, or give the log's --layout"
_REMEDIES = {
    Outcome.MALFORMED: _OTHER_FORMAT,
    Outcome.NOT_OBJECT: _OTHER_FORMAT,
    Outcome.NOT_UTF8: "convert the file with iconv -t UTF-8",
    Outcome.TOO_LARGE: "if it is one JSON document, put a record on each line with jq -c",
    Outcome.NO_USER: 'it is "{user}"; name another with --user, or a stand-in with --user-else',
    Outcome.NO_SYMBOL: 'it is "{symbol}"; name another with --symbol',
    Outcome.NO_WEIGHT: 'it is "{weight}"; name another with --weight',
    Outcome.BAD_WEIGHT: 'it is "{weight}"; name another with --weight, or take the number out of '
    "it with --capture",
    Outcome.NO_TIME: 'it is "{time}"; name another with --time',
    Outcome.BAD_TIME: 'it is "{time}"; name another with --time, or a date with --time and its '
    "clock with --time-of-day",
}

# A Chunk's events, a sample of its times from before any filter, and its other outcomes' counts.
Taken = tuple[Batch, Ints, Ints]


class _Lane:
    """One file, read ahead on a thread of its own. It is a partition: no pair spans two files."""

    def __init__(
        self,
        source: Input,
        format_name: str,
        partition: int,
        config: Counting,
        pool: ThreadPoolExecutor,
    ) -> None:
        self.decoder, self.format, self.records = Decoder(config, format_name), format_name, 0
        self._hours = RepeatedHour()
        self._ahead: queue.Queue[tuple[int, Future[Decoded]] | None] = queue.Queue(_AHEAD)
        chunks = chunks_of(source, format_name, self.decoder.wanted, partition)
        threading.Thread(target=self._read, args=(chunks, pool), daemon=True).start()

    def take(self) -> tuple[int, Taken] | None:
        """The bytes read from disk for the next Batch, and that Batch. None at the end."""
        item = self._ahead.get()
        if item is None:
            return None
        decoded = item[1].result()
        batch, sample = decoded.settle(self._hours)
        self.records += len(batch) + int(decoded.others.sum())
        return item[0], (batch, sample.times, decoded.others)

    def _read(self, chunks: Iterator[tuple[int, Chunk]], pool: ThreadPoolExecutor) -> None:
        kept = 0
        try:
            for size, chunk in chunks:
                decoding = pool.submit(self._decode, self.decoder.prepare(chunk))
                if kept < ENOUGH_RECORDS:
                    # Until then the decoder is still learning the header and the fields.
                    kept += len(decoding.result().events.rows)
                self._ahead.put((size, decoding))
            self.decoder.end_file()
            if self.decoder.split_lines:
                self._ahead.put((0, pool.submit(self._unfinished)))
        except Exception as error:
            failed: Future[Decoded] = Future()
            failed.set_exception(error)
            self._ahead.put((0, failed))
        self._ahead.put(None)

    def _decode(self, prepared: Prepared) -> Decoded:
        decoded = self.decoder.judge(prepared)[0]
        self.decoder.require_fields(ENOUGH_RECORDS)
        return decoded.hashed()

    def _unfinished(self) -> Decoded:
        """Reject the split lines whose last pieces never came."""
        others = np.zeros(len(Outcome), np.int64)
        others[Outcome.MALFORMED] = len(self.decoder.split_lines)
        return Decoded(Timed.none(), self.decoder.no_events().texts, others, Timed.none())


def read_files(
    files: Sequence[tuple[Input, str]], config: Counting, on_read: Callable[[int], None]
) -> Iterator[Taken]:
    """`files` are inputs with their formats. `on_read` is told of each further count of bytes.

    Raises UserError if they have no records, or if every record is rejected.
    """
    with ThreadPoolExecutor(THREADS) as pool:
        waiting = (
            _Lane(source, name, partition, config, pool)
            for partition, (source, name) in enumerate(files)
        )
        lanes = deque(islice(waiting, THREADS))
        fullest, tally = lanes[0], np.zeros(len(Outcome), np.int64)
        while lanes:
            lane = lanes.popleft()
            if taken := lane.take():
                lanes.append(lane)
                on_read(taken[0])
                tally += taken[1][2]
                tally[Outcome.COUNTED] += len(taken[1][0])
                yield taken[1]
            else:
                lanes.extend(islice(waiting, 1))
                fullest = max(fullest, lane, key=lambda each: each.records)
    fullest.decoder.require_fields(1)
    if not tally[[Outcome.COUNTED, Outcome.FILTERED]].any():
        name = name_of(files[0][0]) if len(files) == 1 else "the input"
        raise UserError(_why_nothing(name, tally, fullest, config))


def _why_nothing(name: str, tally: Ints, lane: _Lane, config: Counting) -> str:
    if not tally.any():
        return f"{name} has no records"
    outcome = Outcome(int(tally.argmax()))
    message = f"none of the {tally.sum():,} records in {name} could be counted: "
    message += REASONS[outcome.label]
    if outcome in lane.decoder.offences:
        message += f"; the first is {lane.decoder.offences[outcome]}"
    if outcome in _REMEDIES:
        names = lane.decoder.roles | {"format": lane.format, "weight": config.weight}
        message += f" ({_REMEDIES[outcome].format_map(names)})"
    return message
