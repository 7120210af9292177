"""Asks the members of a group what their partitions hold of one user, on the summaries topic."""

import itertools
import math
import threading
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import msgspec
from kafka import TopicPartition
from msgspec import Struct

from crowdgauge.config.model import Stream
from crowdgauge.decode.text import key_of
from crowdgauge.replicas.messages import Assembler
from crowdgauge.replicas.partition_snapshot import Heading, Mark, PartitionSnapshot
from crowdgauge.replicas.partition_task import PartitionTask
from crowdgauge.tasks.look_up import Answer, Question, answers_of, costs_in

QUESTION, REPLY = "#question", "#reply"  # no topic has these names, which head the messages
WAIT_SECONDS = 2.0  # longer would outlast a busy member, and keep a reader waiting for a dead one
_UNWRITTEN = 16  # messages of each kind that may wait for the broker; a newer one replaces an older

Answers: TypeAlias = dict[TopicPartition, list[Answer]]


class _Asked(Struct, frozen=True):
    id: str
    question: Question


class _Reply(Struct, frozen=True):
    id: str
    partitions: list[tuple[str, int, list[Answer]]]


class LookUps:
    """Any thread may look a user up. The topic's own thread hands it what has been posted.

    Its messages have an identity of their own and no date, so a release that does not know them
    skips them in silence. Their keys name no member or question, so compaction keeps only a few.
    """

    def __init__(
        self, config: Stream, identity: int, post: Callable[[PartitionSnapshot], None]
    ) -> None:
        self._identity, self._post = key_of(f"look-ups {identity}"), post
        self.assembler = Assembler(self._identity, config, -math.inf)  # It warns of no snapshot.
        self.tasks: Callable[[], Mapping[TopicPartition, PartitionTask]] = dict
        self._awaited: dict[str, Answers] = {}  # by the question's id
        self._heard, self._numbers = threading.Condition(), itertools.count()

    def look_up(
        self, key: int, partitions: Collection[TopicPartition]
    ) -> tuple[list[Answer], bool]:
        """Return the partitions' answers, and whether any is missing.

        Who is costlier than the user can be asked only once the user's own cost is known.
        """
        answers = self._ask(Question(key), partitions)
        if costs := costs_in(each for some in answers.values() for each in some):
            ranked = self._ask(Question(key, costs), answers)
            answers = ranked if len(ranked) == len(answers) else answers
        found = [each for some in answers.values() for each in some]
        return found, len(answers) < max(len(partitions), 1)

    def receive(self, posted: PartitionSnapshot) -> None:
        body = posted.unpacked()
        if posted.heading.topic == REPLY:
            with self._heard:
                if (answers := self._awaited.get(body["id"])) is not None:
                    reply = msgspec.convert(body, _Reply, dec_hook=lambda _, array: array)
                    for topic, number, some in reply.partitions:
                        answers.setdefault(TopicPartition(topic, number), some)
                    self._heard.notify_all()
        elif body["id"] not in self._awaited:
            asked = msgspec.convert(body, _Asked)
            if own := self._own_answers(asked.question):
                partitions = [(tp.topic, tp.partition, some) for tp, some in own.items()]
                self._send(REPLY, min(own).partition, _Reply(asked.id, partitions))

    def _ask(self, question: Question, partitions: Collection[TopicPartition]) -> Answers:
        asked, answers = _Asked(uuid.uuid4().hex, question), self._own_answers(question)
        if not (wanted := set(partitions)) <= answers.keys():
            with self._heard:
                self._awaited[asked.id] = answers
                self._send(QUESTION, 0, asked)
                self._heard.wait_for(lambda: wanted <= answers.keys(), WAIT_SECONDS)
                del self._awaited[asked.id]
        return {tp: some for tp, some in answers.items() if tp in wanted}

    def _own_answers(self, question: Question) -> Answers:
        """A partition that is being read again would tell only a part, as if it were all."""
        whole = {tp: held for tp, held in self.tasks().items() if not held.rebuilding}
        return {tp: answers_of(held.task, question) for tp, held in whole.items()}

    def _send(self, kind: str, place: int, body: Struct) -> None:
        nowhere = Mark(0, {})
        heading = Heading(
            identity=self._identity,
            topic=kind,
            partition=place,
            shard=next(self._numbers) % _UNWRITTEN,
            owner="",
            made_at=0.0,
            reached=nowhere,
            restart=nowhere,
            clock=time.time_ns() // 1000,  # It tells one message's pieces from another's.
            lag=0,
            rebuilding=False,
            trailing=False,
        )
        self._post(PartitionSnapshot.of(heading, msgspec.structs.asdict(body)))
