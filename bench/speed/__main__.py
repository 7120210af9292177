"""Every path beside its peer, in one run. Name rows to run only those."""

import argparse
import subprocess
import sys

from bench.speed import kafka_rows
from bench.speed.file_rows import analyze, followed_log, parquet
from bench.speed.log_rows import goaccess, layouts
from bench.speed.serving_rows import memory, scrape, start_and_idle
from bench.speed.shapes import shapes


def msbe(rounds):
    subprocess.run([sys.executable, "-m", "bench.msbe_speed"], check=True)


ROWS = [analyze, parquet, followed_log, goaccess, layouts, msbe, scrape, memory, start_and_idle]
ROWS = {row.__name__: row for row in [*ROWS, shapes]}
NAMES = [*kafka_rows.ROWS, *ROWS]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(NAMES))
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--events", type=int, default=kafka_rows.EVENTS, help="in the Kafka topic")
arguments = parser.parse_args()
names = arguments.rows or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"there is no row {', '.join(sorted(unknown))}")
if on_kafka := [name for name in names if name in kafka_rows.ROWS]:
    kafka_rows.kafka(on_kafka, arguments.rounds, arguments.events)
for name in names:
    if name in ROWS:
        ROWS[name](arguments.rounds)
