"""Every path beside its peer, in one run. Name rows to run only those."""

import argparse
import subprocess
import sys

from bench.speed.file_rows import analyze, followed_log, parquet
from bench.speed.kafka_rows import detection, frameworks, kafka, small_batches
from bench.speed.log_rows import goaccess, layouts
from bench.speed.serving_rows import memory, scrape, start_and_idle
from bench.speed.shapes import shapes


def msbe(rounds):
    subprocess.run([sys.executable, "-m", "bench.msbe_speed"], check=True)


ROWS = [kafka, detection, frameworks, small_batches, analyze, parquet, followed_log, goaccess]
ROWS = {row.__name__: row for row in [*ROWS, layouts, msbe, scrape, memory, start_and_idle, shapes]}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()
for name in arguments.rows or ROWS:
    ROWS[name](arguments.rounds)
