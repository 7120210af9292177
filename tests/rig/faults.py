"""Kills and starves a service while its file grows, then compares it with an unbroken run."""

import gzip
import json
import random
import resource
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from itertools import islice

from tests.rig.service import Service, until

# The long grace stops the wall clock from moving the windows, so that two runs can be compared.
FIELDS = "--user=u", "--symbol=a", "--time=t", "--group-by=g", "--window=10m", "--grace=1d"


def endless_lines(dice):
    """Ten events a second of old data, so that panes keep expiring, and some bad records."""
    for i in range(10**9):
        user = int(dice.paretovariate(0.4)) % 5000
        event = {"u": user, "a": dice.choice("vvvsb"), "g": user % 3, "t": 1_600_000_000 + i / 10}
        yield json.dumps(event).encode()[: -1 if i % 97 == 0 else None]


class RotatingFile:
    """Rotated as logrotate does it: renamed or copied and truncated, and zipped one turn later."""

    def __init__(self, folder, dice):
        self._path, self._whole, self._dice = folder / "app.log", folder / "whole.jsonl", dice
        self._path.touch()
        self._turns = 0
        self.flags = ["--file", self._path, "--format=json"]
        self.whole_flags = ["--file", self._whole]

    def write(self, lines):
        content = b"".join(line + b"\n" for line in lines)
        for path, cut in ((self._whole, 0), (self._path, self._dice.randrange(len(content)))):
            with path.open("ab", buffering=0) as file:
                file.write(content[:cut])
                time.sleep(0.02)
                file.write(content[cut:])

    def rotate(self):
        previous = self._path.with_name(f"app.log-{20240000 + self._turns}")
        self._turns += 1
        rotated = self._path.with_name(f"app.log-{20240000 + self._turns}")
        if previous.exists() and self._dice.random() < 0.5:
            draft = previous.with_name("draft")
            draft.write_bytes(gzip.compress(previous.read_bytes()))
            shutil.copystat(previous, draft)
            draft.rename(f"{previous}.gz")
            previous.unlink()
        if self._dice.random() < 0.5:
            self._path.rename(rotated)
            self._path.touch()
            return "rename"
        shutil.copyfile(self._path, rotated)
        self._path.write_bytes(b"")
        return "copy and truncate"


def counts(reports):
    """All that is counted rather than estimated."""
    return [
        (
            *(report[key] for key in ("group", "records", "start", "end", "partial")),
            report["activity"]["profile"],
            [(user["user"], user["events"]) for user in report["activity"]["top"]],
            report["activity"]["curves"]["discovery"],
            {key: report["symbols"][key] for key in ("counts", "msbe")},
        )
        for report in reports
    ]


def fault_run(folder, kills, seed):
    """The counts after all the faults, those of an unbroken run, and what was done."""
    dice, done = random.Random(seed), Counter()
    source, lines = RotatingFile(folder, dice), endless_lines(dice)
    command = "run", *source.flags, *FIELDS, "--state-dir", folder / "state", "--save-every=50ms"

    def write():
        size = dice.randrange(1, 1500)
        source.write(list(islice(lines, size)))
        done["records"] += size

    write()
    for kill in range(kills):
        service = Service(*command)
        with ExitStack() as stack:
            stack.callback(service.kill)
            if kill and dice.random() < 0.1:
                time.sleep(dice.random())
                done["kill while starting"] += 1
                continue
            service.__enter__()
            if kill % 4 == 2:
                resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (3000, 3000))
                done["full disk"] += 1
            for _ in range(dice.randrange(1, 4)):
                write()
                if dice.random() < 0.4:
                    done[source.rotate()] += 1
                time.sleep(dice.random() * 0.3)
            assert service.process.poll() is None, service.log
            done["kill"] += 1
    write()

    def final(*command):
        with Service(*command) as service:
            service.after(done["records"])
            until(lambda: service.get("/-/ready")[0] == 200)
            return counts(service.reports())

    return final(*command), final("run", *source.whole_flags, *FIELDS), done
