"""The whole job on a topic, beside consumers and frameworks that only count."""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.speed.events import Backlog
from bench.speed.ratios import answer_of, print_ratios, run_side
from bench.speed.topics import keyed_by_user, running_broker

EVENTS = 20_000_000
SMALL_BATCHES_SHARE = 0.15  # of the events, since a producer takes long over so many batches
_WARM_UP_EVENTS = 20_000
_JVM = Path(sys.prefix, "jvm-sides")


def everything_on(job):
    """Add every setting that is off by default. History and the detectors are always on."""
    settings = {"group_by": "tenant", "max_groups": Backlog.TENANTS, "weight": "cost"}
    return job | {"settings": settings | {"heavy": job["limit"]}}


def _ours_with_everything(*jobs):
    result = run_side("ours", *map(everything_on, jobs))
    found = result["found"]
    assert found["transitions"], "no transitions were counted"
    assert found["flagged"], "no user passed the limit"
    assert found["groups"] == Backlog.TENANTS, f"only {found['groups']} groups have a report"
    return result


def run_on_jvm(main, *jobs):
    """Run a class of sides/jvm on the last job. It warms up on that job's first quarter."""
    assert _JVM.is_dir(), f"the sides on the JVM are not built; run `make .venv/{_JVM.name}`"
    with tempfile.TemporaryDirectory() as folder:
        options = "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", f"-Djava.io.tmpdir={folder}"
        return answer_of(["java", *options, "-cp", f"{_JVM}/*:{_JVM}", main, json.dumps(jobs[-1])])


class Side(NamedTuple):
    name: str
    run: Callable


class Row(NamedTuple):
    title: str
    ours: Side
    peers: list[Side]
    small_batches: bool = False


_PLAIN = Side("ours", partial(run_side, "ours"))
_EVERYTHING = Side("ours", _ours_with_everything)
_FLOOR = Side("our source, which only fetches and decompresses", partial(run_side, "floor"))
_LOOP = Side("a confluent-kafka and msgspec loop", partial(run_side, "loop"))
_BARE = Side("a bare Java consumer on each core", partial(run_on_jvm, "BareConsumer"))
_FLINK = Side("Flink", partial(run_on_jvm, "WithFlink"))
_STREAMS = Side("Kafka Streams", partial(run_on_jvm, "WithKafkaStreams"))
ROWS = {
    "everything": Row("Everything on", _EVERYTHING, [_FLINK, _STREAMS]),
    "plain": Row("The plain job", _PLAIN, [_BARE, _FLINK, _LOOP]),
    "small_batches": Row("Batches of 1 to 10 records", _PLAIN, [_BARE], small_batches=True),
    "floor": Row("The plain job as a share of the floor", _PLAIN, [_FLOOR]),
}


def kafka(names, rounds, events=EVENTS):
    """Run these rows on one broker. In each round, every side reads each of its topics once."""
    rows = [ROWS[name] for name in names]
    runs = {(side, row.small_batches): [] for row in rows for side in (row.ours, *row.peers)}
    with running_broker() as broker:
        warm_up = keyed_by_user(broker, _WARM_UP_EVENTS)
        jobs = {small: _topic(broker, events, small) for small in {small for _, small in runs}}
        for _ in range(rounds):
            for (side, small), results in runs.items():
                results.append(side.run(warm_up, jobs[small]))
    for row in rows:
        small = row.small_batches
        peers = {side.name: runs[side, small] for side in row.peers}
        _print_row(row.title, jobs[small]["total"], runs[row.ours, small], peers)


def _topic(broker, events, small_batches):
    if small_batches:
        return keyed_by_user(broker, round(events * SMALL_BATCHES_SHARE), range(1, 11))
    return keyed_by_user(broker, events)


def _print_row(title, total, ours, peers):
    cores = median(run["cpu"] / run["wall"] for run in ours)
    print(f"{title} ({total:,} events, same counts); ours keeps {cores:.2f} cores busy")
    for name, theirs in peers.items():
        for own, other in zip(ours, theirs, strict=True):
            assert other["counts"].items() <= own["counts"].items(), f"{name}: the counts differ"
        print(f"  against {name}")
        print_ratios(ours, theirs, "    ")
        if ours[0]["found"]["groups"]:
            print("    and only up to the whole stream's figures")
            print_ratios([run["until_whole"] for run in ours], theirs, "      ")
