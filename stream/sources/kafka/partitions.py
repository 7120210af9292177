"""Which partitions a consumer reads and from where, as topics grow, shrink and are made again."""

import difflib
import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import LogTruncationError

from stream.config.model import Stream
from stream.errors import UserError
from stream.sources.kafka import seam
from stream.state.format import State

log = logging.getLogger(__name__)

ASK_MS = 3000  # for the answer to a question about offsets
# The partitions to read, each from this offset or else from where a single process would start.
Owned: TypeAlias = Mapping[TopicPartition, int | None]


@dataclass(slots=True)
class Partition:
    tp: TopicPartition
    index: int  # in Chunks
    topic_id: str
    offset: int  # of the next record to hand over
    follows_gap: bool = False
    end_offset: int | None = None
    silent_for: float = 0.0  # seconds of polling

    @property
    def lag(self) -> int | None:
        return None if self.end_offset is None else max(0, self.end_offset - self.offset)


class Partitions:
    """It assigns the consumer and seeks it. Whatever asks the broker may raise KafkaError."""

    def __init__(self, consumer: KafkaConsumer, config: Stream, owned: Owned | None) -> None:
        """With no `owned`, all are read."""
        self._consumer, self._config, self._owned = consumer, config, owned
        self.followed: dict[TopicPartition, Partition] = {}
        self.existing: list[TopicPartition] = []  # followed or not, in order
        self.gaps = 0
        self._metadata: object = None  # as last followed
        self._find_topics()
        self.follow_metadata(first=True)

    def position(self) -> State:
        parts = self.followed.items()
        rows = [[*tp, p.index, p.topic_id, p.offset, p.follows_gap] for tp, p in parts]
        return {"partitions": rows, "gaps": self.gaps}

    def resume(self, position: State) -> None:
        """Partitions that were added meanwhile are found at the next poll, and read in full."""
        self.gaps = position["gaps"]
        parts = (Partition(TopicPartition(t, p), *rest) for t, p, *rest in position["partitions"])
        self.followed = {part.tp: part for part in parts}
        self._assign()

    def own(self, owned: Owned) -> None:
        """Those that are already followed go on from where they are."""
        self._owned = owned
        self.followed = {tp: part for tp, part in self.followed.items() if tp in owned}
        self._assign()

    def skip_to_last(self, records: int) -> None:
        """Leave about so many to be read, shared evenly among the partitions that have them."""
        ends = self._consumer.end_offsets(list(self.followed), ASK_MS)
        parts = sorted(self.followed.values(), key=lambda part: ends[part.tp] - part.offset)
        for done, part in enumerate(parts):
            part.offset = max(part.offset, ends[part.tp] - max(records // (len(parts) - done), 1))
            records -= ends[part.tp] - part.offset
        self._assign()

    def follow_metadata(self, first: bool = False) -> None:
        """Notice partitions that are new or gone, and topics that were made again."""
        ids = {topic: seam.topic_id(self._consumer, topic) for topic in self._topics()}
        numbers = {topic: seam.known_partitions(self._consumer, topic) for topic in ids}
        if (ids, numbers) == self._metadata:
            return
        known = {TopicPartition(topic, number) for topic in ids for number in numbers[topic]}
        # A topic named in the config is waited for, and reported as silent.
        awaited = {tp for tp in [*self.existing, *self.followed] if numbers.get(tp.topic) == set()}
        for tp in self.followed.keys() - known - awaited:
            log.warning("%s[%d] is gone", *tp)
            del self.followed[tp]
        if starts := self._starts_for(sorted(known - self.followed.keys()), first):
            if self.followed:
                log.info("stream %s: following %d new partitions", self._config.name, len(starts))
            earliest = self._consumer.beginning_offsets(list(starts), ASK_MS)
            free = max((part.index + 1 for part in self.followed.values()), default=0)
            for index, (tp, start) in enumerate(sorted(starts.items()), free):
                too_short = 0 < start == earliest[tp]
                self.followed[tp] = Partition(tp, index, ids[tp.topic], start, too_short)
        self._assign()
        parts = self.followed.items()
        if remade := [
            tp for tp, p in parts if p.topic_id and ids[tp.topic] not in ("", p.topic_id)
        ]:
            self._restart(remade, "was deleted and made again, at offset")
        self._metadata, self.existing = (ids, numbers), sorted(known | awaited) or self.existing

    def follow_missing_offsets(self, partitions: list[TopicPartition]) -> None:
        """They have expired, or lie past the end: of the same log cut back, or of a new one."""
        seam.refresh_metadata(self._consumer, ASK_MS)
        for tp, end in self._consumer.end_offsets(partitions, ASK_MS).items():
            part = self.followed[tp]
            if part.offset > end and "" != part.topic_id == seam.topic_id(self._consumer, tp.topic):
                self._resume_after_gap(tp, end, "was cut back from offset")
            else:
                self._restart([tp], "has no offset")

    def follow_truncation(self, error: LogTruncationError) -> None:
        """A new leader has a shorter log. What it kept has been counted already."""
        ends = self._consumer.end_offsets(list(error.divergent_offsets), ASK_MS)
        for tp, kept in error.divergent_offsets.items():
            offset = kept.offset if kept else min(ends[tp], self.followed[tp].offset)
            self._resume_after_gap(tp, offset, "was cut back from offset")

    def _find_topics(self) -> None:
        """From the list of all topics: a broker that is asked for one by name may create it."""
        existing = self._consumer.topics()
        for topic in sorted(set(self._config.topic) - existing):
            near = ", ".join(difflib.get_close_matches(topic, existing, 5, 0)) or "none"
            raise UserError(
                f'topic "{topic}" does not exist, or no ACL lets us describe it; '
                f"the nearest are: {near}"
            )
        if not self._topics():
            some = ", ".join(sorted(existing)[:10]) or "none"
            raise UserError(f"no topic matches the pattern; the topics include: {some}")

    def _topics(self) -> set[str]:
        pattern = self._config.topic_pattern
        listed = seam.known_topics(self._consumer) if pattern else ()
        return {*self._config.topic, *(t for t in listed if re.fullmatch(pattern or "", t))}

    def _assign(self) -> None:
        self._consumer.assign(list(self.followed))
        seam.watch_topics(self._consumer, self._topics(), bool(self._config.topic_pattern))
        for tp, part in self.followed.items():
            self._consumer.seek(tp, part.offset)
        self._metadata = None

    def _starts_for(self, new: list[TopicPartition], first: bool) -> dict[TopicPartition, int]:
        """One window back. A partition that appears later is all new, and is read in full."""
        if self._owned is None:
            return self._look_up(new, in_full=not first)
        owned = {tp: self._owned[tp] for tp in new if tp in self._owned}
        told = {tp: offset for tp, offset in owned.items() if offset is not None}
        return told | self._look_up([tp for tp in owned if tp not in told], in_full=False)

    def _look_up(self, new: list[TopicPartition], in_full: bool) -> dict[TopicPartition, int]:
        if not new:
            return {}
        if in_full or self._config.from_beginning:
            return dict(self._consumer.beginning_offsets(new, ASK_MS))
        since = round((time.time() - max(w.seconds for w in self._config.windows)) * 1000)
        # The ends come first: a record that arrives between the two calls must not be skipped.
        ends = self._consumer.end_offsets(new, ASK_MS)
        found = self._consumer.offsets_for_times(dict.fromkeys(new, max(since, 0)), ASK_MS)
        return {tp: found[tp].offset if found.get(tp) else ends[tp] for tp in new}

    def _restart(self, partitions: list[TopicPartition], cause: str) -> None:
        for tp, earliest in self._consumer.beginning_offsets(partitions, ASK_MS).items():
            self._resume_after_gap(tp, earliest, cause)

    def _resume_after_gap(self, tp: TopicPartition, offset: int, cause: str) -> None:
        part = self.followed[tp]
        log.warning("%s[%d] %s %d; resuming at %d", *tp, cause, part.offset, offset)
        self._consumer.seek(tp, offset)
        part.offset, part.follows_gap = offset, True
        part.topic_id = seam.topic_id(self._consumer, tp.topic)
        self.gaps += 1
