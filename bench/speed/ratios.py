"""Runs two sides in turn, checks that they agree, and prints their ratio with its spread."""

import json
import os
import resource
import subprocess
import time
from pathlib import Path
from statistics import median


def compare(title, events, ours, theirs, rounds):
    """A side returns its "wall" and "cpu" seconds and its "counts". Gives the wall times."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    assert all(a["counts"] == b["counts"] for a, b in pairs), f"{title}: the counts differ"
    print(f"{title} ({events:,} events, same counts)")
    for unit in ("wall", "cpu"):
        ratios = [b[unit] / a[unit] for a, b in pairs]
        speeds = (events / median(pair[i][unit] for pair in pairs) for i in (0, 1))
        print(
            f"  a {unit} second: {next(speeds):>11,.0f} against {next(speeds):>11,.0f}  "
            f"{median(ratios):5.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )
    return [median(pair[i]["wall"] for pair in pairs) for i in (0, 1)]


def run_side(python, name, *jobs):
    command = [python, "-m", f"bench.speed.sides.{name}", *map(json.dumps, jobs)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    return json.loads(output.splitlines()[-1])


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
