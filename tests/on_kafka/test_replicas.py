"""Real processes in one consumer group, each compared with a count of the events produced."""

import json
import random
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import pairwise

import pytest

from tests.rig.live import counting
from tests.rig.service import Service, until
from tests.rig.web import JsonService

PARTITIONS = 4


class Group:
    def __init__(self, broker, stack, keyed, *flags):
        self._broker, self._stack, self._keyed = broker, stack, keyed
        self.topic, self._dice, self.log = broker.topic(PARTITIONS), random.Random(1), []
        self._command = [
            *("run", *broker.flags(self.topic), "--consumer-group", f"g-{self.topic}", *flags),
            *("--user=u", "--symbol=s", "--time=t", "--group-by=g", "--window=10m", "--grace=1h"),
            *("--from-beginning", "--kafka-option=session_timeout_ms=4000"),
        ]

    def start(self, count=1, *flags):
        started = [Service(*self._command, *flags, refit="200ms") for _ in range(count)]
        for service in started:
            self._stack.callback(service.kill)
        return [service.__enter__() for service in started]

    def produce(self, count, users=3000, partitions=PARTITIONS):
        """Ten events a second of old data, so that 6,000 fill the window."""
        records = []
        for i in range(len(self.log), len(self.log) + count):
            user = int(self._dice.paretovariate(0.3)) % users
            partition = user % partitions if self._keyed else self._dice.randrange(partitions)
            event = {"u": user, "s": self._dice.choice("vvsb"), "g": user % 2, "t": 1.6e9 + i / 10}
            self.log.append(event | {"partition": partition})
            records.append({"value": json.dumps(event), "partition": partition})
        self._broker.produce(self.topic, records, **{"compression.type": "lz4"})

    def truth(self):
        opens = (self.log[-1]["t"] // 10 + 1) * 10 - 600
        inside = [event for event in self.log if event["t"] >= opens]
        users, pairs = Counter(event["u"] for event in inside), Counter()
        for partition in {event["partition"] for event in self.log}:
            occluded = [e for e in self.log if e["partition"] == partition and e["s"] != "b"]
            pairs.update(a["s"] + b["s"] for a, b in pairwise(occluded) if b["t"] >= opens)
        share = (pairs["vv"] / pairs.total()) ** 0.5
        return {
            "read": len(self.log),
            "profile": {str(count): n for count, n in Counter(users.values()).items()},
            "top": [count for _, count in users.most_common(10)],
            "busiest": str(users.most_common(1)[0][0]),
            "symbols": dict(Counter(event["s"] for event in inside)),
            "s to v": pytest.approx((1 - share) / share, rel=1e-9),
            "groups": [len({e["u"] for e in inside if e["g"] == g}) for g in (0, 1)],
        }

    def agree(self, *services):
        truth = self.truth()
        for service in services:
            try:
                until(lambda service=service: served(service) == truth)
            except AssertionError:
                assert served(service) == truth, service.log


def served(service):
    reports = service.reports()
    if not reports or not reports[0]["activity"] or not reports[0]["symbols"]["counts"]:
        return None
    activity, symbols = reports[0]["activity"], reports[0]["symbols"]
    return {
        "read": reports[0]["records"]["read"],
        "profile": activity["profile"],
        "top": [user["events"] for user in activity["top"]],
        "busiest": activity["top"][0]["user"],
        "symbols": symbols["counts"],
        "s to v": symbols["msbe"]["aa"]["s"] / symbols["msbe"]["aa"]["v"],
        "groups": [report["activity"]["users_seen"] for report in reports[1:]],
    }


@pytest.fixture
def group(broker):
    with ExitStack() as stack:
        yield lambda *settings: Group(broker, stack, *settings)


def test_one_two_and_four_replicas_through_restarts_and_kills(group):
    group = group(True)
    group.produce(9000)
    services = group.start()
    group.agree(*services)
    for more, each in ((1, 2), (2, 1)):
        services += group.start(more)
        group.produce(1000)
        until(lambda each=each, all_=services: set(map(counting, all_)) == {each})
        group.agree(*services)
    services.pop().kill()
    group.produce(1000)
    group.agree(*services)
    leaving = services.pop(0)
    leaving.process.send_signal(signal.SIGTERM)
    assert leaving.process.wait(30) == 0
    services += group.start()
    group.produce(1000)
    group.agree(*services)


@pytest.mark.parametrize("keyed", [True, False])
def test_any_replica_looks_any_user_up_and_says_when_it_cannot(group, broker, keyed):
    group = group(keyed)
    group.produce(3000)
    services = group.start(2)
    until(lambda: set(map(counting, services)) == {2})
    group.agree(*services)
    counts = Counter(event["u"] for event in group.log)

    def look_up(service, user):
        reply = json.loads(service.get(f"/api/v1/users/{user}")[1])
        return reply["partial"], reply["windows"][0]

    until(lambda: not look_up(services[0], 1)[0] and not look_up(services[1], 1)[0])
    for user in (1, 2, 3, 4, 30, *list(counts)[-4:]):
        for service in services:
            partial, found = look_up(service, user)
            rank = 1 + sum(count > counts[user] for count in counts.values())
            assert (partial, found["events"], found["rank"]) == (False, counts[user], rank)
            assert sum(step["events"] for step in found["activity"]) == counts[user]
            assert found["rank_is_exact"] or not keyed
    assert services[0].get("/api/v1/users/nobody")[0] == 404
    keys = {each.key() for each in broker.committed_records(f"g-{group.topic}-summaries")}
    assert len([key for key in keys if key.startswith((b"#question", b"#reply"))]) <= 1 + PARTITIONS
    assert "skipping" not in services[0].log + services[1].log

    services[1].process.send_signal(signal.SIGSTOP)
    partial, found = look_up(services[0], "nobody")
    assert (partial, found["verdict"]) == (True, "unknown")


def test_replicas_send_one_alert_for_one_culprit(group, broker):
    group, sent = group(True), defaultdict(set)

    def take(path, _, body):
        sent[path] |= {json.dumps(alert["labels"]) for alert in json.loads(body)}
        return 200, {}

    with JsonService(take) as to:
        services = [
            group.start(1, "--heavy=500/h", f"--alertmanager={to.url}/{n}")[0] for n in "ab"
        ]
        until(lambda: set(map(counting, services)) == {2})
        event = json.dumps({"u": "k17", "s": "v", "g": 1, "t": time.time()})
        broker.produce(group.topic, [{"value": event, "partition": 1}] * 3000)
        until(lambda: sum("HeavyUser" in str(each) for each in list(sent.values())) == 2)
    (labels,) = (each for each in set.union(*sent.values()) if "HeavyUser" in each)
    assert json.loads(labels)["user"] == "k17"


def test_counters_and_windows_outlive_every_replica(group):
    group = group(True)
    group.produce(9000)
    (first,) = group.start()
    for _ in range(3):
        group.agree(first)
        group.produce(3000)
    first.kill()
    group.agree(*group.start())


def test_a_window_that_outlasts_the_topic_s_retention_survives_a_rolling_restart(
    group, broker, tmp_path
):
    group = group(True)
    group.produce(5000)
    folders = [f"--state-dir={tmp_path / name}" for name in "ab"]
    services = [group.start(1, folder)[0] for folder in folders]
    until(lambda: set(map(counting, services)) == {2})
    for i, ending in enumerate((signal.SIGTERM, signal.SIGTERM, signal.SIGKILL)):
        group.agree(*services)
        # The replica that had a partition serves it until its new owner has read it too.
        until(
            lambda: all(each.metric("source_lag_records") == [0] * PARTITIONS for each in services)
        )
        time.sleep(2)
        for partition in range(PARTITIONS) if ending == signal.SIGTERM else ():
            read = sum(event["partition"] == partition for event in group.log)
            broker.delete_records(group.topic, read, partition)
        services[i % 2].process.send_signal(ending)
        services[i % 2].process.wait(30)
        until(lambda other=services[1 - i % 2]: counting(other) == PARTITIONS)
        group.produce(700)
        services[i % 2] = group.start(1, folders[i % 2])[0]
        until(lambda: set(map(counting, services)) == {2})
    group.agree(*services)
    until(lambda: not any(report["partial"] for each in services for report in each.reports()))


def test_any_replica_fits_a_group_that_is_not_among_the_largest(group):
    group = group(True, "--max-groups=1")
    group.produce(3000)
    for service in group.start(2):
        until(lambda service=service: (served(service) or {}).get("read") == 3000)
        assert len(service.reports()) == 3
        for name, users in enumerate(group.truth()["groups"]):
            (report,) = json.loads(service.get(f"/api/v1/estimates?group={name}")[1])["reports"]
            assert report["activity"]["users_seen"] == users


def test_users_who_span_partitions_are_never_partial_or_doubled_and_a_frozen_replica_wakes(group):
    group = group(False)
    group.produce(7000)
    services, truth = group.start(2), group.truth()

    def settled():
        seen = [served(service) for service in services]
        assert all(each in (None, truth) for each in seen)
        return None not in seen and [counting(service) for service in services] == [2, 2]

    until(settled)
    frozen, other = services
    frozen.process.send_signal(signal.SIGSTOP)
    group.produce(2000)
    group.agree(other)
    frozen.process.send_signal(signal.SIGCONT)
    truth, deadline = group.truth(), time.monotonic() + 3
    while time.monotonic() < deadline:
        assert served(other) == truth
    group.produce(500)
    group.agree(frozen, other)


def test_workers_and_repartitioning(group):
    group = group(False, "--workers=2", "--repartition")
    group.produce(7000)
    (service,) = group.start()
    until(lambda: counting(service) == 2)
    group.agree(service)
    assert service.metric("window_coverage_ratio") == [1, 1, 1]
    assert service.metric("source_lag_records") == [0] * PARTITIONS


def test_repartitioning_is_exact_past_the_sample_and_through_a_kill(broker):
    topic, users, dice = broker.topic(2), Counter(), random.Random(2)
    flags = [*broker.flags(topic), "--user=u", "--from-beginning", "--repartition"]
    flags += [f"--consumer-group=g-{topic}", "--kafka-option=session_timeout_ms=4000"]

    def exact_after(count, *services):
        drawn = [dice.randrange(300_000) for _ in range(count)]
        users.update(drawn)
        records = [{"value": f'{{"u":{u}}}', "partition": i % 2} for i, u in enumerate(drawn)]
        broker.produce(topic, records, **{"compression.type": "zstd"})
        profile = {str(events): n for events, n in Counter(users.values()).items()}
        for each in services:
            until(lambda each=each: (each.after(1)["activity"] or {}).get("profile") == profile)

    with (
        Service("run", *flags, refit="500ms") as first,
        Service("run", *flags, refit="500ms") as second,
    ):
        until(lambda: [counting(first), counting(second)] == [1, 1])
        exact_after(200_000, first, second)
        exact_after(1000, first, second)
        first.kill()
        exact_after(1000, second)


@pytest.mark.parametrize("flags", [(), ("--repartition",)])
def test_partitions_that_are_added_are_shared_out_and_counted(group, broker, flags):
    """Keys then hash to other partitions, so users begin to span them."""
    group = group(True, "--kafka-option=metadata_max_age_ms=300", *flags)
    group.produce(7000)
    services = group.start(2)
    group.agree(*services)
    broker.add_partitions(group.topic, 2)
    group.produce(2000, partitions=PARTITIONS + 2)
    group.agree(*services)
    assert list(map(counting, services)) == [3, 3]


def test_a_topic_that_comes_to_match_the_pattern_is_counted(group, broker):
    group = group(True, "--topic-pattern=grown-.*", "--kafka-option=metadata_max_age_ms=300")
    group.produce(500)
    services = group.start(2)
    group.agree(*services)
    broker.create(topic := f"grown-{group.topic}", 2)
    new = [{"u": f"new{i}", "s": "v", "g": 0, "t": 1.6e9 + 49} for i in range(40)]
    broker.produce(topic, [{"value": json.dumps(e), "partition": i % 2} for i, e in enumerate(new)])
    users = len({event["u"] for event in group.log}) + 40
    until(lambda: [service.metric("users_seen")[:1] for service in services] == [[users]] * 2)
    assert sum(map(counting, services)) == PARTITIONS + 2
