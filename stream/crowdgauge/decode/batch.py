"""The two shapes of data before the windows: a Chunk of records and a Batch of events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Bytes, Ints, Rows, Text
from crowdgauge.state.format import State


@dataclass(frozen=True, slots=True)
class Chunk:
    """Undecoded records, each partition's in its own order. Decoding overwrites their bytes."""

    records: Text
    partitions: NDArray[np.int32]
    times: Ints  # Kafka's timestamp, else the arrival
    outcomes: Bytes  # zero, unless the source already rejects the record
    opens_file: bool = False  # so a header is due
    unreadable: int = 0  # records that came with these, in batches that could not be opened
    gaps: tuple[int, ...] = ()  # partitions whose records before these were gone
    keys: Text | None = None
    headers: Text | None = None  # all of a record's, as Kafka encodes them
    # The lines were in a followed file before it was opened, so `times` is when the file was last
    # written, and not when each of them was.
    backlog: bool = False

    @staticmethod
    def of(records: list[bytes]) -> "Chunk":
        """Make one of a few records that have no source, to try them."""
        size = len(records)
        columns = np.zeros(size, np.int32), np.zeros(size, np.int64), np.zeros(size, np.uint8)
        return Chunk(Text.of(records), *columns, opens_file=True)


@dataclass(frozen=True, slots=True)
class Batch:
    """Events as columns. `texts` has whichever of "user", "symbol" and "group" are configured."""

    times: Ints
    partitions: NDArray[np.int32]
    texts: dict[str, Text]
    weights: NDArray[np.float64] | None = None  # if a weight is configured

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Rows) -> "Batch":
        texts = {role: text[rows] for role, text in self.texts.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.times[rows], self.partitions[rows], texts, weights)

    def hashed(self) -> "Batch":
        """With its keys worked out, once for all windows and groups."""
        texts = {role: replace(text, known_keys=text.keys()) for role, text in self.texts.items()}
        return replace(self, texts=texts)

    def state(self) -> State:
        texts = {role: [text.pack(), text.lengths] for role, text in self.texts.items()}
        columns = {"times": self.times, "partitions": self.partitions, "weights": self.weights}
        return columns | {"texts": texts}

    @staticmethod
    def restored(state: State) -> "Batch":
        texts = {role: Text.packed(*map(np.array, t)) for role, t in state["texts"].items()}
        weights = None if state.get("weights") is None else np.array(state["weights"])
        return Batch(np.array(state["times"]), np.array(state["partitions"]), texts, weights)

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        """One Batch with its own copy of the text."""
        texts = {
            role: Text.joined([batch.texts[role] for batch in batches]) for role in batches[0].texts
        }
        times = np.concatenate([batch.times for batch in batches])
        partitions = np.concatenate([batch.partitions for batch in batches])
        weights = [batch.weights for batch in batches if batch.weights is not None]
        return Batch(times, partitions, texts, np.concatenate(weights) if weights else None)
