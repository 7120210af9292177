"""Files that are given together are merged by time, so that each user's order is known."""

import json
from collections import Counter
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from crowdgauge.analysis import spool
from crowdgauge.decode.batch import Batch

from tests.rig.columns import batch_of


def interleaved(files, first=0, last=10**6):
    """Spool each file's times in batches of 7, by turns. An event weighs its place in its file."""
    with closing(spool.Spool()) as kept:
        for start in range(0, max(map(len, files)), 7):
            for partition, times in enumerate(files):
                if part := times[start : start + 7]:
                    kept.add(
                        batch_of(part, [partition] * len(part), range(start, start + len(part)))
                    )
        kept.interleave(first, last)
        events = Batch.join(list(kept))
    for partition, times in enumerate(files):
        own = events[events.partitions == partition]
        assert (own.times.tolist(), own.weights.tolist()) == (times, [*range(len(times))])
    return events.times.tolist()


@pytest.mark.parametrize("shift", [0, 300, -2000])
def test_files_that_overlap_or_follow_each_other_come_out_by_time(shift):
    random = np.random.default_rng(0)
    files = [
        sorted((9000 + i * shift + random.integers(999, size=30 * i)).tolist()) for i in (1, 2, 3)
    ]
    assert interleaved(files) == sorted(time for each in files for time in each)


def test_a_stray_time_holds_no_file_back():
    times = interleaved([[2, 10**9, *range(4, 60, 2)], [-5, *range(1, 60, 2)]])
    assert [time for time in times if 0 <= time < 60] == [*range(1, 60)]


def test_no_event_is_lost_when_too_many_wait(monkeypatch):
    monkeypatch.setattr(spool, "_MOST_WAITING", 10)
    times = interleaved([[*range(i, 90, 3)] for i in range(3)])
    assert times != sorted(times) == [*range(90)]


@pytest.mark.parametrize("seconds", [1, 0.01])
def test_servers_logs_give_transitions_unless_their_times_cannot_tell(
    crowdgauge, tmp_path, seconds
):
    random = np.random.default_rng(0)
    events = [
        {
            "t": 1_600_000_000 + int(i * seconds),
            "u": int(random.integers(5)),
            "s": random.choice([*"abc"]),
        }
        for i in range(600)
    ]
    for server in range(3):
        (tmp_path / f"{server}.jsonl").write_text("\n".join(map(json.dumps, events[server::3])))
    flags = "--user=u", "--symbol=s", "--time=t", "--json"
    (report,) = json.loads(crowdgauge("analyze", *tmp_path.iterdir(), *flags)[1])["reports"]
    found = report["symbols"].get("transitions")
    pairs = Counter(p for u in range(5) for p in pairwise(e["s"] for e in events if e["u"] == u))
    flat = found and {(a, b): count for a, row in found.items() for b, count in row.items()}
    assert flat == (pairs if seconds == 1 else None)
