"""Every path beside its peer, in one run. Name rows to run only those."""

import argparse
import subprocess
import sys

from bench.speed import kafka_rows
from bench.speed.api_row import api
from bench.speed.file_rows import analyze, followed_log, parquet
from bench.speed.log_rows import goaccess, layouts
from bench.speed.replay_rows import replay, table
from bench.speed.serving_rows import memory, scrape, start_and_idle
from bench.speed.shapes import shapes
from bench.speed.start_rows import first_start, restart


def msbe(rounds):
    subprocess.run([sys.executable, "-m", "bench.msbe_speed"], check=True)


ROWS = [analyze, parquet, followed_log, goaccess, layouts, msbe, scrape, memory, start_and_idle]
ROWS = {row.__name__: row for row in [*ROWS, replay, table, first_start, shapes]}
SCALED = {row.__name__: row for row in [api, restart]}
NAMES = [*kafka_rows.ROWS, *ROWS, *SCALED]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(NAMES))
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--events", type=int, default=kafka_rows.EVENTS, help="in the Kafka topic")
parser.add_argument(
    "--scale", type=float, default=1, help=f"of the users in {' and '.join(SCALED)}"
)
arguments = parser.parse_args()
names = arguments.rows or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"there is no row {', '.join(sorted(unknown))}")
if on_kafka := [name for name in names if name in kafka_rows.ROWS]:
    kafka_rows.kafka(on_kafka, arguments.rounds, arguments.events)
for name in names:
    if name in ROWS:
        ROWS[name](arguments.rounds)
    elif name in SCALED:
        SCALED[name](arguments.rounds, arguments.scale)
