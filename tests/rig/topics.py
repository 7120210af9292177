"""What tests do to a running Kafka, through librdkafka, which shares no code with the product."""

import uuid
from contextlib import suppress
from functools import cached_property

import confluent_kafka
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic

from tests.rig.service import until


def done(futures):
    return [future.result(60) for future in futures.values()]


class Topics:
    address: str
    copies = 1

    @property
    def settings(self):
        return {
            "bootstrap.servers": self.address,
            "log_level": 0,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 500,
        }

    @cached_property
    def admin(self):
        return AdminClient(self.settings)

    def topic(self, partitions=1, **shape):
        name = f"t-{uuid.uuid4().hex[:8]}"
        self.create(name, partitions, **shape)
        return name

    def create(self, name, partitions=1, on=None, config=None):
        """`on` lists the brokers of each partition, its leader first."""
        shape = {"replica_assignment": on} if on else {"replication_factor": self.copies}
        topic = NewTopic(name, len(on) if on else partitions, config=config or {}, **shape)
        done(self.admin.create_topics([topic]))
        until(lambda: len(self.leaders(name)) == topic.num_partitions)

    def delete(self, name):
        done(self.admin.delete_topics([name]))
        until(lambda: not self.leaders(name))

    def add_partitions(self, name, more, on=None):
        size, shape = len(self.leaders(name)) + more, {"replica_assignment": on} if on else {}
        done(self.admin.create_partitions([NewPartitions(name, size, **shape)]))
        until(lambda: len(self.leaders(name)) == size)

    def delete_records(self, name, before, partition=0):
        done(self.admin.delete_records([TopicPartition(name, partition, before)]))

    def partitions(self, name):
        with suppress(KafkaException):
            found = self.admin.list_topics(name, timeout=3).topics[name].partitions
            return [found[number] for number in sorted(found)]
        return []

    def leaders(self, name):
        return [partition.leader for partition in self.partitions(name)]

    def config_of(self, name):
        (entries,) = done(self.admin.describe_configs([ConfigResource("topic", name)]))
        return {key: entry.value for key, entry in entries.items()}

    def flags(self, topic):
        return ["--kafka", self.address, "--topic", topic]

    def producer(self, **settings):
        own = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        own["queue.buffering.max.kbytes"] = 2**31 - 1
        return confluent_kafka.Producer(self.settings | own | settings)

    def produce(self, topic, records, **settings):
        """A record is its value, or the keyword arguments of confluent-kafka's produce()."""
        failures = []
        reports = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        producer = self.producer(**reports | settings)
        producer.list_topics(topic, timeout=30)
        for record in records:
            producer.produce(topic, **(record if isinstance(record, dict) else {"value": record}))
        assert producer.flush(90) == 0
        assert not failures

    def committed_records(self, topic):
        """Every record that a read-committed consumer gets, each partition's in order."""
        own = {"group.id": "recount", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer, records = confluent_kafka.Consumer(self.settings | own), []
        unread = set(range(len(until(lambda: self.leaders(topic)))))
        consumer.assign(
            [TopicPartition(topic, n, confluent_kafka.OFFSET_BEGINNING) for n in unread]
        )
        while unread:
            for message in consumer.consume(10_000, 0.2):
                if not message.error():
                    records.append(message)
                elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
        consumer.close()
        return records
