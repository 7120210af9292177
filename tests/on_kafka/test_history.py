"""A history is filled from a topic, and passed on among replicas."""

import time
import zlib
from contextlib import closing

import numpy as np
import pytest
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Stream
from crowdgauge.sources.kafka import reread
from crowdgauge.sources.kafka.source import KafkaSource

from tests.rig.days import DAY, FLAGS, HOUR, Days, line
from tests.rig.live import counting, reaches, ready, users, whole
from tests.rig.service import until


def produce(broker, topic, times, stamped=True, partitions=3):
    """The first partition's records are so much larger that it is read through time more slowly."""
    records = []
    for at in times.tolist():
        partition = zlib.crc32(str(at).encode()) % partitions
        stamp = {"timestamp": int(at * 1000)} if stamped else {}
        records.append({"value": line(at, 600 * (not partition)), "partition": partition, **stamp})
    broker.produce(topic, records)


def test_a_first_start_learns_from_the_days_that_every_partition_holds(broker, run):
    days, topic = Days(9), broker.topic(4, config={"retention.ms": "-1"})
    days.thin(days_ago=1, hours=6, kept=0.15)
    old = days.times < days.end - 4 * DAY
    produce(broker, topic, days.times[old])
    broker.delete_records(topic, -1, partition=1)
    produce(broker, topic, days.times[~old])
    service = run(*broker.flags(topic), *FLAGS)
    days.learned_by(service)
    assert "filled from 9.0 days" in service.log
    assert whole(service)["records"]["read"] < np.count_nonzero(days.times > days.end - 5 * HOUR)


def test_a_backlog_from_one_go_is_read_again_only_if_it_spans_time(broker, run):
    days, long, brief = Days(9, end=1.7e9), broker.topic(3), broker.topic(3)
    produce(broker, long, days.times, stamped=False)
    produce(broker, brief, recent := days.times[days.times > days.end - HOUR / 2], stamped=False)
    other = run(*broker.flags(brief), "--from-beginning", "--time=t", "--window=1m")
    # An old log is served as empty after the grace, which a slow fill would outlast.
    service = run(*broker.flags(long), *FLAGS, "--grace=2m")
    days.learned_by(service)
    reaches(len(days.times), service)
    reaches(len(recent), other)
    assert "filling" not in other.log


def test_each_partition_gives_up_its_oldest_records_to_the_limit(broker, monkeypatch):
    monkeypatch.setattr(reread, "MOST_RECORDS", 200)
    topic = broker.topic(2)
    broker.produce(topic, users(range(300), partition=0) + users(range(100), partition=1))
    config = from_flags({"kafka": broker.address, "topic": [topic], "user": "u"}, Stream)
    with closing(KafkaSource(config)) as source:
        until(lambda: source.read(0.1) is None and source.status.caught_up)
        read, gaps = [], set()
        with closing(source.reread(source.position(), 0)) as past:
            while past.unread:
                if chunk := past.read(past.unread):
                    read += map(chunk.records.string, range(len(chunk.records)))
                    gaps.update(chunk.gaps)
    kept = users(range(150, 300)) + users(range(50, 100))
    assert (sorted(read), gaps) == (sorted(each["value"] for each in kept), {0, 1})


def test_one_replica_fills_for_all_and_restarts_without_a_state_dir_keep_it(broker, run):
    days, topic = Days(9), broker.topic(4, config={"retention.ms": "-1"})
    produce(broker, topic, days.times)
    flags = *broker.flags(topic), *FLAGS, f"--consumer-group=g-{topic}"
    flags += ("--kafka-option=session_timeout_ms=3000",)
    first, second = run(*flags, count=2, refit="200ms")
    usual = pytest.approx(days.learned_by(first), rel=0.002)
    assert days.learned_by(second) == usual
    assert (first.log + second.log).count("is filled") == 1
    first.kill()
    third = run(*flags, refit="200ms")
    assert days.learned_by(third) == usual
    for each in (second, third):
        each.process.terminate()
        assert each.process.wait(30) == 0
    last = run(*flags, refit="200ms")
    assert days.learned_by(last) == usual
    assert "filling" not in third.log + last.log


def test_a_history_is_filled_whichever_worker_has_the_first_partition(broker, run):
    days, topic = Days(3), broker.topic(1)
    produce(broker, topic, days.times, partitions=1)
    flags = *broker.flags(topic), *FLAGS, f"--consumer-group=g-{topic}", "--workers=2"
    service = run(*flags, refit="200ms")
    days.learned_by(service)
    assert service.log.count("is filled") == 1


@pytest.mark.parametrize("keyed", [True, False])
def test_replicas_learn_from_live_windows_beside_an_idle_partition(broker, run, keyed):
    """Each window of two seconds has ten new users, and five regulars who come twice."""
    topic = broker.topic(4)
    flags = *broker.flags(topic), f"--consumer-group=g-{topic}", "--window=2s", "--grace=500ms"
    services = run(*flags, count=2, refit="200ms")
    until(lambda: all(ready(each) and counting(each) == 2 for each in services))
    producer, began = broker.producer(), time.time()

    def checked():
        records = [(whole(each)["activity"] or {}).get("forecast_record") for each in services]
        return min(each["checked"] if each else 0 for each in records)

    for turn in range(600):
        time.sleep(max(0, began + turn / 10 - time.time()))
        user = turn if turn % 2 else f"regular {turn % 10}"
        partition = zlib.crc32(f"{user}".encode()) % 3 if keyed else turn % 3
        producer.produce(topic, **users([user], partition=partition)[0])
        producer.flush()
        if turn % 10 == 0 and checked() >= 3:
            break
    assert checked() >= 3
    for each in services:
        assert whole(each)["activity"]["new_users"]["value"] == pytest.approx(10, abs=4)
