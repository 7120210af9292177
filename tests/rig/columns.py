"""Chunks and Batches from plain Python values."""

import numpy as np
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Counting, Stream
from crowdgauge.decode.batch import Batch, Chunk
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.text import Text
from crowdgauge.report import Records
from crowdgauge.sources.source import Status
from crowdgauge.store.budget import HEADROOM, MemoryBudget
from crowdgauge.store.snapshot import Snapshot
from crowdgauge.store.summary import Summaries
from crowdgauge.store.window import WindowStore
from crowdgauge.tasks.merger import SnapshotMerger


def counting(**settings):
    return from_flags(settings, Counting)


def stream(**settings):
    return from_flags({"file": "unused", **settings}, Stream)


class Window(WindowStore):
    """A store that is read as a service would read it. `budget` is what its tables may take."""

    def __init__(self, ring, config, roles, budget=2**30):
        super().__init__("w", ring, config, roles, MemoryBudget(budget * HEADROOM))
        self.config, self.merger = config, SnapshotMerger(config)

    def merged(self, detail=None):
        own = self.snapshot(detail or self.merger.choose("w", *self.groups.sizes()))
        return self.merger.merged([Snapshot(Records(0, 0, 0, {}), (own,))], detail)

    def summaries(self, detail=None):
        return summaries_of(self.merged(detail), self.config)


def merged(task, status=None):
    merger = SnapshotMerger(task.config)
    lacking = task.lacks_records(status or Status())
    return merger.merged([task.snapshot(merger.choose)], lacking=lacking)


def summaries_of(snapshot, config):
    """Each window's Summaries: the whole stream's, and then the groups' by name."""
    windows = (Summaries(each, config) for each in snapshot.windows)
    return [each[name] for each in windows for name in sorted(each.rows, key=lambda n: n or "")]


def chunk_of(records, partition=0, time=0):
    size = len(records)
    text = Text.of([r if isinstance(r, bytes) else r.encode() for r in records])
    partitions = np.full(size, partition, np.int32)
    return Chunk(text, partitions, np.full(size, time), np.zeros(size, np.uint8))


def batch_of(times, partitions=None, weights=None, **texts):
    columns = {role: Text.of([str(v).encode() for v in values]) for role, values in texts.items()}
    partitions = np.array(partitions or [0] * len(times), np.int32)
    weights = None if weights is None else np.array(weights, np.float64)
    return Batch(np.array(times, np.int64), partitions, columns, weights)


def decode(lines, format_name="json", **settings):
    """The Batch, and the records that are not in it by reason."""
    batch, tally = Decoder(counting(**settings), format_name).decode(chunk_of(lines))
    others = Records.of(tally)
    return batch, others.rejected | ({"filtered": others.filtered} if others.filtered else {})


def fields_of(record, format_name, names, **settings):
    """The text of each field in one record, or None if the record is rejected."""
    config = counting(symbol=names[0], filter=[f"{name}!=?" for name in names], **settings)
    decoder = Decoder(config, config.format or format_name)
    found = decoder.format.split(chunk_of([record]))
    texts = [found.text(decoder.wanted.index(name)).string(0) for name in names]
    return None if found.outcomes[0] else texts


def rows_of(table, keys, values):
    """A table as a dict. Several names of columns, with spaces between, give tuples."""

    def tuples(names):
        columns = [getattr(table, name) for name in names.split()]
        plain = [each.strings() if isinstance(each, Text) else each.tolist() for each in columns]
        return plain[0] if len(plain) == 1 else zip(*plain, strict=True)

    rows = dict(zip(tuples(keys), tuples(values), strict=True))
    assert len(rows) == len(table)
    return rows
