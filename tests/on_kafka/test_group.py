"""What a consumer group shows to Kafka's tools, and how it keeps its topic and its figures."""

import re
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from tests.rig.live import Traffic, counting, reaches, ready, status, users, whole
from tests.rig.service import until


@contextmanager
def watching(services):
    """Poll the services in this list all the while, and fail if any breaks off or counts back."""
    faults, stop, counts = [], threading.Event(), {}

    def watch():
        while not stop.wait(0.03):
            for service in list(services):
                report, was_ready = whole(service), ready(service)
                read, before = report["records"]["read"], counts.get(service, 0)
                if (
                    not (was_ready and report["activity"] and report["coverage"] == 1)
                    or read < before
                ):
                    faults.append((was_ready, report["coverage"], before, read, service.log))
                counts[service] = read

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert counts
    assert not faults[:1]


@pytest.mark.parametrize("refit", ["10s", "200ms"])
def test_a_handover_makes_no_break(broker, run, refit):
    """A replica joins, the first leaves, a third joins, and the second is killed."""
    topic = broker.topic(4)
    broker.produce(topic, users(range(100_000)))
    flags = *broker.flags(topic), f"--consumer-group=g-{topic}"
    flags += ("--kafka-option=session_timeout_ms=3000",)
    with Traffic(broker, topic, range(4)) as traffic:
        watched = [run(*flags, refit=refit)]
        until(lambda: ready(watched[0]))
        with watching(watched):
            for ending in (signal.SIGTERM, signal.SIGKILL):
                new = run(*flags, refit=refit)
                until(lambda new=new: ready(new))
                watched.append(new)
                until(lambda: list(map(counting, watched)) == [2, 2])
                time.sleep(2)
                old = watched.pop(0)
                time.sleep(0.3)  # for the watcher's last look at it
                old.process.send_signal(ending)
                until(lambda new=new: counting(new) == 4)
                time.sleep(2)
    reaches(100_000 + traffic.sent, *watched)


def test_kafka_s_own_tool_shows_the_members_offsets_and_lag(broker, run):
    topic = broker.topic(2)
    broker.produce(topic, [*users(range(30), partition=0), *users(range(12), partition=1)])
    reaches(42, service := run(*broker.flags(topic), f"--consumer-group=g-{topic}"))
    tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"

    def described():
        table = broker.tool(tool, "--describe", "--group", f"g-{topic}")
        return sorted(re.findall(rf" {topic} +(\d) +(\d+) +\d+ +(\d+) +(crowdgauge|-)", table))

    until(lambda: described() == [("0", "30", "0", "crowdgauge"), ("1", "12", "0", "crowdgauge")])
    service.process.terminate()
    assert service.process.wait(30) == 0
    broker.produce(topic, users(range(5), partition=1))
    assert described() == [("0", "30", "0", "-"), ("1", "12", "5", "-")]


def test_without_a_group_nothing_is_joined_or_made(broker, run):
    def everything():
        groups = broker.admin.list_consumer_groups().result().valid
        return set(broker.admin.list_topics(timeout=30).topics), {g.group_id for g in groups}

    topic = broker.topic()
    before = everything()
    broker.produce(topic, users([1]))
    reaches(1, run(*broker.flags(topic)))
    assert all(now <= was for now, was in zip(everything(), before, strict=True))


def test_the_summaries_topic_is_compacted_and_is_made_again_when_deleted(broker, run):
    topic = broker.topic(2)
    services = run(*broker.flags(topic), f"--consumer-group=g-{topic}", count=2)
    until(lambda: list(map(counting, services)) == [1, 1])
    for turn in (1, 2):
        broker.produce(topic, [users([n], partition=n % 2)[0] for n in range(10)])
        reaches(10 * turn, *services)
        config = broker.config_of(f"g-{topic}-summaries")
        assert (config["cleanup.policy"], config["segment.ms"]) == ("compact,delete", "60000")
        broker.admin.delete_topics([f"g-{topic}-summaries"])[f"g-{topic}-summaries"].result()


def test_a_cluster_that_refuses_segment_ms_still_gets_its_topic(broker, run):
    topic = broker.topic()
    broker.produce(topic, users([1]))
    reaches(1, run(*broker.flags(topic), f"--consumer-group=managed-{topic}"))
    assert broker.config_of(f"managed-{topic}-summaries")["cleanup.policy"] == "compact,delete"


@pytest.mark.parametrize("limit", [262_144, 20_000])
def test_summaries_are_cut_to_fit_their_topic(broker, run, limit):
    topic = broker.topic(2)
    broker.create(f"g-{topic}-summaries", config={"max.message.bytes": limit})
    broker.produce(topic, [users([n], partition=n % 2)[0] for n in range(138_000)])
    services = run(*broker.flags(topic), f"--consumer-group=g-{topic}", count=2, refit="1s")
    until(lambda: list(map(counting, services)) == [1, 1])
    broker.produce(topic, [users([n], partition=n)[0] for n in range(2)])
    reaches(138_002, *services)
    assert [service.metric("users_seen") for service in services] == [[138_000]] * 2


def test_a_static_member_comes_back_without_a_rebalance(broker, run):
    topic = broker.topic(4)
    flags = *broker.flags(topic), f"--consumer-group=g-{topic}"
    first, second = (run(*flags, f"--kafka-option=group_instance_id={name}") for name in "ab")
    until(lambda: [counting(first), counting(second)] == [2, 2])
    changes = first.log.count("now counting")
    second.process.terminate()
    assert second.process.wait(30) == 0
    second = run(*flags, "--kafka-option=group_instance_id=b")
    broker.produce(topic, [users([n], partition=n)[0] for n in range(4)])
    reaches(4, first, second)
    until(lambda: counting(second) == 2)
    assert first.log.count("now counting") == changes


def test_a_static_member_finds_partitions_that_were_added_while_it_was_away(broker, run):
    topic = broker.topic()
    flags = (
        *broker.flags(topic),
        f"--consumer-group=g-{topic}",
        "--kafka-option=group_instance_id=a",
    )
    reaches(0, first := run(*flags))
    first.kill()
    broker.add_partitions(topic, 1)
    broker.produce(topic, users([1], partition=1))
    reaches(1, run(*flags))


def test_a_quiet_partition_whose_old_records_expire_has_lost_nothing(broker, run):
    topic = broker.topic()
    flags = *broker.flags(topic), f"--consumer-group=g-{topic}", "--window=1s", "--grace=100ms"
    reaches(0, first := run(*flags))
    broker.produce(topic, users(range(5)))
    until(lambda: first.after(5)["end"] and whole(first)["activity"]["events"] == 0)
    time.sleep(0.5)
    first.process.terminate()
    assert first.process.wait(30) == 0
    broker.delete_records(topic, 5)
    broker.produce(topic, users([5]))
    reaches(6, second := run(*flags))
    assert status(second)["gaps"] == 0


def test_sparse_partitions_do_not_make_a_healthy_group_partial(broker, run):
    """Two get an event at the same moment, each after more than the grace."""
    topic = broker.topic(20)
    service = run(*broker.flags(topic), f"--consumer-group=g-{topic}", "--grace=500ms")
    producer = broker.producer(**{"linger.ms": 20})
    reaches(0, service)
    with watching([service]):
        for turn in range(40):
            for partition in (turn % 10, turn % 10 + 10):
                producer.produce(topic, **users([turn], partition=partition)[0])
            time.sleep(0.1)
        reaches(80, service)


def test_a_gap_and_a_topic_made_again_outlive_a_handover(broker, run):
    topic, now = broker.topic(), int(time.time())
    flags = *broker.flags(topic), f"--consumer-group=g-{topic}", "--window=10m", "--from-beginning"
    broker.produce(topic, [users([n], timestamp=(now - n) * 1000)[0] for n in range(999, -1, -1)])
    reaches(1000, first := run(*flags))
    assert not whole(first)["partial"]
    broker.delete(topic)
    broker.create(topic)
    broker.produce(topic, [users([n], timestamp=(now - n) * 1000)[0] for n in (300, 0)])
    reaches(1002, first)
    first.process.terminate()
    assert first.process.wait(30) == 0
    broker.produce(topic, users([1]))
    reaches(1003, second := run(*flags))
    assert (whole(second)["partial"], status(second)["gaps"]) == (True, 1)
