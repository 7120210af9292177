"""Lays attacks over real and simulated logs, and scores the product against three rivals.

The rules are in `protocol.py`. Without the real logs, only the simulated ones are run.
"""

import argparse
import secrets
import sys
import time
import zlib
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from bench.activity.logs import FOLDER
from bench.attacks import protocol, tables, trials
from bench.attacks.crowds import CROWDS, simulated_log
from bench.attacks.logs import real_log
from bench.attacks.product import replayed
from bench.attacks.protocol import DAY, FRESH_SEEDS, HELD_OUT, REAL

PARTS = ("attacks", "limit", "clean")


def arguments():
    parser = argparse.ArgumentParser(prog="python -m bench.attacks", description=__doc__)
    fresh = [FRESH_SEEDS + secrets.randbelow(10**6)]
    seeds = f"by default a fresh one; those under {FRESH_SEEDS} leave out the held-out logs"
    parser.add_argument("--seeds", nargs="+", type=int, default=fresh, help=seeds)
    parser.add_argument("--logs", nargs="+", choices=[*REAL, *CROWDS])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--details", action="store_true", help="list every attack and false alarm")
    given = parser.parse_args()
    tuning = min(given.seeds) < FRESH_SEEDS
    real = [name for name in REAL if FOLDER.exists() and not (tuning and name in HELD_OUT)]
    given.logs = given.logs or [*real, *CROWDS]
    return given


class Results:
    def __init__(self):
        self.attacks, self.limited = pd.DataFrame(), pd.DataFrame()
        self.false, self.clean = defaultdict(list), defaultdict(list)
        self.bystanders, self.days = Counter(), Counter()

    def add(self, name, seed, parts):
        """Each part of each log has its own random numbers, so it can be run again alone."""
        crowd, attacks, limit = np.random.default_rng([seed, zlib.crc32(name.encode())]).spawn(3)
        log = real_log(name) if name in REAL else simulated_log(name, crowd)
        if "clean" in parts and not (name in REAL and name in self.clean):
            self.clean[name] += replayed(log, protocol.STEPS)
            self.days[name] += log.days
        if name in CROWDS:
            log = log.between(log.start, log.start + protocol.ATTACKED_DAYS * DAY)
        if "attacks" in parts:
            table, false, bystanders = trials.with_defaults(log, attacks)
            self.attacks = pd.concat([self.attacks, table.assign(seed=seed)], ignore_index=True)
            self.false[name] += false
            self.bystanders[name] += bystanders
        if "limit" in parts:
            table = trials.with_set_limit(log, limit).assign(seed=seed)
            self.limited = pd.concat([self.limited, table], ignore_index=True)

    def print(self, details):
        for title, held_out in (("Logs open to tuning", False), ("Held-out logs", True)):
            attacks, limited = (
                each[each.log.isin(HELD_OUT) == held_out] if len(each) else each
                for each in (self.attacks, self.limited)
            )
            if len(attacks):
                tables.print_caught(title, attacks)
            if len(attacks) or len(limited):
                tables.print_lateness(title, attacks, limited)
        if len(self.attacks):
            tables.print_logs(self.attacks, self.false, self.bystanders)
        if self.clean:
            tables.print_clean(self.days, self.clean)
        for name, raised in self.clean.items():
            if details or name in REAL:
                tables.print_incidents(f"Raised on the untouched {name}", raised)
        if details:
            for name, raised in self.false.items():
                tables.print_incidents(f"False alarms in the attacked {name}", raised)
            for table in filter(len, (self.attacks, self.limited)):
                print(f"\n{table.to_string(index=False, float_format='{:.3f}'.format)}")


def main():
    given, results = arguments(), Results()
    print("Seeds:", *given.seeds)
    for seed in given.seeds:
        for name in given.logs:
            results.add(name, seed, given.parts)
            print(f"{name} done, after {time.process_time():.0f} s of CPU", file=sys.stderr)
    results.print(given.details)


if __name__ == "__main__":
    main()
