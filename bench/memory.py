"""Peak memory under a flood of distinct ids and with many groups, and memory over a long soak."""

import argparse
import json
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.speed.topics import running_broker
from tests.rig.service import COMMAND, Service, until

START, STEP = 1_600_000_000, 500_000
HEAVY = {1: 200, 2: 20, 3: 2}  # user: events in each step


class Grouped(NamedTuple):
    """Events that are spread evenly over the groups, users, symbols and the last 50 minutes."""

    groups: int
    events: int  # in each stream
    settings: Mapping = {}
    memory: str = "2GiB"
    symbols: int = 5
    users: int = 50_000
    streams: int = 1
    partitions: int = 0  # of a topic that a replica reads, in place of a file

    @property
    def reports(self):
        groups = min(self.groups, self.settings.get("max_groups", 100))
        return self.streams * len(self.settings.get("window", ["1h"])) * (1 + groups)


GROUPED = {
    "8-streams": Grouped(100, 60_000, {"window": ["1h", "6h", "1d"]}, streams=8),
    "8-streams-small": Grouped(100, 60_000, {"window": ["1h", "6h", "1d"]}, "512MiB", streams=8),
    "48-partitions": Grouped(100, 60_000, partitions=48),
    "100-of-5000": Grouped(100, 60_000, {"max_groups": 5000}),
    "5000": Grouped(5000, 500_000, {"max_groups": 5000}),
    "5000-small": Grouped(5000, 500_000, {"max_groups": 5000}, "512MiB"),
    "1000": Grouped(1000, 500_000, {"max_groups": 1000}),
    "1000-small": Grouped(1000, 500_000, {"max_groups": 1000}, "512MiB"),
    "1000-weighted": Grouped(1000, 500_000, {"max_groups": 1000, "weight": "s", "heavy": "30/h"}),
    "100-weighted-small": Grouped(100, 2_000_000, {"weight": "s", "heavy": "100/h"}, "512MiB"),
    "top-1000-small": Grouped(100, 500_000, {"top": 1000}, "512MiB"),
    "100000": Grouped(100_000, 2_000_000),
    "100000-small": Grouped(100_000, 2_000_000, memory="512MiB"),
    "100000-replica": Grouped(100_000, 500_000, memory="512MiB", partitions=4),
    "100-symbols": Grouped(1000, 2_000_000, {"max_groups": 1000}, symbols=100, users=100),
    "100-symbols-1GiB": Grouped(1000, 2_000_000, {"max_groups": 1000}, "1GiB", 100, 100),
    "100-symbols-small": Grouped(
        1000, 2_000_000, {"max_groups": 1000}, "512MiB", symbols=100, users=100
    ),
}


def rows(*columns):
    """CSV of ten-digit numbers, made without a loop over rows."""
    text = np.full((len(columns[0]), len(columns), 11), ord(","), np.uint8)
    for i, column in enumerate(columns):
        left = np.asarray(column, np.uint32)
        for place in range(9, -1, -1):
            left, text[:, i, place] = np.divmod(left, 10)
    text[:, :, :10] += ord("0")
    text[:, -1, 10] = ord("\n")
    return text.tobytes()


def mebibytes(service, field):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) // 1024


def serving(*flags, columns="u,t"):
    fields = "--format=csv", f"--columns={columns}", "--user=u", "--time=t", "--grace=1h"
    return Service("run", "--file=-", *fields, *flags, refit="1s", stdin=subprocess.PIPE)


def flood(ids, memory, flags):
    steps, random = ids // STEP, np.random.default_rng(0)
    heavy = np.repeat(list(HEAVY), list(HEAVY.values()))
    with serving("--memory", memory, *flags) as service:
        for step in range(steps):
            users = random.permutation(np.r_[10 + step * STEP + np.arange(STEP), heavy])
            service.process.stdin.write(
                rows(users, np.full(len(users), START + step * 3000 // steps))
            )
        service.process.stdin.flush()
        activity = service.after(steps * (STEP + len(heavy)))["activity"]
        peak = mebibytes(service, "VmHWM")
    error = activity["users_seen"] / (steps * STEP + len(HEAVY)) - 1
    print(f"{steps * STEP:,} distinct ids under {memory}: peak {peak} MiB, users seen {error:+.2%}")
    print(f"  one user in {1 / activity['sampling_rate']:.0f} kept; events {activity['events']:,}")
    found = {int(user["user"]): user["events"] for user in activity["top"][:3]}
    for user, events in HEAVY.items():
        print(f"  a user with {events * steps:,} events: counted {found.get(user, 0):,}")
    print(f"  stated bound on the shortfall: {activity['top_undercount']}")


def soak(windows):
    random, sizes = np.random.default_rng(0), []
    with serving("--window=1m") as service:
        for window in range(windows):
            users = random.zipf(1.1, 100_000) % 10**6 + window * 10**5
            times = START + 60 * window + np.arange(100_000) * 60 // 100_000
            service.process.stdin.write(rows(users, times))
            if (window + 1) % (windows // 5) == 0:
                service.process.stdin.flush()
                service.after((window + 1) * 100_000)
                sizes.append(mebibytes(service, "VmRSS"))
    print(f"{windows} windows of changing users: {sizes} MiB after each fifth")


def lines_of(case):
    """The columns u, t, g and s."""
    random, size = np.random.default_rng(0), case.events
    times = int(time.time()) - 3000 + np.arange(size) * 3000 // size
    users, groups, symbols = (
        random.integers(each, size=size) for each in (case.users, case.groups, case.symbols)
    )
    return rows(users, times, groups, symbols)


def patiently(service, path, headers=None):
    request = urllib.request.Request(service.url + path, headers=headers or {})
    with urllib.request.urlopen(request, timeout=120) as reply:
        return reply.read()


def ask_for_everything(service):
    """Make each large request, with and without ids and gzip. Return the size of a scrape."""
    sizes = {}
    for path in ("/metrics", "/api/v1/estimates", "/page.json", f"/page.json?group={7:010}"):
        for token in ({"Authorization": f"Bearer {service.token}"}, {}):
            for encoding in ("gzip", "identity"):
                sizes[path] = len(patiently(service, path, token | {"Accept-Encoding": encoding}))
    return sizes["/metrics"]


def outcome(reports):
    sampled = sum(report["activity"]["sampling_rate"] < 1 for report in reports)
    return f"{len(reports):,} reports, {sampled:,} sampled"


def served(case, config):
    """Serve until no more groups get a report, and then make all requests during three refits."""
    with Service("run", "-c", config, refit="3s") as service:

        def status():
            time.sleep(0.3)
            return json.loads(patiently(service, "/api/v1/status"))

        def all_read():
            return all((s["records"] or {}).get("read") == case.events for s in status()["streams"])

        def all_fitted():
            time.sleep(2)
            notices = [each["kind"] for stream in status()["streams"] for each in stream["notices"]]
            series = patiently(service, "/metrics").count(b"\ncrowdgauge_window_events{")
            return series >= case.reports or "few_groups" in notices

        until(all_read, 600)
        until(all_fitted, 600)
        for _ in range(3):
            last, scrape = status()["refit_at"], ask_for_everything(service)
            until(lambda last=last: status()["refit_at"] != last)
        reports = json.loads(patiently(service, "/api/v1/estimates"))["reports"]
        peak = mebibytes(service, "VmHWM")
    return f"peak {peak:,} MiB, {outcome(reports)}, scrape {scrape / 2**20:.1f} MiB"


def analyzed(config, log):
    command = [COMMAND, "analyze", log, "-c", config, "--stream=s0", "--json"]
    with subprocess.Popen(["time", "--format=%M", *command], stdout=-1, stderr=-1) as process:
        output, errors = process.communicate()
    peak = int(errors.split()[-1]) // 1024
    return f"peak {peak:,} MiB, {outcome(json.loads(output)['reports'])}"


def grouped(name):
    case = GROUPED[name]
    stream = {"format": "csv", "columns": "u,t,g,s", "user": "u", "time": "t", "symbol": "s"}
    stream |= {"group_by": "g", "grace": "1h"} | case.settings
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log, config = folder / "events.csv", folder / "config.yaml"
        log.write_bytes(lines := lines_of(case))
        source = {"file": str(log)}
        if case.partitions:
            broker = stack.enter_context(running_broker())
            topic = broker.topic(case.partitions)
            keyed = (
                {"value": e, "partition": int(e[:10]) % case.partitions} for e in lines.split()
            )
            broker.produce(topic, keyed)
            source = {"kafka": broker.address, "topic": topic, "from_beginning": True}
            source["consumer_group"] = f"g-{topic}"
        streams = [stream | source | {"name": f"s{i}"} for i in range(case.streams)]
        service = {"memory": case.memory, "state_dir": str(folder / "state"), "streams": streams}
        config.write_text(json.dumps(service))
        print(f"{name}, under {case.memory}\n  run: {served(case, config)}", flush=True)
        if not case.partitions:
            print(f"  analyze: {analyzed(config, log)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the flood.")
    parser.add_argument("--only", action="append", choices=["flood", "soak", *GROUPED])
    parser.add_argument("--ids", type=int, default=50_000_000)
    parser.add_argument("--memory", default="512MiB")
    parser.add_argument("--windows", type=int, default=500)
    arguments, flags = parser.parse_known_args()
    for name in arguments.only or ["flood", "soak", *GROUPED]:
        if name == "flood":
            flood(arguments.ids, arguments.memory, flags)
        elif name == "soak":
            soak(arguments.windows)
        else:
            grouped(name)
