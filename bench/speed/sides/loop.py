"""A hand-written confluent-kafka + msgspec loop that only counts users and actions."""

from collections import Counter

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from bench.speed.sides.timing import Stopwatch, serve

SETTINGS = {
    "enable.auto.commit": "false",
    "enable.metrics.push": "false",
    # By default it sleeps a second whenever its queue fills, which would flatter us.
    "fetch.queue.backoff.ms": "1",
    "log_level": "2",
}


class Event(msgspec.Struct, gc=False):
    user: str
    action: str


def count(address, topic, partitions, total, **_):
    own = {"bootstrap.servers": address, "group.id": "loop", "enable.auto.offset.store": False}
    consumer = Consumer(SETTINGS | own)
    consumer.list_topics(topic)
    watch, counted = Stopwatch(total), 0
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(partitions)])
    decode, users, actions = msgspec.json.Decoder(Event).decode, Counter(), Counter()
    while not watch.note(counted):
        messages = consumer.consume(min(total - counted, 2000), 1)
        events = [decode(message.value()) for message in messages]
        users.update([event.user for event in events])
        actions.update([event.action for event in events])
        counted += len(events)
    result = watch.took() | {"counts": {"profile": Counter(users.values()), "actions": actions}}
    consumer.close()
    return result


if __name__ == "__main__":
    serve(count)
