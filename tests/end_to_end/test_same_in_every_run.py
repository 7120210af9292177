"""Each process spreads its hash tables differently, and no answer may show it."""

import subprocess

import numpy as np

from tests.rig.crowds import acting, crowd, log_of
from tests.rig.service import COMMAND


def test_a_replay_with_many_ties_prints_the_same_twice(tmp_path):
    usual = crowd(4, 60)
    usual["action"] = np.random.default_rng(0).integers(30, size=len(usual)).astype(str)
    scrapers = acting([f"bot{i}" for i in range(8)], 900, 3, 3.5, ["export", "view"])
    log_of(usual, scrapers).to_csv(path := tmp_path / "events.csv", index=False)
    fields = "--user=user", "--symbol=action", "--time=time"
    command = [COMMAND, "analyze", path, *fields, "--every=30m", "--heavy=100/h", "--json"]
    first, second = (subprocess.check_output(command).splitlines() for _ in range(2))
    assert sum(line.count(b'"heavy_user"') for line in first) >= 8
    assert first == second
