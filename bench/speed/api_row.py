"""Every HTTP path of a crowded service under full ingest, and what requests cost that ingest."""

import random
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
from crowdgauge.simulation.crowd import Crowd

from bench.speed import crowded
from bench.speed.ratios import cpu_of

_USERS, _GROUPS, _HOURLY = 1_000_000, 100_000, 2000
_PIECES, _PIECE_LINES = 100, 20_000
_PASSES = 20  # over all paths, in each round
_SECONDS = 10  # for each rate of ingest, which is two refits
_CLIENTS, _REQUESTS_A_SECOND = 20, 100
# Each request draws its own user and group. User 0 is the busiest.
_OFTEN_ASKED = "/api/v1/users/{user}", "/api/v1/groups", "/api/v1/incidents"
_PATHS = (
    "/metrics",
    *_OFTEN_ASKED,
    *("/api/v1/users/0000000000", "/api/v1/groups?sort=change", "/api/v1/groups?q=123"),
    *("/api/v1/flagged", "/api/v1/status", "/api/v1/openapi.json"),
    *("/api/v1/advice", "/api/v1/advice?limit=5000/h", "/api/v1/advice?group={group}"),
    *("/api/v1/history", "/api/v1/history?format=csv"),
    *("/api/v1/estimates", "/api/v1/estimates?group={group}"),
    *("/", "/page.json", "/page.json?user={user}", "/page.json?group={group}"),
)


class Load:
    """Keeps a service's standard input full of Zipf users' events, and makes requests of it."""

    def __init__(self, service, users, groups):
        self._service, self._users, self._groups = service, users, groups
        made = Crowd(users, _PIECES * _PIECE_LINES, "zipf", 1).events(0, 10**6)
        self._pieces = [
            (len(ids), bytearray(crowded.lines(0 * ids, ids, groups)))
            for ids in np.array_split(made.users, _PIECES)
        ]
        self._fed, self._stop = 0, threading.Event()
        self._feeder = threading.Thread(target=self._feed, daemon=True)

    def __enter__(self):
        self._feeder.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._feeder.join()

    def ask(self, path):
        """Return the seconds that a request took, and whether it was answered with 200."""
        user, group = (f"{random.randrange(n):010}" for n in (self._users, self._groups))
        began = time.perf_counter()
        status, _ = self._service.get(path.format(user=user, group=group))
        return time.perf_counter() - began, status == 200

    def rates(self, asking):
        """Return the events a wall second and a CPU second, and the requests answered a second."""
        fed, cpu, began = self._fed, cpu_of(self._service.process), time.perf_counter()
        with ThreadPoolExecutor(_CLIENTS) as pool:
            answers = pool.map(self._keep_asking, range(_CLIENTS if asking else 0))
            time.sleep(_SECONDS)
            fed, cpu = self._fed - fed, cpu_of(self._service.process) - cpu
            wall = time.perf_counter() - began
            return fed / wall, fed / cpu, sum(answers) / wall

    def _keep_asking(self, client):
        """Take this client's turns on a fixed schedule, and return how many were answered."""
        began, answered = time.perf_counter(), 0
        for turn in range(client, _SECONDS * _REQUESTS_A_SECOND, _CLIENTS):
            time.sleep(max(0, began + turn / _REQUESTS_A_SECOND - time.perf_counter()))
            if time.perf_counter() > began + _SECONDS:
                break
            answered += self.ask(_OFTEN_ASKED[turn % len(_OFTEN_ASKED)])[1]
        return answered

    def _feed(self):
        while not self._stop.is_set():
            count, content = random.choice(self._pieces)
            crowded.date_now(content)
            self._service.process.stdin.write(content)
            self._fed += count


@contextmanager
def under_full_ingest(users, groups):
    """Start a service that has five weeks of history from a file, and give its Load."""
    flags = "--file=-", "--group-by=tenant", "--heavy=100000000/h"
    with tempfile.TemporaryDirectory() as folder:
        with (log := Path(folder, "past.csv")).open("wb") as file:
            file.writelines(crowded.past(_HOURLY, users, groups))
        with crowded.service_on(log, *flags, stdin=subprocess.PIPE, pipesize=2**20) as service:
            crowded.wait_for_history(service)
            service.process.stdin.writelines(crowded.present(users, groups))
            service.process.stdin.flush()
            crowded.wait_for_users(service, users)
            with Load(service, users, groups) as load:
                for path in _PATHS:  # The first request may compile a kernel.
                    load.ask(path)
                time.sleep(_SECONDS)
                yield load


def api(rounds, scale=1):
    users, groups = round(_USERS * scale), round(_GROUPS * scale)
    with under_full_ingest(users, groups) as load:
        print(f"The API under full ingest, with {users:,} users and {groups:,} groups")
        _print_latencies([[load.ask(path) for path in _PATHS] for _ in range(rounds * _PASSES)])
        _print_rates([[load.rates(asking) for asking in (False, True)] for _ in range(rounds)])


def _print_latencies(passes):
    seconds, answered = np.transpose(passes, (2, 0, 1))
    seconds[answered == 0] = np.inf  # A quick refusal must not pass for a quick answer.
    times = np.percentile(seconds, [50, 99], axis=0, method="higher").T * 1000
    for path, own, failures in zip(_PATHS, times, (1 - answered).sum(axis=0), strict=True):
        ratios = own / times[0]
        print(
            f"{path:>33}: median {own[0]:7.1f} ms, {ratios[0]:6.1f}x a scrape's; "
            f"p99 {own[1]:7.1f} ms, {ratios[1]:6.1f}x"
            + (f"; {failures:.0f} of {len(passes)} failed" if failures else ""),
            flush=True,
        )


def _print_rates(pairs):
    alone, asked = np.transpose(pairs, (1, 2, 0))
    print(f"  Ingest with {_REQUESTS_A_SECOND} requests a second ({median(asked[2]):.0f} answered)")
    for unit, own, other in zip(("wall", "cpu"), asked, alone, strict=False):
        ratios = own / other
        print(
            f"    a {unit:>4} second: {median(own):>11,.0f} against {median(other):>11,.0f} "
            f"with none  {median(ratios):5.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )
