"""What scaling out costs: CPU for two replicas against one, and Summaries for 1,000 partitions."""

import json
import time
from contextlib import ExitStack
from statistics import median

import numpy as np

from bench.speed.events import events, json_line
from bench.speed.ratios import cpu_of
from stream.replicas.exchange import sample_size
from stream.replicas.messages import Assembler, messages_of
from stream.replicas.whole import Whole
from tests.rig.broker import start_broker
from tests.rig.columns import stream
from tests.rig.service import Service, until
from tests.rig.shares import NOW, holdings_of, shares_of

FIELDS = "--user=user", "--symbol=action", "--time=ts", "--from-beginning"


def cpu_for(broker, replicas, records, partitions, seconds):
    """All replicas' CPU seconds, once the group has settled, for the records at a steady rate."""
    topic = broker.topic(partitions)
    flags = [*broker.flags(topic), *FIELDS]
    flags += [f"--consumer-group=g-{topic}"] if replicas else []
    broker.produce(topic, records[:10_000])
    with ExitStack() as stack:
        services = [
            stack.enter_context(Service("run", *flags, refit="10s")) for _ in range(replicas or 1)
        ]
        share = f"now counting {partitions // (replicas or 1)} partitions" if replicas else ""
        until(
            lambda: all(share in each.log and each.get("/-/ready")[0] == 200 for each in services)
        )
        time.sleep(2)
        before, began = sum(cpu_of(each.process) for each in services), time.monotonic()
        for second, part in enumerate(np.array_split(np.arange(10_000, len(records)), seconds)):
            time.sleep(max(0, began + second - time.monotonic()))
            broker.produce(
                topic,
                records[part[0] : part[-1] + 1],
                **{"compression.type": "lz4", "linger.ms": 500},
            )
        time.sleep(2)
        used = sum(cpu_of(each.process) for each in services) - before
        for partition in map(str, range(partitions)):  # its owner's figure is the current one
            assert [0] in [
                each.metric("source_lag_records", partition=partition) for each in services
            ]
        for each in services:
            until(
                lambda each=each: (
                    time.sleep(0.5) or each.reports()[0]["records"]["counted"] == len(records)
                )
            )
    return used


def cpu(partitions=16, rate=200_000, seconds=20):
    broker = start_broker()
    records = [
        {"value": json_line(*e), "partition": e[1] % partitions} for e in events(rate * seconds)
    ]
    alone, one, two = (cpu_for(broker, n, records, partitions, seconds) for n in (0, 1, 2))
    print(
        f"{len(records):,} events in {seconds} s on {partitions} keyed partitions, CPU seconds: "
        f"no group {alone:.2f}, one replica {one:.2f}, two {two:.2f}; {two / one:.2f}x"
    )
    broker.stop()


def summaries(keyed, partitions=1000, each=5000):
    config, random = stream(user="u", symbol="s", time="t"), np.random.default_rng(0)

    def records(partition):
        users = random.zipf(1.1, each) % 10**6
        users = users * partitions + partition if keyed else users
        for i, user in enumerate(users.tolist()):
            yield json.dumps({"u": user, "s": i * i % 11, "t": NOW - 3500 + 3500 * i // each})

    holdings = holdings_of(config, (list(records(p)) for p in range(partitions)))
    began = time.process_time()
    shares = shares_of(holdings, sample_size(partitions))
    making = (time.process_time() - began) / partitions
    values, times = [value for share in shares for _, value in messages_of(share)], []
    for _ in range(3):
        began, assembler = time.process_time(), Assembler(0, 10)
        Whole(config, 10).snapshot(list(map(assembler.add, values)), partitions, NOW)
        times.append(time.process_time() - began)
    print(
        f"{partitions:,} {'keyed' if keyed else 'unkeyed'} partitions: a Summary is "
        f"{median(map(len, values)) / 1000:.1f} kB (at most {max(map(len, values)) / 1000:.1f}), "
        f"made in {making * 1000:.1f} ms; all are read and merged in {median(times):.2f} s"
    )


if __name__ == "__main__":
    cpu()
    summaries(keyed=True)
    summaries(keyed=False)
