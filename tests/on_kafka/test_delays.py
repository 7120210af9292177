"""Partitions that one broker holds back: by an open transaction, a quota, or its own silence."""

import json
import os
import time

import pytest

from tests.rig.live import Traffic, reaches, ready, stalled, status, users, whole
from tests.rig.service import until

CONFIGS = "org.apache.kafka.tools.ConfigCommand"


@pytest.mark.parametrize("in_group", [False, True])
def test_time_waits_for_an_open_transaction(broker, run, in_group):
    topic = broker.topic(2)
    producer = broker.producer(**{"transactional.id": topic})
    producer.init_transactions()
    group = [f"--consumer-group=g-{topic}"] * in_group
    service = run(*broker.flags(topic), "--window=3s", "--grace=2s", *group)
    until(lambda: ready(service))
    with Traffic(broker, topic, [0]) as traffic:
        service.after(80)
        producer.begin_transaction()
        producer.produce(topic, **users(["held"], partition=0)[0])
        producer.flush()
        until(lambda: stalled(service) == {(topic, 0): "transaction"})
        time.sleep(2)  # by now the window would have drained
        report, said = whole(service), status(service)
        assert (report["activity"]["events"] > 30, report["partial"]) == (True, True)
        assert ("open transaction" in said["problem"], said["lag"] > 30) == (True, True)
        assert service.metric("source_stalled", cause="transaction") == [1]
        producer.commit_transaction()
    reaches(traffic.sent + 1, service)
    assert whole(service)["records"]["counted"] == traffic.sent + 1
    until(lambda: whole(service)["activity"]["events"] == 0)  # now they really have left


def test_a_throttled_backlog_is_behind_and_says_so(broker, run):
    topic = broker.topic(2)
    quota = (
        CONFIGS,
        "--alter",
        "--entity-type=clients",
        "--entity-name",
        topic,
    )
    broker.tool(*quota, "--add-config=consumer_byte_rate=200000")
    events = [json.dumps({"u": n, "pad": os.urandom(500).hex()}) for n in range(8000)]
    broker.produce(topic, events, **{"batch.size": 100_000})
    flags = "--kafka-option=max_partition_fetch_bytes=200000", f"--kafka-option=client_id={topic}"
    service = run(*broker.flags(topic), *flags)
    until(lambda: "throttled" in stalled(service).values())
    for _ in range(30):
        said = status(service)
        assert ("throttled" in said["problem"], said["connected"], said["lag"] > 0) == (True,) * 3
        assert service.metric("users_seen")
        time.sleep(0.1)
    broker.tool(*quota, "--delete-config=consumer_byte_rate")
    reaches(8000, service)


def test_a_quota_on_requests_slows_the_start_and_does_not_end_it(broker, run):
    """The library refuses to send on a connection that is throttled, so we must wait for it."""
    topic = broker.topic()
    quota = CONFIGS, "--alter", "--entity-type=clients", "--entity-name", topic
    broker.tool(*quota, "--add-config=request_percentage=0.001")
    broker.produce(topic, users(range(100)))
    service = run(*broker.flags(topic), f"--kafka-option=client_id={topic}")
    until(lambda: stalled(service) == {(topic, 0): "throttled"})
    broker.tool(*quota, "--delete-config=request_percentage")
    reaches(100, service)


def test_an_outage_withdraws_the_estimates_and_loses_nothing(broker, run):
    topic = broker.topic(2)
    broker.produce(topic, users(range(100)))
    reaches(100, service := run(*broker.flags(topic)))
    with broker.paused():
        until(lambda: not service.metric("users_seen"))
        code, why = service.get("/-/ready")
        assert (code, "no answer from Kafka" in why) == (503, True)
        assert service.metric("records_total", outcome="counted") == [100]
        assert service.get("/-/healthy")[0] == 200
    broker.heal()
    broker.produce(topic, users(range(50, 200)))
    reaches(250, service)
    assert whole(service)["activity"]["profile"] == {"1": 150, "2": 50}
