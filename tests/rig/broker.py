"""A Kafka to test against: a real one where Docker runs, else librdkafka's mock cluster."""

import ctypes
import uuid
from contextlib import contextmanager
from pathlib import Path

import confluent_kafka
import docker
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic


def start_broker():
    try:
        docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return MockBroker()
    return ContainerBroker()


class Broker:
    address: str
    options: dict

    def topic(self, partitions=1):
        name = f"t-{uuid.uuid4().hex[:8]}"
        self.create(name, partitions)
        return name

    def flags(self, topic):
        options = [f"--kafka-option={key}={value}" for key, value in self.options.items()]
        return ["--kafka", self.address, "--topic", topic, *options]

    def produce(self, topic, records, **settings):
        """A record is its value, or the keyword arguments of confluent-kafka's produce()."""
        failures = []
        producer = confluent_kafka.Producer(
            {
                "bootstrap.servers": self.address,
                "log_level": 2,
                "enable.idempotence": True,
                "enable.metrics.push": False,
                "queue.buffering.max.messages": 0,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: failures.append(error),
                **settings,
            }
        )
        producer.list_topics(topic, timeout=30)
        for record in records:
            producer.produce(topic, **(record if isinstance(record, dict) else {"value": record}))
        assert producer.flush(60) == 0
        assert not failures


class MockBroker(Broker):
    """Speaks the real protocol on loopback. It keeps about 5 MB a partition."""

    def __init__(self):
        package = Path(confluent_kafka.__file__).parent
        bundled = [*package.parent.glob("confluent_kafka.libs/librdkafka*")]
        self._lib = lib = ctypes.CDLL(str(next(iter(bundled or package.glob(".dylibs/librdk*")))))
        for maker in (lib.rd_kafka_conf_new, lib.rd_kafka_new, lib.rd_kafka_mock_cluster_new):
            maker.restype = ctypes.c_void_p
        lib.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        message = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
        settings = ctypes.c_void_p(lib.rd_kafka_conf_new())
        lib.rd_kafka_conf_set(settings, b"log_level", b"2", *message)
        self._client = ctypes.c_void_p(lib.rd_kafka_new(0, settings, *message))
        self._cluster = ctypes.c_void_p(lib.rd_kafka_mock_cluster_new(self._client, 1))
        lib.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.address = lib.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.options = {"api_version": "2.3"}

    def create(self, name, partitions):
        assert not self._lib.rd_kafka_mock_topic_create(self._cluster, name.encode(), partitions, 1)

    @contextmanager
    def outage(self):
        self._lib.rd_kafka_mock_broker_set_down(self._cluster, 1)
        try:
            yield
        finally:
            self._lib.rd_kafka_mock_broker_set_up(self._cluster, 1)

    def fail_requests(self, api_key, codes):
        errors = (ctypes.c_int * len(codes))(*codes)
        self._lib.rd_kafka_mock_push_request_errors_array(
            self._cluster, ctypes.c_int16(api_key), ctypes.c_size_t(len(codes)), errors
        )

    def stop(self):
        self._lib.rd_kafka_mock_cluster_destroy(self._cluster)
        self._lib.rd_kafka_destroy(self._client)


class ContainerBroker(Broker):
    def __init__(self):
        from testcontainers.kafka import KafkaContainer

        self._container = KafkaContainer("confluentinc/cp-kafka:7.6.0").with_kraft()
        self._container.ports = dict.fromkeys(self._container.ports, ("127.0.0.1", None))
        self._container.start(timeout=120)
        self.address, self.options = self._container.get_bootstrap_server(), {}
        self._admin = AdminClient({"bootstrap.servers": self.address, "enable.metrics.push": False})

    def create(self, name, partitions):
        topic = NewTopic(name, partitions, 1, config={"retention.ms": "-1"})
        self._admin.create_topics([topic])[name].result(30)

    def add_partitions(self, name, more):
        size = len(self._admin.list_topics(name, timeout=30).topics[name].partitions)
        self._admin.create_partitions([NewPartitions(name, size + more)])[name].result(30)

    @contextmanager
    def outage(self):
        self._container.get_wrapped_container().pause()
        try:
            yield
        finally:
            self._container.get_wrapped_container().unpause()

    def stop(self):
        self._container.stop()
