"""What the command reads from one broker that is well."""

import json
import subprocess
import time
from collections import Counter

import pytest
from kafka import KafkaProducer

from tests.rig.live import reaches, status, users
from tests.rig.prometheus import program, running_prometheus
from tests.rig.service import Service, until

CODECS = "none", "gzip", "snappy", "lz4", "zstd"
FIELDS = "--user", "who.id", "--symbol", "did", "--from-beginning"


def event(user, did="view"):
    return json.dumps({"who": {"id": user}, "did": did}).encode()


def test_every_codec_from_librdkafka_and_from_java(broker, run):
    topic, expected = broker.topic(3), {}
    for codec in CODECS:
        events = [json.dumps({"u": i % 50, "s": codec, "pad": "x" * i}) for i in range(400)]
        broker.produce(topic, events, **{"compression.type": codec, "batch.num.messages": 70})
        tool = "org.apache.kafka.tools.ConsoleProducer", "--topic", topic, "--compression-codec"
        broker.tool(*tool, codec, stdin="\n".join(events[:300]))
        expected[codec] = 700
    report = run(*broker.flags(topic), "--symbol=s").after(3500)
    assert (report["symbols"]["counts"], report["activity"]["profile"]) == (expected, {"70": 50})


def test_records_of_15_mib(broker, run):
    topic, limit = (
        broker.topic(2, config={"max.message.bytes": 2**25}),
        {"message.max.bytes": 2**25},
    )
    large = [json.dumps({"pad": "x" * 15 * 2**20, "u": i}) for i in range(3)]
    broker.produce(topic, [*users([7]), *large, *users([8])], **limit)
    assert run(*broker.flags(topic)).after(5)["activity"]["profile"] == {"1": 5}


def test_500_partitions(broker, run):
    topic = broker.topic(500)
    broker.produce(topic, [users([n % 100], partition=n)[0] for n in range(500)])
    service = run(*broker.flags(topic))
    reaches(500, service)
    broker.produce(topic, users([0], partition=499))
    assert service.after(501)["activity"]["profile"] == {"5": 99, "6": 1}
    broker.delete(topic)


def test_a_compacted_topic_with_holes_in_its_offsets(broker, run):
    eager = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0, "cleanup.policy": "compact"}
    topic = broker.topic(config=eager)
    broker.produce(topic, [users([n], key=str(n % 10))[0] for n in range(1000)])

    def compacted():
        broker.produce(topic, users(["last"], key="last"))  # only closed segments are compacted
        time.sleep(0.3)
        return len(kept := broker.committed_records(topic)) < 100 and kept

    last = until(compacted)[-1].offset()
    service = run(*broker.flags(topic), "--from-beginning")
    until(lambda: status(service)["caught_up"])
    assert (service.metric("users_seen"), status(service)["lag"], last > 999) == ([11], 0, True)


def test_only_committed_transactions_count_and_lag_reaches_zero(broker, run):
    topic = broker.topic(2)
    service, producer = run(*broker.flags(topic)), broker.producer(**{"transactional.id": topic})

    def write(numbers):
        producer.begin_transaction()
        for number in numbers:
            producer.produce(topic, **users([number], partition=number % 2)[0])
        producer.flush()

    producer.init_transactions()
    for first, end in ((0, producer.commit_transaction), (100, producer.abort_transaction)):
        write(range(first, first + 10))
        end()
    write(range(200, 210))
    producer = broker.producer(**{"transactional.id": topic})
    producer.init_transactions()  # fences the first producer, which aborts its open transaction
    write(range(10, 20))
    producer.commit_transaction()
    reaches(20, service)
    until(lambda: service.metric("source_lag_records") == [0, 0])
    assert {int(each["user"]) for each in service.reports()[0]["activity"]["top"]} < set(range(20))


def test_every_record_is_accounted_for_and_prometheus_gets_the_right_values(broker, tmp_path):
    topic = broker.topic(3)  # one stays empty
    odd = ['quo"te', "new\nline", "</script>", "\ud800", "back\\slash"]
    good = [event(user, odd[n % 5]) for user in range(300) for n in range(user % 4)]
    pretty = json.dumps({"who": {"id": "p"}, "did": "view"}, indent=2).encode()
    bad = [None, event(1) + event(2), event(1)[:9], b"\xff", event(None)]
    values = [*good[:200], *bad, pretty, *good[200:]]
    broker.produce(topic, [{"value": v, "partition": i % 2} for i, v in enumerate(values)])
    with Service("run", *broker.flags(topic), *FIELDS, "--heavy", "1/s") as service:
        report = service.after(len(values))
        rejected = {"malformed": 3, "tombstone": 1, "no_user": 1}
        assert report["records"] == {
            "read": 456,
            "counted": 451,
            "filtered": 0,
            "rejected": rejected,
        }
        assert report["activity"]["profile"] == {"1": 76, "2": 75, "3": 75}
        until(lambda: service.get("/-/ready")[0] == 200)
        assert (service.get("/-/healthy")[0], service.get("/metric")[0]) == (200, 404)
        assert service.metric("source_lag_records") == [0, 0, 0]

        scrape = service.get("/metrics")[1].encode()
        lint = subprocess.run(
            [program("promtool"), "check", "metrics"], input=scrape, capture_output=True
        )
        assert (lint.returncode, lint.stderr) == (0, b"")

        target = {"targets": [service.url.removeprefix("http://")]}
        job = {"job_name": "crowdgauge", "scrape_interval": "200ms", "static_configs": [target]}
        with running_prometheus(tmp_path, {"scrape_configs": [job]}) as prometheus:
            assert until(lambda: prometheus.values('crowdgauge_users_seen{window="1h"}')) == [226]
            assert prometheus.values("sum(crowdgauge_records_total)") == [456]
            assert prometheus.values('crowdgauge_mle_ratio{symbol="new\\nline"}') == [150 / 451]
            sums = prometheus.values("sum by (pattern) (crowdgauge_msbe_ratio)")
            assert sums == pytest.approx([1, 1, 1, 1])


@pytest.mark.parametrize("flags", [(), ("--time=t",)])
def test_by_default_it_starts_one_window_back(broker, run, flags):
    topic, now = broker.topic(2), time.time()
    for user, age in (("older", 86400), ("old", 3700), ("inside", 3400)):
        value = json.dumps({"u": user, "t": now - age})
        stamp = {"timestamp": int(now - age) * 1000}
        broker.produce(
            topic, [{"value": value, "partition": n, **stamp} for n in range(1 + (age > 3600))]
        )
    service = run(*broker.flags(topic), *flags)
    reaches(1, service)
    broker.produce(topic, [json.dumps({"u": "new", "t": time.time()})])
    assert {each["user"] for each in service.after(2)["activity"]["top"]} == {"inside", "new"}
    assert service.metric("records_total", outcome="counted") == [2]


@pytest.mark.parametrize("stamps", [[-1], [1], [1_700_000_000_000, -1]])
def test_records_without_kafka_timestamps_fill_the_window_by_their_time_field(broker, run, stamps):
    topic, producer = broker.topic(2), KafkaProducer(bootstrap_servers=broker.address, linger_ms=50)
    for stamp in stamps:
        for n in range(2000 // len(stamps)):
            value = json.dumps({"u": n, "t": time.time() - 60}).encode()
            producer.send(topic, value, partition=n % 2, timestamp_ms=stamp)
        producer.flush()
    producer.close()
    assert run(*broker.flags(topic), "--time=t").after(2000)["activity"]["events"] == 2000


def test_partitions_that_are_added_are_read_in_full(broker, run):
    topic = broker.topic()
    service = run(*broker.flags(topic), "--kafka-option=metadata_max_age_ms=200")
    broker.add_partitions(topic, 1)
    broker.produce(topic, users(range(5), partition=1, timestamp=int(time.time() - 7200) * 1000))
    reaches(5, service)


def test_keys_and_headers_from_the_topics_of_a_pattern(broker):
    prefix = broker.topic()

    def produce(suffix, keys):
        broker.create(f"{prefix}.{suffix}", 1)
        headers = [("act", b"overridden"), ("empty", None), ("act", suffix.encode())]
        records = [{"key": key, "value": b"\xff opaque", "headers": headers} for key in keys]
        broker.produce(f"{prefix}.{suffix}", records)

    produce("buy", [b"ann", b"\0\xfe", b"\0\xff", None])
    flags = [*broker.flags(prefix), "--topic-pattern", rf"{prefix}\..*", "--from-beginning"]
    fields = "--user=@key", "--symbol=@header.act", "--kafka-option=metadata_max_age_ms=200"
    with Service("run", *flags, *fields) as service:
        assert service.after(4)["records"]["rejected"] == {"no_user": 1}
        produce("view", [b"ann"])
        report = service.after(5)
        assert report["symbols"]["counts"] == {"buy": 3, "view": 1}
        assert report["activity"]["profile"] == {"1": 2, "2": 1}


def test_simulate_writes_to_a_topic(broker, crowdgauge):
    topic, settings = broker.topic(2), ("--rate", "500/h", "--seed", "3")
    users = Counter(
        json.loads(e)["user"] for e in crowdgauge("simulate", *settings)[1].splitlines()
    )
    assert crowdgauge("simulate", *settings, *broker.flags(topic))[0] == 0
    with Service("run", *broker.flags(topic), "--user", "user", "--from-beginning") as service:
        assert service.after(users.total())["activity"]["users_seen"] == len(users)


def test_mistakes_about_kafka(broker, crowdgauge):
    topic = broker.topic()
    for flags, words in [
        (broker.flags(topic + "x"), f"the nearest are: {topic}"),
        (["--kafka", broker.address, "--topic-pattern=none.*"], "no topic matches the pattern"),
        ([*broker.flags(topic), "--kafka-option=clientid=x"], "did you mean client_id?"),
    ]:
        status, _, err = crowdgauge("run", *flags, "--user=u", "--listen=:0")
        assert (status, err.count("\n")) == (2, 1)
        assert words in err
