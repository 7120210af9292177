"""The only file that changes how kafka-python works, or reaches into its private parts.

The library keeps the protocol, the connections, the security and the positions. Where it would
build a Python object for every record, our consumer's poll() hands over each partition's bytes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import TopicAuthorizationFailedError

from stream.sources.kafka.batches import Fetched, list_batches

# For each partition that a response vouches for, the end of what can be read, if it has moved.
Heard = dict[TopicPartition, int | None]
DENIED = -1  # in place of that end, if an ACL forbids reading
_READ_BYTES = 2**18


def fetch_whole_batches(consumer: KafkaConsumer, on_heard: Callable[[Heard], None]) -> None:
    """From now on this consumer's poll() gives Fetched. Other consumers are untouched.

    In a fetch session a broker leaves out the partitions that have nothing new, so `on_heard` is
    told of each response, on the library's thread.
    """
    fetcher, committed = consumer._fetcher, consumer.config["isolation_level"] == "read_committed"
    parse, handle = fetcher._parse_fetched_data, fetcher._handle_fetch_response

    def parse_whole(completed: Any) -> Any:
        pending = parse(completed)
        if pending is not None:
            pending.record_iterator = _whole(pending, completed.partition_data)
        return pending

    def handle_and_tell(node: int, offsets: dict[Any, int], sent: float, response: Any) -> None:
        heard: Heard = {} if response.error_code else dict.fromkeys(offsets)
        for topic in response.responses:
            for part in topic.partitions:
                tp, stable = (
                    TopicPartition(topic.topic, part.partition_index),
                    part.last_stable_offset,
                )
                if part.error_code == TopicAuthorizationFailedError.errno:
                    heard[tp] = DENIED
                elif part.error_code:
                    heard.pop(tp, None)
                else:  # an open transaction is not lag
                    heard[tp] = stable if committed and stable >= 0 else part.high_watermark
        on_heard(heard)  # first, so that no record is handed over before its partition's end
        handle(node, offsets, sent, response)

    fetcher._parse_fetched_data, fetcher._handle_fetch_response = parse_whole, handle_and_tell


def read_in_bulk(consumer: KafkaConsumer) -> None:
    """On its connections from now on. The library asks for 4 kB at a time, and frees the GIL."""
    build = consumer._manager._build_transport

    async def build_for_bulk(*arguments: Any, **options: Any) -> Any:
        transport = await build(*arguments, **options)
        receive = transport._sock.recv
        stand_in = SimpleNamespace(_sock=SimpleNamespace(recv=lambda _: receive(_READ_BYTES)))
        transport._sock_recv = partial(type(transport)._sock_recv, stand_in)
        return transport

    consumer._manager._build_transport = build_for_bulk


def _whole(pending: Any, response: Any) -> Iterator[Fetched]:
    aborted = [(each.producer_id, each.first_offset) for each in pending.aborted_transactions]
    fetched = list_batches(
        response.records or b"", pending.fetch_offset, response.high_watermark, aborted
    )
    pending.next_fetch_offset, pending.leader_epoch = fetched.next_offset, fetched.leader_epoch
    pending.bytes_read = len(fetched.raw)  # sends the partition to the back of the next fetch
    yield fetched
    pending.drain()


def known_partitions(consumer: KafkaConsumer, topic: str) -> set[int]:
    """From the cached metadata. The public call would block for as long as an outage lasts."""
    return set(consumer._cluster.partitions_for_topic(topic) or ())


def topic_id(consumer: KafkaConsumer, topic: str) -> str:
    """Changes when a topic is deleted and made again. Empty before Kafka 2.8."""
    return str(consumer._cluster.topic_id(topic) or "")


def known_topics(consumer: KafkaConsumer) -> set[str]:
    return set(consumer._cluster.topics())


def refresh_metadata(consumer: KafkaConsumer, timeout_ms: int) -> None:
    consumer._net.run(consumer._manager.wait_for, consumer._cluster.request_update(), timeout_ms)


def watch_topics(consumer: KafkaConsumer, topics: set[str], and_all_others: bool) -> None:
    """Keep their metadata fresh, even if none of their partitions is assigned."""
    consumer._cluster.need_all_topic_metadata = and_all_others
    consumer._cluster.set_topics(topics)
