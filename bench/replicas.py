"""What scaling out costs: CPU for two replicas against one, and snapshots for 1,000 partitions."""

import json
import time
from contextlib import ExitStack
from statistics import median

import numpy as np
from crowdgauge.replicas.exchange import sample_size
from crowdgauge.replicas.messages import Assembler, messages_of
from crowdgauge.replicas.shards import Inbox

from bench.speed.events import FIELDS, events, json_line
from bench.speed.ratios import cpu_of
from bench.speed.topics import running_broker
from tests.rig.columns import chunk_of, stream
from tests.rig.partitions import NOW, merged_partitions, pieces_of, snapshots_of, span_of, tasks_of
from tests.rig.service import Service, until


def cpu_for(broker, replicas, records, partitions, seconds):
    """All replicas' CPU seconds, once the group has settled, for the records at a steady rate."""
    topic = broker.topic(partitions)
    flags = [*broker.flags(topic), *FIELDS]
    flags += [f"--consumer-group=g-{topic}"] if replicas else []
    broker.produce(topic, records[:10_000])
    with ExitStack() as stack:
        services = [
            stack.enter_context(Service("run", *flags, refit="5s")) for _ in range(replicas or 1)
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


def cpu(partitions=16, rate=200_000, seconds=20, rounds=3):
    records = [
        {"value": json_line(*e), "partition": e[1] % partitions} for e in events(rate * seconds)
    ]
    with running_broker() as broker:
        used = [
            [cpu_for(broker, n, records, partitions, seconds) for n in (0, 1, 2)]
            for _ in range(rounds)
        ]
    (alone, one, two), ratios = np.median(used, axis=0), [two / one for _, one, two in used]
    print(
        f"{len(records):,} events in {seconds} s on {partitions} keyed partitions, CPU seconds: "
        f"no group {alone:.2f}, one replica {one:.2f}, two {two:.2f}; "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def snapshots(keyed, partitions=1000, each=5000):
    config, random = stream(user="u", symbol="s", time="t"), np.random.default_rng(0)

    def records(partition):
        users = random.zipf(1.1, each) % 10**6
        users = users * partitions + partition if keyed else users
        for i, user in enumerate(users.tolist()):
            yield json.dumps({"u": user, "s": i * i % 11, "t": NOW - 3500 + 3500 * i // each})

    tasks = tasks_of(config, (list(records(p)) for p in range(partitions)), partitions)
    began = time.process_time()
    shares = snapshots_of(tasks, sample_size(partitions), among=partitions)
    making = (time.process_time() - began) / partitions
    values, times = [value for share in shares for _, value in messages_of(share, 900_000)], []
    for _ in range(3):
        began, assembler = time.process_time(), Assembler(0, config, 10)
        merged_partitions(list(map(assembler.add, values)), config)
        times.append(time.process_time() - began)
    print(
        f"{partitions:,} {'keyed' if keyed else 'unkeyed'} partitions: a snapshot is "
        f"{median(map(len, values)) / 1000:.1f} kB (at most {max(map(len, values)) / 1000:.1f}), "
        f"made in {making * 1000:.1f} ms; all are read and merged in {median(times):.2f} s"
    )


def repartitioning(users=1_000_000, shards=16):
    """One partition's window of an hour, and then the next ten seconds of it."""
    config, random = stream(user="u", time="t"), np.random.default_rng(0)
    times = NOW - 3610 + np.linspace(0, 3610, 3 * users)
    drawn = zip(random.integers(users, size=len(times)).tolist(), times.tolist(), strict=True)
    records = [f'{{"u":{user},"t":{time:.3f}}}' for user, time in drawn]
    cut = int(np.searchsorted(times, NOW - 10))
    (held,) = tasks_of(config, [records[:cut]])
    inboxes = [Inbox(index, 10) for index in range(shards)]
    for step, name in enumerate(("in full", "as changes")):
        began, pieces = time.process_time(), pieces_of(held, shards, NOW + step)
        for inbox, piece in zip(inboxes, pieces, strict=True):
            inbox.put(piece)
        gathered = [inbox.gather([held.tp], shards, 10, 1000) for inbox in inboxes]
        seen = sum(shard.windows[0].profile.users.sum() for shard in gathered)
        print(
            f"Repartitioning {seen:,} users {name}: "
            f"{sum(len(piece.packed) for piece in pieces) / 1e6:.2f} MB, "
            f"{time.process_time() - began:.2f} s to send and gather"
        )
        held.feed(chunk_of(records[cut:]), span_of(cut, len(records)), NOW * 10**6)


if __name__ == "__main__":
    cpu()
    snapshots(keyed=True)
    snapshots(keyed=False)
    repartitioning()
