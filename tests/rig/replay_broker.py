"""A read-only broker that serves logs built in the test, as Kafka 3 would.

librdkafka's mock cluster gives one batch for each partition and fetch, and has no topic ids, fetch
sessions, timestamp index or aborted transactions. This has them, and nothing else.
"""

import bisect
import struct
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from kafka.protocol.consumer import (
    FetchRequest,
    FetchResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
)
from kafka.protocol.metadata import (
    ApiVersionsRequest,
    ApiVersionsResponse,
    MetadataRequest,
)

from tests.rig.broker import Broker
from tests.rig.loopback import Loopback
from tests.rig.protocol import metadata_for, receive, respond

_OUT_OF_RANGE, _UNKNOWN_TOPIC, _UNSUPPORTED_VERSION = 1, 3, 35


@dataclass
class Log:
    batches: list = field(default_factory=list)
    ends: list = field(default_factory=list)  # each batch's next offset
    start: int = 0
    aborted: list = field(default_factory=list)  # (producer, first offset)
    open_from: int | None = None  # the first offset of a transaction still open

    @property
    def end(self):
        return self.ends[-1] if self.ends else self.start

    @property
    def stable(self):
        return self.end if self.open_from is None else self.open_from

    def append(self, batch):
        """It gets the next offsets."""
        count = struct.unpack_from(">i", batch, 23)[0] + 1
        self.batches.append(struct.pack(">q", self.end) + batch[8:])
        self.ends.append(self.end + count)

    def read(self, offset, most):
        first = last = bisect.bisect_right(self.ends, offset)
        size, readable = 0, bisect.bisect_right(self.ends, self.stable)
        while last < readable and size < most:
            size, last = size + len(self.batches[last]), last + 1
        return b"".join(self.batches[first:last])

    def offset_at(self, milliseconds):
        if milliseconds < 0:
            return self.start if milliseconds == -2 else self.stable
        heads = (struct.unpack_from(">q27xq", batch) for batch in self.batches)
        return next((max(base, self.start) for base, newest in heads if newest >= milliseconds), -1)


class ReplayBroker(Loopback, Broker):
    def __init__(self):
        self.logs, self._ids, self.options, self.incremental_fetches = {}, {}, {}, 0
        super().__init__(self._serve)

    def create(self, name, partitions):
        """Under an existing name, this is deleting the topic and making it again."""
        self.logs[name], self._ids[name] = [Log() for _ in range(partitions)], uuid.uuid4()

    def _serve(self, client, *_):
        session = {}
        apis = {
            18: (ApiVersionsRequest, 3, lambda _: self._versions(apis)),
            3: (MetadataRequest, 12, self._metadata),
            2: (ListOffsetsRequest, 7, self._offsets),
            1: (FetchRequest, 12, lambda request: self._fetch(request, session)),
        }
        with suppress(OSError, EOFError):
            while frame := receive(client):
                key, version, correlation = struct.unpack_from(">hhi", frame)
                kind, newest, answer = apis[key]
                if version > newest:
                    response, version = self._versions(apis, _UNSUPPORTED_VERSION), 0
                else:
                    response = answer(kind.decode(frame, version=version, header=True))
                respond(client, response, version, correlation)

    def _versions(self, apis, error=0):
        # Clients infer the record format from Produce, so it is listed although never served.
        offered = {0: 9} | {key: newest for key, (_, newest, _) in apis.items()}
        keys = [
            ApiVersionsResponse.ApiVersion(api_key=k, min_version=0, max_version=v)
            for k, v in offered.items()
        ]
        return ApiVersionsResponse(error_code=error, api_keys=keys)

    def _metadata(self, request):
        sizes = {name: len(logs) for name, logs in self.logs.items()}
        return metadata_for(request, sizes, self, self._ids)

    def _offsets(self, request):
        topic = ListOffsetsResponse.ListOffsetsTopicResponse

        def find(name, asked):
            offset = self.logs[name][asked.partition_index].offset_at(asked.timestamp)
            return topic.ListOffsetsPartitionResponse(
                partition_index=asked.partition_index, offset=offset
            )

        topics = [
            topic(name=t.name, partitions=[find(t.name, p) for p in t.partitions])
            for t in request.topics
        ]
        return ListOffsetsResponse(topics=topics)

    def _fetch(self, request, session):
        """In a session, a partition is answered only when it has something to say (KIP-227)."""
        incremental = request.session_epoch > 0
        self.incremental_fetches += incremental
        if not incremental:
            session.clear()
        for topic in request.forgotten_topics_data:
            for number in topic.partitions:
                session.pop((topic.topic, number), None)
        for topic in request.topics:
            for asked in topic.partitions:
                told = session.get((topic.topic, asked.partition), (None, None))[1]
                session[topic.topic, asked.partition] = asked, told
        deadline = time.monotonic() + request.max_wait_ms / 1000
        while True:
            answers = self._answers(session, request.max_bytes)
            size = sum(len(answer.records) for _, answer in answers)
            if size >= request.min_bytes or time.monotonic() >= deadline:
                break
            time.sleep(max(0, min(0.1, deadline - time.monotonic())))
        by_topic = {}
        for place, answer in answers:
            asked, told = session.pop(place) if answer.records else session[place]
            if answer.records or answer.error_code or told != answer.high_watermark:
                by_topic.setdefault(place[0], []).append(answer)
            session[place] = asked, answer.high_watermark
        topics = [
            FetchResponse.FetchableTopicResponse(topic=t, partitions=p) for t, p in by_topic.items()
        ]
        return FetchResponse(session_id=int(request.session_epoch >= 0), responses=topics)

    def _answers(self, session, room):
        data, answers = FetchResponse.FetchableTopicResponse.PartitionData, []
        for (name, number), (asked, _) in session.items():
            logs = self.logs.get(name, ())
            log = logs[number] if number < len(logs) else Log()
            error = 0 if log.start <= asked.fetch_offset <= log.end else _OUT_OF_RANGE
            most = 0 if error else min(room, asked.partition_max_bytes)
            records = log.read(asked.fetch_offset, most)
            room -= len(records)
            answer = data(
                partition_index=number,
                error_code=error if number < len(logs) else _UNKNOWN_TOPIC,
                high_watermark=log.end,
                last_stable_offset=log.stable,
                aborted_transactions=[
                    data.AbortedTransaction(producer_id=p, first_offset=o) for p, o in log.aborted
                ],
                records=records,
            )
            answers.append(((name, number), answer))
        return answers
