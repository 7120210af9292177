"""Hundreds of seeded faults, on three Kafka brokers and on a rotating file."""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

from tests.rig.chaos import Chaos
from tests.rig.faults import fault_run
from tests.rig.kafka import Kafka


def kafka(folder, faults, seed):
    with Kafka(3) as cluster:
        outcome = Chaos(cluster, folder, seed, window=60).run(faults)
    differing = ", ".join(outcome.differing)
    print(f"kafka: {outcome.faults.total()} faults: {dict(sorted(outcome.faults.items()))}")
    print(f"  final counts of {outcome.records:,} records: ", end="")
    print(f"DIFFER from the log's on {differing}" if differing else "equal the log's on all three")
    print(f"  {outcome.whole:,} reports served as whole; {len(outcome.wrongly_whole)} were not")
    print(f"  {outcome.rightly_partial:,} reports lacked a partition's records, and said so")
    for report in outcome.wrongly_whole[:10]:
        print(f"  {report}")
    return not (differing or outcome.wrongly_whole)


def file(folder, faults, seed):
    broken, unbroken, done = fault_run(folder, faults, seed)
    verdict = "equal" if broken == unbroken else "DIFFER from"
    print(f"file: final counts {verdict} an unbroken run's, after {dict(done)}")
    return broken == unbroken


def main():
    sources = {each.__name__: each for each in (kafka, file)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="for each source")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=sources)
    parser.add_argument("--verbose", action="store_true", help="say when each fault happens")
    arguments, right = parser.parse_args(), True
    logging.basicConfig(level=logging.INFO if arguments.verbose else logging.WARNING)
    for name in [arguments.only] if arguments.only else sources:
        with tempfile.TemporaryDirectory() as path:
            right &= sources[name](Path(path), arguments.faults, arguments.seed)
    sys.exit(not right)


if __name__ == "__main__":
    main()
