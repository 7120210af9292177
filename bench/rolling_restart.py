"""Sends each real log through three brokers to two replicas, while all five are restarted in turn.

Both replicas must end with the records, profile and symbol counts that `analyze` gives.
"""

import argparse
import gzip
import json
import math
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.rig.kafka import Kafka
from tests.rig.live import ready, whole
from tests.rig.service import COMMAND, Service, until

PARTITIONS = 6
CSV = "--user=user", "--time=time"
# By a file's ending: its fields, what Kafka's records need besides, and a line's key.
LAYOUTS = {
    ".csv.gz": (
        CSV,
        ("--format=csv", "--columns=time,user,action,weight"),
        lambda line: line.split(b",")[1],
    ),
    ".jsonl.gz": (
        ("--user=user", "--symbol=channel", "--time=time"),
        (),
        lambda line: json.loads(line)["user"],
    ),
    ".log.gz": (("--symbol=status",), ("--format=combined",), lambda line: line.split()[0]),
}


def counts_of(report):
    if report["activity"]:
        return (
            report["records"],
            report["activity"]["profile"],
            report["symbols"] and report["symbols"]["counts"],
        )
    return None


def write(kafka, topic, records, restarted):
    """Trickle the records while the restarts last, and then send the rest."""
    step, sent = len(records) // 200, 0
    while not restarted.wait(0.3) and sent + step < len(records):
        kafka.produce(topic, records[sent : sent + step])
        sent += step
    kafka.produce(topic, records[sent:])
    return sent


def replay(kafka, path):
    fields, on_kafka, key_of = next(v for end, v in LAYOUTS.items() if path.name.endswith(end))
    lines = gzip.decompress(path.read_bytes()).splitlines()
    if path.name.endswith(".csv.gz"):
        del lines[0]
        fields += ("--symbol=action",) * bool(lines[0].split(b",")[2])  # one log has no actions
    fields += ("--max-symbols=500",)
    analysis = subprocess.check_output([COMMAND, "analyze", path, "--json", *fields])
    (expected,) = json.loads(analysis)["reports"]
    records = [{"value": line, "key": key_of(line)} for line in lines]
    topic = kafka.topic(PARTITIONS, config={"min.insync.replicas": 2})
    days = math.ceil((expected["end"] - expected["start"]) / 86400 * 1.1)
    # The window holds the whole log, and the grace keeps it from moving on to today.
    flags = *kafka.flags(topic), *fields, *on_kafka, f"--window={days}d", "--grace=1d"
    flags += "--from-beginning", f"--consumer-group=g-{topic}"
    with ExitStack() as stack, ThreadPoolExecutor(1) as threads:

        def start():
            replica = stack.enter_context(Service("run", *flags, refit="1s"))
            until(lambda: ready(replica))
            return replica

        replicas, restarted = [start(), start()], threading.Event()
        writing = threads.submit(write, kafka, topic, records, restarted)
        try:
            for node in kafka.nodes:
                kafka.stop(node)
                if node <= len(replicas):
                    replicas[node - 1].process.terminate()
                    assert replicas[node - 1].process.wait(30) == 0
                    replicas[node - 1] = start()
                kafka.start(node)
                kafka.in_sync(topic)
        finally:
            restarted.set()
        during = writing.result()
        for replica in replicas:
            replica.after(len(records))
        time.sleep(3)  # for any record that would be counted twice
        served = [counts_of(whole(replica)) for replica in replicas]
    same = served == [counts_of(expected)] * 2
    verdict = "equal" if same else f"DIFFER ({served[0][0]}, not {expected['records']}) from"
    print(
        f"{path.name}: {len(records):,} records, {during:,} of them during the restarts; "
        f"both replicas' counts {verdict} analyze's",
        flush=True,
    )
    return same


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="by default, all in ../shared/data")
    paths = parser.parse_args().logs or sorted(Path("../shared/data").glob("*.gz"))
    if not paths:
        print("skipped: the real logs are not in ../shared/data")
        return
    with Kafka(3) as kafka:
        results = [replay(kafka, path) for path in paths]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
