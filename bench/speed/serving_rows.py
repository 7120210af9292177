"""The running process: scrapes under load, start-up, idling, and memory for each user."""

import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np

from bench.memory import START, STEP, mebibytes, rows, serving
from bench.speed.events import FIELDS, json_lines
from bench.speed.ratios import cpu_of
from bench.speed.topics import produced, running_broker
from tests.rig.service import Service, fetch, until

COUNTER = """
import collections, sys
kibibytes = lambda: int(open("/proc/self/statm").read().split()[1]) * 4
before = kibibytes()
counts = collections.Counter(f"{user:010}" for user in range(int(sys.argv[1])))
print(kibibytes() - before)
"""
# It only sends the same bytes, in a process of its own, so it shows what busy cores alone cost.
BARE_SERVER = """
import socket, sys
reply = b"HTTP/1.0 200 OK\\r\\n\\r\\n" + sys.stdin.buffer.read()
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
while True:
    with listener.accept()[0] as client:
        client.recv(2**16)
        client.sendall(reply)
"""


def _latencies(urls, seconds):
    """For each of them, in turn, the median and the 99th percentile in milliseconds."""
    times, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        for url in urls:
            began = time.perf_counter()
            fetch(url)
            times.append(time.perf_counter() - began)
            time.sleep(0.005)
    return np.percentile(np.reshape(times, (-1, len(urls))), [50, 99], axis=0).T * 1000


def scrape(rounds):
    """The input never runs dry: `cat` repeats a file into standard input."""
    lines = json_lines(300_000)
    lines = [
        line[:-1] + b',"g":%d,"s":%d}\n' % (i % 19, i * 7 % 79) for i, line in enumerate(lines)
    ]
    flags = "--file=-", "--user=user", "--symbol=s", "--group-by=g", "--memory=8GiB"
    with (
        tempfile.NamedTemporaryFile() as file,
        Service("run", *flags, refit="5s", stdin=subprocess.PIPE) as service,
    ):
        file.write(b"".join(lines))
        file.flush()
        subprocess.run(["cat", file.name], stdout=service.process.stdin, check=True)
        service.after(len(lines))
        body = service.get("/metrics")[1]
        with subprocess.Popen(
            [sys.executable, "-c", BARE_SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as bare:
            try:
                bare.stdin.write(body.encode())
                bare.stdin.close()
                urls = service.url + "/metrics", f"http://127.0.0.1:{int(bare.stdout.readline())}"
                measured = [_idle_and_loaded(urls, service, file.name) for _ in range(rounds)]
            finally:
                bare.kill()
    series = sum(line[0] != "#" for line in body.splitlines())
    names = f"A scrape of {series:,} series", "  the same bytes from a bare server beside it"
    for name, times in zip(names, np.transpose(measured, (2, 0, 1, 3)), strict=True):
        (idle, loaded), ratios = np.median(times, axis=0), times[:, 1, 1] / times[:, 0, 1]
        print(
            f"{name}, median and p99: {idle[0]:.1f} and {idle[1]:.1f} ms idle, {loaded[0]:.1f} and "
            f"{loaded[1]:.1f} ms under full ingest; p99 {median(ratios):.2f}x "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


def _idle_and_loaded(urls, service, path):
    time.sleep(1)
    idle = _latencies(urls, 10)
    with subprocess.Popen(["cat", *[path] * 1000], stdout=service.process.stdin) as feed:
        loaded = _latencies(urls, 10)
        feed.kill()
    return idle, loaded


def start_and_idle(rounds):
    with running_broker() as broker:
        _time_start_and_idle(broker, rounds)


def _time_start_and_idle(broker, rounds):
    for partitions in (12, 200):
        flags, starts = broker.flags(produced(broker, json_lines(20_000), partitions)["topic"]), []
        for _ in range(rounds):
            began = time.perf_counter()
            with Service("run", *flags, *FIELDS, refit="5s") as service:
                until(lambda: "pml_audience" in service.get("/metrics")[1])
                starts.append(time.perf_counter() - began)
                if len(starts) == rounds:
                    time.sleep(2)
                    cpu = cpu_of(service.process)
                    time.sleep(20)
                    idle = (cpu_of(service.process) - cpu) / 20
        print(
            f"{partitions} partitions: first estimate {median(starts):.2f} s after the start "
            f"({min(starts):.2f} to {max(starts):.2f}); idle at {idle:.1%} of a core"
        )


def memory(rounds, users=10_000_000):
    """Growth of resident memory, with users alone and then with symbols and weights too."""
    counter = subprocess.check_output([sys.executable, "-c", COUNTER, str(users)])
    theirs = int(counter) * 1024 / users
    for title, more in (("users", ()), ("users with symbols and weights", ("symbol", "weight"))):
        ours = bytes_for_each(users, more)
        print(
            f"{users:,} {title}: {ours:.0f} bytes each against a Counter's {theirs:.0f}; "
            f"{ours / theirs:.2f}x"
        )


def bytes_for_each(users, more):
    """The users arrive evenly over the window's 60 panes. `more` are settings that get a column."""
    flags = (f"--{name}={name}" for name in more)
    with serving("--memory=8GiB", *flags, columns=",".join(["u", "t", *more])) as service:

        def feed(first, last):
            ids = np.arange(first, last)
            service.process.stdin.write(
                rows(ids, START + ids * 3500 // users, *[ids % 5] * len(more))
            )
            service.process.stdin.flush()

        feed(0, 1000)
        service.after(1000)
        before = mebibytes(service, "VmRSS")
        for first in range(1000, users, STEP):
            feed(first, min(first + STEP, users))
        assert service.after(users)["activity"]["users_seen"] == users
        return (mebibytes(service, "VmRSS") - before) * 2**20 / users
