"""How soon an on-call engineer is paged, and what their look-ups cost: python -m bench.on_call

The first part runs the command with default settings, and Alertmanager with the shipped config.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from crowdgauge.config.model import Serving
from crowdgauge.http.routes import answer
from crowdgauge.runtime.ingest import Ingest
from crowdgauge.runtime.monitor import Monitor
from crowdgauge.sources.followed_files import FollowedFiles

from bench.activity.table import print_table
from tests.rig.columns import stream
from tests.rig.service import Service, until
from tests.rig.stack import Stack

KEYS, APART_SECONDS, RATE = 10, 3.1, 100  # so that the keys begin all over a refit's period
USERS, GROUPS = 1_000_000, 100_000


def seconds_to_page(folder):
    """Keys begin in turn among 2,000 users, each at 100 events a second against 500 an hour."""
    path, dice, began, paged = folder / "live.jsonl", np.random.default_rng(1), {}, {}
    path.touch()
    flags = "--user=user", "--symbol=action", "--time=ts", "--heavy=500/h"
    with Stack(folder, real_waits=True) as stack:
        stack.start("alertmanager")
        to = f"--alertmanager=http://{stack.addresses['alertmanager']}"
        with (
            Service("run", "--file", path, *flags, to, refit=Serving().refit) as service,
            path.open("a") as log,
        ):
            first = None
            while len(paged) < KEYS and time.time() < (first or time.time()) + 120:
                now = time.time()
                if not first and any(r["activity"]["users_seen"] for r in service.reports()):
                    first = now
                if first and len(began) < KEYS and now > first + APART_SECONDS * len(began):
                    began[f"key-{len(began)}"] = now
                for user in [*map(str, dice.integers(2000, size=2)), *began] + [*began] * (
                    RATE // 10 - 1
                ):
                    log.write(json.dumps({"user": user, "action": "export", "ts": now}) + "\n")
                log.flush()
                paged = {a["labels"].get("user"): now for a in stack.notifications} | paged
                time.sleep(0.1)
    return [paged.get(key, np.inf) - at for key, at in began.items()]


def look_up_costs(folder):
    """Each user has two events, in a window of an hour."""
    path, now = folder / "many.csv", int(time.time())
    rows = (
        f"u{n % USERS},tenant-{n % GROUPS},{n % 977},{now - 3000 + n // 700}\n"
        for n in range(2 * USERS)
    )
    path.write_text("u,g,w,t\n" + "".join(rows))
    config = stream(file=str(path), user="u", group_by="g", weight="w", time="t", max_groups=1)
    ingest = Ingest(config, FollowedFiles(config))
    monitor = Monitor(Serving(), [ingest], ingest.task.budget)
    until(lambda: ingest.step() is not None and ingest.caught_up, 600)
    monitor.refit()
    for target in ("users/u123456", "groups", "groups?sort=change", "groups?q=T-99"):
        seconds = []
        for _ in range(11):
            before = time.thread_time()
            assert answer(f"/api/v1/{target}", monitor.now(), True).status == 200
            seconds.append(time.thread_time() - before)
        yield f"`{target}`", f"{1000 * statistics.median(seconds):.0f}"
    ingest.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        waits = seconds_to_page(Path(name))
        row = [f"{each(waits):.1f}" for each in (min, statistics.median, max)]
        print_table(
            "Seconds from a key's first event to the webhook", ["Least", "Median", "Most"], [row]
        )
        title = f"{USERS:,} users in {GROUPS:,} groups"
        print_table(title, ["Request", "CPU ms"], look_up_costs(Path(name)))
