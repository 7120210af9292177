"""Topics for the benchmarks, as the arguments that a side takes."""

from itertools import accumulate, pairwise

from bench.speed.events import Backlog
from tests.rig.kafka import FULL_SPEED, Kafka

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
_PART_EVENTS, _FEWEST_PARTS = 250_000, 8


def running_broker():
    return Kafka(jvm=FULL_SPEED)


def produced(broker, lines, partitions=48, codec="lz4"):
    """Write a topic whose partitions take the lines in turn."""
    topic = broker.topic(partitions)
    records = ({"value": line, "partition": i % partitions} for i, line in enumerate(lines))
    _write(broker, topic, records, codec)
    return _job(broker, topic, partitions, len(lines))


def keyed_by_user(broker, count, batch_sizes=(500,), partitions=12):
    """Write a Backlog in lz4. Every stretch of the topic has as many batches of each size."""
    backlog, topic, total = Backlog(count), broker.topic(partitions), 0
    for part in backlog.parts(max(_FEWEST_PARTS, count // _PART_EVENTS)):
        cuts = [len(part) * done // sum(batch_sizes) for done in accumulate(batch_sizes, initial=0)]
        for size, (first, last) in zip(batch_sizes, pairwise(cuts), strict=True):
            records = ({"key": b"user-%d" % user, "value": line} for user, line in part[first:last])
            _write(broker, topic, records, "lz4", size)
        total += len(part)
    return _job(broker, topic, partitions, total) | {"since": backlog.since, "limit": backlog.limit}


def _write(broker, topic, records, codec, batch_size=500):
    batching = {"batch.num.messages": batch_size, "batch.size": 10**6, "linger.ms": 1000}
    # An idempotent producer would first wait for its id, and many producers are started.
    others = {"compression.type": codec, "enable.idempotence": False}
    broker.produce(topic, records, **batching, **others)


def _job(broker, topic, partitions, total):
    return {"address": broker.address, "topic": topic, "partitions": partitions, "total": total}
