"""Fetches partitions' records and hands them over as Chunks. It commits no offset to Kafka."""

import time
from collections import deque
from dataclasses import replace

from kafka import TopicPartition
from kafka.errors import KafkaError, LogTruncationError, OffsetOutOfRangeError

from stream.config.model import Stream
from stream.decode.batch import Chunk
from stream.errors import UserError
from stream.sources.kafka import seam
from stream.sources.kafka.batches import NEXT, Fetched
from stream.sources.kafka.connect import explained, open_consumer
from stream.sources.kafka.partitions import Owned, Partition, Partitions
from stream.sources.kafka.records import Gatherer
from stream.sources.source import Status
from stream.state.format import State

# A broker answers even an empty fetch within fetch_max_wait_ms, so this much more is an outage.
SILENCE_SECONDS = 5.0


class KafkaSource:
    """`pace` is the seconds between polls of a live topic. One costs the same for few or many."""

    def __init__(self, config: Stream, owned: Owned | None = None, pace: float = 0.1) -> None:
        assert config.kafka is not None
        self.format: str = config.format or "json"
        self._consumer, self._pace = open_consumer(config.kafka, config.kafka_option), pace
        self._patience = SILENCE_SECONDS + self._consumer.config["fetch_max_wait_ms"] / 1000
        self._queue: deque[tuple[Partition, Fetched]] = deque()
        self._gatherer = Gatherer()
        self._error, self._polled, self._was_caught_up = "", 0.0, False
        self._heard: deque[seam.Heard] = deque()
        seam.fetch_whole_batches(self._consumer, self._heard.append)
        try:
            with explained(config.kafka):
                self.partitions = Partitions(self._consumer, config, owned)
        except BaseException:
            self.close()
            raise

    @property
    def status(self) -> Status:
        parts = self.partitions.followed
        lag = {tp: part.lag for tp, part in parts.items() if part.lag is not None}
        problem = None
        if silent := sum(part.silent_for > self._patience for part in parts.values()):
            problem = f"no answer from Kafka for {silent} of {len(parts)} partitions{self._error}"
        behind = tuple(part.index for tp, part in parts.items() if lag.get(tp, 1))
        return Status(problem, not problem and not behind, lag, self.partitions.gaps, behind)

    def read(self, timeout: float) -> Chunk | None:
        self._refill(timeout)
        return self._gather(len(self._queue))

    def read_one(self, timeout: float) -> tuple[TopicPartition, tuple[int, int], Chunk] | None:
        """A Chunk of a single partition, with that partition and the offsets before and after."""
        self._refill(timeout)
        if not self._queue:
            return None
        part = self._queue[0][0]
        before, chunk = part.offset, self._gather(most_partitions=1)
        return (part.tp, (before, part.offset), chunk) if chunk else None

    def own(self, owned: Owned) -> None:
        self._queue.clear()
        self.partitions.own(owned)

    def position(self) -> State:
        return self.partitions.position()

    def resume(self, position: State) -> None:
        self.partitions.resume(position)

    def close(self) -> None:
        self._consumer.close(timeout_ms=500)

    def _refill(self, timeout: float) -> None:
        if self._queue:
            return
        rest = self._polled + self._pace - time.monotonic()
        if rest > 0 and self._was_caught_up:
            time.sleep(min(timeout, rest))
            if rest > timeout:
                return
        self._poll(timeout)
        self._polled = time.monotonic()
        # Whether what is now queued reaches the end of every partition.
        reached = {part.tp: fetched.next_offset for part, fetched in self._queue}
        self._was_caught_up = all(
            part.end_offset is not None and reached.get(tp, part.offset) >= part.end_offset
            for tp, part in self.partitions.followed.items()
        )

    def _gather(self, most_partitions: int) -> Chunk | None:
        gaps = []
        for _ in range(most_partitions):
            if self._gatherer.full:
                break
            part, fetched = self._queue.popleft()
            taken = self._gatherer.add(fetched.raw, fetched.batches, part.index, part.offset)
            if taken < len(fetched.batches):
                part.offset = int(fetched.batches[taken - 1, NEXT])
                # To the back, so that the partitions of a backlog move through time together.
                self._queue.append((part, replace(fetched, batches=fetched.batches[taken:])))
            else:
                part.offset = fetched.next_offset
            if part.follows_gap and taken:
                part.follows_gap = False
                gaps.append(part.index)
        chunk = self._gatherer.chunk()
        return chunk and replace(chunk, gaps=tuple(gaps))

    def _poll(self, timeout: float) -> None:
        began, answers = time.monotonic(), {}
        try:
            self.partitions.follow_metadata()
            try:
                answers = self._consumer.poll(timeout_ms=timeout * 1000)
            except OffsetOutOfRangeError as error:
                self.partitions.follow_missing_offsets(list(error.args[0]))
            except LogTruncationError as error:
                self.partitions.follow_truncation(error)
        except KafkaError as error:
            self._error = f" ({type(error).__name__})"
            time.sleep(timeout)
        if answers:
            self._error = ""
        waited = min(time.monotonic() - began, self._patience / 2)  # we may have been frozen
        for part in self.partitions.followed.values():
            part.silent_for += waited
        while self._heard:
            self._note(self._heard.popleft())
        for tp, (*_, fetched) in answers.items():
            part = self.partitions.followed[tp]
            if fetched.next_offset > part.offset:
                self._queue.append((part, fetched))

    def _note(self, heard: seam.Heard) -> None:
        for tp, end in heard.items():
            if end == seam.DENIED:
                if all(part.end_offset is None for part in self.partitions.followed.values()):
                    raise UserError(f"an ACL denies us reading {tp.topic}; grant Read on it")
                self._error = f" (an ACL denies reading {tp.topic})"
            elif part := self.partitions.followed.get(tp):
                part.silent_for, part.end_offset = 0.0, part.end_offset if end is None else end
