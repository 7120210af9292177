"""Topics for the benchmarks, as the arguments that a side takes."""

from itertools import accumulate, pairwise

from tests.rig.kafka import FULL_SPEED, Kafka

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def running_broker():
    return Kafka(jvm=FULL_SPEED)


def produced(broker, lines, partitions=48, codec="lz4", batch_sizes=(500,), key=None):
    """Written by librdkafka, with as many batches of each size.

    A line's partition follows from the number that `key` gives it, or else they take turns.
    """
    topic = broker.topic(partitions)
    cuts = [len(lines) * done // sum(batch_sizes) for done in accumulate(batch_sizes, initial=0)]
    for size, (first, last) in zip(batch_sizes, pairwise(cuts), strict=True):
        numbered = ((key(lines[i]) if key else i, lines[i]) for i in range(first, last))
        records = ({"value": line, "partition": n % partitions} for n, line in numbered)
        batching = {"batch.num.messages": size, "batch.size": 10**6, "linger.ms": 1000}
        broker.produce(topic, records, **batching, **{"compression.type": codec})
    return {
        "address": broker.address,
        "topic": topic,
        "partitions": partitions,
        "total": len(lines),
    }
