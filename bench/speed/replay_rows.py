"""A week of events: replayed beside a plain `analyze`, and as a table beside pandas."""

import tempfile
import time
from pathlib import Path

import crowdgauge
import pandas as pd
from crowdgauge.simulation.crowd import ACTIONS, Crowd

from bench.speed.ratios import compare, run_whole
from tests.rig.service import COMMAND

_MONDAY, _WEEK = 1_704_067_200, 7 * 86400


def _week(count):
    made = Crowd(100_000, count / _WEEK, "zipf", 0).events(
        _MONDAY * 10**6, (_MONDAY + _WEEK) * 10**6
    )
    actions = pd.Categorical.from_codes(made.actions, ACTIONS)
    return pd.DataFrame({"time": made.times // 1000, "user": made.users, "action": actions})


def replay(rounds, count=10_000_000):
    def side(*flags):
        command = [COMMAND, "analyze", path, "--user=user", "--symbol=action", "--time=time"]
        command += "--window=1h", "--json", *flags
        return lambda: run_whole(command, lambda out: out["reports"][-1]["records"]["counted"])

    with tempfile.TemporaryDirectory() as folder:
        (week := _week(count)).to_csv(path := Path(folder, "week.csv"), index=False)
        compare(
            "--every 10m against a plain analyze", len(week), side("--every=10m"), side(), rounds
        )


def table(rounds):
    def ours(week):
        return crowdgauge.analyze(week, user="user", symbol="action")[0].activity.profile

    def theirs(week):
        week.action.value_counts()
        return week.user.value_counts().value_counts().to_dict()

    def timed(count, week):
        wall, cpu = time.perf_counter(), time.process_time()
        counts = count(week)
        return {
            "counts": counts,
            "wall": time.perf_counter() - wall,
            "cpu": time.process_time() - cpu,
        }

    ours(_week(1000))  # loads the kernels
    for week in map(_week, (10_000, 10_000_000)):
        sides = (lambda count=count, week=week: timed(count, week) for count in (ours, theirs))
        compare("crowdgauge.analyze against pandas, which only counts", len(week), *sides, rounds)
