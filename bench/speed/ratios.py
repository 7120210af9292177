"""Runs two sides in turn, checks that they agree, and prints their ratio with its spread."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median


def compare(title, events, ours, theirs, rounds):
    """A side returns its "wall" and "cpu" seconds and its "counts". Gives the wall times."""
    timed = {"events": events}
    pairs = [(ours() | timed, theirs() | timed) for _ in range(rounds)]
    assert all(a["counts"] == b["counts"] for a, b in pairs), f"{title}: the counts differ"
    print(f"{title} ({events:,} events, same counts)")
    print_ratios(*zip(*pairs, strict=True), "  ")
    return [median(pair[i]["wall"] for pair in pairs) for i in (0, 1)]


def print_ratios(ours, theirs, indent):
    """Print both sides' median speeds, and the median and range of their ratio in each round."""
    for unit in ("wall", "cpu"):
        own, other = ([run["events"] / run[unit] for run in runs] for runs in (ours, theirs))
        ratios = [a / b for a, b in zip(own, other, strict=True)]
        print(
            f"{indent}a {unit:>4} second: {median(own):>11,.0f} against {median(other):>11,.0f}  "
            f"{median(ratios):5.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def run_side(name, *jobs):
    return answer_of([sys.executable, "-m", f"bench.speed.sides.{name}", *map(json.dumps, jobs)])


def answer_of(command):
    # Our command sets this before numpy is loaded, which a side that imports it first cannot do.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600, env=env)
    return json.loads(done.stdout.splitlines()[-1])


def run_whole(command, counts_in):
    """A whole process, start-up included."""

    def cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, used = time.perf_counter(), cpu()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    wall, used = time.perf_counter() - wall, cpu() - used
    return {"wall": wall, "cpu": used, "counts": counts_in(json.loads(output))}


def cpu_of(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
