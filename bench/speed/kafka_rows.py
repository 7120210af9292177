"""The whole job on a topic, beside consumers that only count."""

import sys
from functools import partial
from pathlib import Path

from bench.speed.events import json_lines, user_of
from bench.speed.ratios import compare, run_side
from bench.speed.topics import produced, running_broker

PEERS = Path(".venv/peers/bin/python")
DETECTION = {"weight": "latency_ms", "heavy": "100000/h"}


def _beside(title, peer, jobs, rounds, python=sys.executable):
    ours = partial(run_side, sys.executable, "ours", *jobs)
    compare(title, jobs[-1]["total"], ours, partial(run_side, python, peer, *jobs), rounds)


def _plain_jobs(broker):
    return produced(broker, json_lines(20_000), 2), produced(broker, json_lines(3_000_000))


def kafka(rounds):
    with running_broker() as broker:
        _beside("Kafka JSON against confluent-kafka + msgspec", "loop", _plain_jobs(broker), rounds)


def detection(rounds):
    """With a weight and a limit, on a topic that is keyed by user, so that it has transitions."""
    with running_broker() as broker:
        jobs = [produced(broker, json_lines(n), key=user_of) for n in (20_000, 3_000_000)]
        jobs = [job | {"settings": DETECTION} for job in jobs]
        _beside("With a weight, a limit and transitions, against the loop", "loop", jobs, rounds)


def frameworks(rounds):
    if not PEERS.exists():
        print("Pathway and Bytewax: skipped; `make bench` installs them")
        return
    with running_broker() as broker:
        jobs, rounds = _plain_jobs(broker), min(rounds, 3)
        for name in ("Pathway", "Bytewax"):
            _beside(f"Kafka JSON against {name}", f"with_{name.lower()}", jobs, rounds, PEERS)


def small_batches(rounds):
    with running_broker() as broker:
        for codec in ("lz4", "none"):
            fill = partial(produced, broker, codec=codec, batch_sizes=range(1, 11))
            jobs = fill(json_lines(20_000)), fill(json_lines(1_000_000))
            _beside(f"Batches of 1 to 10 records ({codec}) against the loop", "loop", jobs, rounds)
