import json
import re
import socket
import time

import pytest
from crowdgauge.onboarding.sample import RECORDS
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.service import Service

GOOD = '{"user": "ann", "action": "buy", "ts": 1700000000}\n'


@pytest.fixture
def check(crowdgauge, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *flags):
        (tmp_path / "e.jsonl").write_text(content)
        return crowdgauge("check", "--file", "e.jsonl", *flags)

    return run


def test_it_shows_how_records_are_read(check):
    content = GOOD * 3 + '{"user": "bo\x1b\n' + GOOD.replace("buy", "ping") + '{"action": "buy"}\n'
    flags = "--user=user", "--symbol=action", "--time=ts", "--filter=action!=ping"
    status, out, _ = check(content, *flags)
    assert status == 0
    assert "3 counted, 1 filtered, 2 rejected" in out
    assert re.search(r"2023-11-14 22:13:20 UTC +ann +buy", out)
    assert re.search(r'rejected as malformed.*\n +such as \{"user": "bo\\x1b\n', out)
    assert re.search(r'rejected as no_user.*\n +such as \{"action": "buy"\}', out)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--user usr", "they have: user, action, ts"),
        ("--user user --time action", "no sampled record would be counted"),
        ("--user @key", "a file has no keys"),
        ("--user user --format csv", 'column "user" is not in the header'),
        ("--user user --state-dir e.jsonl/state", "no writable folder"),
        ("--user user --token-file gone", "cannot read the secret in gone"),
        ("--user user --tls-cert e.jsonl", "cannot serve TLS"),
        ("--offline", "--user FIELD"),
    ],
)
def test_what_would_not_work_exits_2(check, flags, words):
    status, out, err = check(GOOD * 3, *flags.split())
    assert (status, err.count("\n"), "Ready" in out) == (2, 1, False)
    assert words in err


def test_it_runs_beside_the_service_and_leaves_nothing(check, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"--listen=127.0.0.1:{taken.getsockname()[1]}"
        assert check(GOOD, "--user=user", "--state-dir=state", listen)[0] == 0
    assert not (tmp_path / "state").exists()


def test_offline_opens_nothing(crowdgauge):
    status, out, _ = crowdgauge("check", "--offline", "--file=missing.jsonl", "--user=user")
    assert (status, "Series ceiling" in out) == (0, True)


def test_a_topic_is_sampled_at_its_end(crowdgauge, broker):
    """One partition is empty, and the other began with records of an older layout."""
    topic, old = broker.topic(2), 1_700_000_000_000
    values = [b'{"uid": 1}'] * 3000 + [GOOD.encode()] * RECORDS
    broker.produce(topic, [{"value": value, "partition": 1, "timestamp": old} for value in values])
    status, out, _ = crowdgauge("check", *broker.flags(topic), "--user=user", "--time=ts")
    assert status == 0
    assert f"latest records: {RECORDS:,} counted\n" in out
    assert "set from_beginning" in out


def test_an_empty_topic_passes_and_a_missing_one_does_not(crowdgauge, broker):
    topic = broker.topic(2)
    status, out, _ = crowdgauge("check", *broker.flags(topic), "--user=user")
    assert (status, "no records yet" in out) == (0, True)
    assert crowdgauge("init", *broker.flags(topic), "-o", "unwritten.yml")[0] == 2
    status, _, err = crowdgauge("check", *broker.flags(topic + "x"), "--user=user")
    assert (status, "does not exist" in err) == (2, True)


@pytest.mark.parametrize(
    "flags",
    [
        "--user=user --symbol=action --max-symbols=5 --max-groups=2 --window=1m --window=2m",
        "--symbol=action --max-groups=3 --max-symbols=8 --memory=400MiB --pattern=aaab",
    ],
)
def test_a_scrape_comes_near_the_ceiling_and_never_passes_it(crowdgauge, broker, flags):
    """With more users, symbols and groups than any cap allows."""
    topic, count, now = broker.topic(2), 12_000, time.time()
    events = (
        {
            "user": i % (7 + i % 300),
            "action": i * i % 211,
            "area": i % 7,
            "ts": now + (i - count) / 400,
        }
        for i in range(count)
    )
    broker.produce(topic, [json.dumps(event).encode() for event in events])
    words = *broker.flags(topic), "--from-beginning", "--time=ts", "--group-by=area", "--grace=1h"
    out = crowdgauge("check", *words, *flags.split())[1]
    ceiling = int(re.search(r"Series ceiling: ([\d,]+)", out)[1].replace(",", ""))
    named = int(re.search(r"(\d+) symbols by name", out)[1])
    reports_mib = int(re.search(r"up to (\d+) MiB for reports", out)[1])
    with Service("run", *words, *flags.split()) as service:
        service.after(count)
        scrape = service.get("/metrics")[1]
        families = text_string_to_metric_families(scrape)
        series = sum(len(family.samples) for family in families)
        first, *groups = (len(r["symbols"]["counts"]) for r in service.reports())
    stalls = 2  # a series for each partition, which a healthy stream does not have
    # Nor has a new one any incident, of the stream or of a hundred groups, or a usual mix.
    room = ceiling - stalls - 107 - 3 * (named + 1) * max(flags.count("--window"), 1)
    assert 0.75 * room < series <= room
    assert (first, groups[-1]) == (named + 1, named + 1)
    assert len(scrape) < reports_mib * 2**20
