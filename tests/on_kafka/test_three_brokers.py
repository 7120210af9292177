"""Brokers that stop, die, hang and lose records, under one process and under a group."""

import gzip
import json
import time
from contextlib import closing, suppress

from confluent_kafka import ElectionType, KafkaException, TopicPartition
from crowdgauge.sources.kafka.source import KafkaSource
from kafka import KafkaAdminClient
from kafka import TopicPartition as Named
from kafka.errors import UnknownBrokerIdError

from bench.rolling_restart import replay
from tests.rig.chaos import Chaos
from tests.rig.columns import stream
from tests.rig.live import Traffic, counting, reaches, ready, stalled, status, users, whole
from tests.rig.service import until

ONE_COPY_EACH = [[1], [2], [3]] * 2
SESSION = "--kafka-option=session_timeout_ms=4000"


def fill(kafka, topic, partitions):
    """Give each partition three records, of which the first has left a 10m window."""
    stamps = [int(time.time() - age) * 1000 for age in (900, 400, 0)]
    kafka.produce(
        topic, [users([n], partition=n, timestamp=t)[0] for t in stamps for n in partitions]
    )
    return 3 * len(partitions)


def test_partitions_with_no_leader_are_named_however_busy_the_rest_are(cluster, run, crowdgauge):
    """Before and after the loss: one process, a group that rebalances, `check`, a new partition."""
    topic = cluster.topic(on=ONE_COPY_EACH)
    written, offline = (
        fill(cluster, topic, range(6)),
        {(topic, 2): "offline", (topic, 5): "offline"},
    )
    flags = *cluster.flags(topic), "--window=10m", "--from-beginning", "--grace=1h"
    flags += ("--kafka-option=metadata_max_age_ms=500",)
    group = *flags, f"--consumer-group=g-{topic}"
    services = [run(*flags), run(*group)]
    reaches(written, *services)
    assert [whole(service)["partial"] for service in services] == [False, False]
    cluster.in_sync(f"g-{topic}-summaries")
    with Traffic(cluster, topic, [0, 1, 3, 4]) as traffic:
        cluster.stop(3)
        services += [run(*flags), run(*group), run(*flags, f"--consumer-group=new-{topic}")]
        code, out, _ = crowdgauge("check", "--user=u", *flags)
        assert (code, f"{topic}[2, 5]: offline" in out) == (0, True)
        until(lambda: [counting(services[1]), counting(services[3])] == [3, 3])
        for service in services:
            until(lambda service=service: stalled(service) == offline and ready(service), 20)
            report = service.after(traffic.sent)
            assert report["partial"]
            assert report["coverage"] in (None, 4 / 6)
            assert service.metric("source_stalled", cause="offline") == [1, 1]
            assert f"{topic}[2, 5]: offline" in service.log
        assert len(cluster.partitions(f"new-{topic}-summaries")[0].replicas) == 3
        cluster.add_partitions(topic, 1, on=[[1]])
        cluster.heal()
    cluster.produce(topic, [users([n], partition=n)[0] for n in (2, 5, 6)])
    reaches(written + traffic.sent + 3, *services)
    until(lambda: not any(whole(service)["partial"] for service in services))


def test_a_killed_leader_and_coordinator_and_a_start_just_after(cluster, run):
    topic = cluster.topic(3)
    group = *cluster.flags(topic), f"--consumer-group=g-{topic}", SESSION
    services = [run(*cluster.flags(topic)), run(*group)]
    until(lambda: all(map(ready, services)))
    (described,) = cluster.admin.describe_consumer_groups([f"g-{topic}"]).values()
    cluster.in_sync(topic, f"g-{topic}-summaries", "__consumer_offsets")
    with Traffic(cluster, topic, range(3)) as traffic:
        cluster.kill(described.result().coordinator.id)
        services += [run(*cluster.flags(topic)), run(*group)]
        until(lambda: sorted(map(counting, services[1::2])) == [1, 2])
    reaches(traffic.sent, *services)
    assert [status(service)["gaps"] for service in services] == [0] * 4


def reassigned(cluster, replicas):
    """A broker that has just come back may be named as the controller before it is listed."""
    admin = KafkaAdminClient(bootstrap_servers=cluster.addresses[1])
    with closing(admin), suppress(UnknownBrokerIdError):
        admin.alter_partition_reassignments(replicas)
        return True


def test_a_hung_leader_a_reassignment_and_a_nearer_follower(cluster, run):
    topic = cluster.topic(on=[[1, 2], [2, 1]])
    services = [
        run(*cluster.flags(topic), f"--kafka-option=client_rack={r}") for r in ("", "rack-2")
    ]
    with Traffic(cluster, topic, range(2)) as traffic:
        services[1].after(20)
        with cluster.paused(2):
            sent = traffic.sent
            for service in services:
                service.after(sent + 300)  # from broker 1, once it has been made the leader
        cluster.in_sync(topic)
        until(lambda: reassigned(cluster, {Named(topic, 0): [3], Named(topic, 1): [3, 2]}))
        until(lambda: cluster.leaders(topic) == [3, 3])
    reaches(traffic.sent, *services)
    assert [status(service)["gaps"] for service in services] == [0, 0]


def test_an_unclean_election_is_a_gap_and_all_that_follows_is_read(cluster, run, tmp_path):
    """Each topic is read to 5,000 and cut to 2,000. Then more come, or fewer, than were cut."""
    topics = {cluster.topic(on=[[1, 2]]): more for more in (6000, 500)}

    def start(topic):
        memories = f"--state-dir={tmp_path / topic}", f"--consumer-group=g-{topic}"
        return [run(*cluster.flags(topic), flag) for flag in memories]

    for topic in topics:
        cluster.produce(topic, users(range(2000)))
    stopped = {topic: start(topic) for topic in topics}
    running = {topic: run(*cluster.flags(topic)) for topic in topics}
    cluster.in_sync(*topics, *(f"g-{topic}-summaries" for topic in topics), "__consumer_offsets")
    cluster.stop(2)
    for topic in topics:
        cluster.produce(topic, users(range(2000, 5000)))
        reaches(5000, *stopped[topic], running[topic])
        for service in stopped[topic]:
            service.process.terminate()
            assert service.process.wait(30) == 0
    cluster.kill(1)
    cluster.start(2)
    until(lambda: elect_uncleanly(cluster, topics))
    for topic, more in topics.items():
        cluster.produce(topic, users(range(5000, 5000 + more)))
    for topic, more in topics.items():
        single, replica = start(topic)
        reaches(5000 + more, single, running[topic])
        for service in (single, running[topic]):
            assert whole(service)["activity"]["profile"] == {"1": 5000 + more}
            assert (status(service)["gaps"], "cut back from offset 5000" in service.log) == (
                1,
                True,
            )
        # A replica reads its window from the log again, and so agrees with the log as it now is.
        until(lambda each=replica, more=more: each.metric("users_seen") == [2000 + more])
        assert (status(replica)["gaps"], "cut back from offset 5000" in replica.log) == (1, True)


def elect_uncleanly(kafka, topics):
    try:
        partitions = [TopicPartition(topic, 0) for topic in topics]
        kafka.admin.elect_leaders(ElectionType.UNCLEAN, partitions).result()
    except KafkaException:
        return False
    return all(kafka.leaders(topic) == [2] for topic in topics)


def test_a_rolling_restart_of_brokers_and_replicas_gives_the_counts_of_analyze(cluster, tmp_path):
    events = ({"user": f"u{i * i % 701}", "channel": i % 7, "time": 1.6e9 + i} for i in range(9000))
    log = tmp_path / "edits.jsonl.gz"
    log.write_bytes(gzip.compress("\n".join(map(json.dumps, events)).encode()))
    assert replay(cluster, log)


def test_seeded_faults_under_transactional_writes(cluster, tmp_path):
    outcome = Chaos(cluster, tmp_path, seed=1, window=30).run(faults=10)
    assert (outcome.differing, outcome.wrongly_whole) == ([], [])
    assert (outcome.faults.total(), outcome.whole > 0) == (10, True)


def test_fetch_max_bytes_is_for_all_brokers_together(cluster):
    topic, line = cluster.topic(on=ONE_COPY_EACH), json.dumps({"u": "x" * 990})
    records = [{"value": line, "partition": n % 6} for n in range(6000)]
    cluster.produce(topic, records, **{"batch.size": 20_000})
    options = {"fetch_max_bytes": 600_000}
    config = stream(file=None, kafka=cluster.address, topic=topic, kafka_option=options)
    sizes = []
    with closing(KafkaSource(config)) as source:
        while sum(sizes) < len(records):
            time.sleep(0.1)  # so that every broker has answered
            sizes.append(len(chunk.records) if (chunk := source.read(0.1)) else 0)
    assert 400 < max(sizes) <= 600
