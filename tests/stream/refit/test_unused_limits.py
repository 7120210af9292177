"""A limit for a group that never occurs gets a notice."""

import json
import time

import pytest
from crowdgauge.config.model import Serving
from crowdgauge.runtime.ingest import Ingest
from crowdgauge.runtime.monitor import Monitor
from crowdgauge.sources.followed_files import FollowedFiles

from tests.rig.columns import stream

LIMITS = "acme=5/h", "Globx=5/h"
WORDS = 'No event has been seen in "Globx" (is it "globex"?), so what --heavy sets for it'


def write(path, *groups):
    lines = (json.dumps({"u": i, "g": g, "t": time.time()}) for i, g in enumerate(groups))
    with path.open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


@pytest.mark.parametrize("form", [(), ("--json",), ("--every=1h",)])
def test_analyze_warns_once_and_only_of_the_group_that_it_lacks(crowdgauge, tmp_path, form):
    write(path := tmp_path / "e.jsonl", "acme", "globex", "globex")
    command = "analyze", path, "--user=u", "--time=t", "--group-by=g", *form
    status, _, err = crowdgauge(*command, *(f"--heavy={each}" for each in LIMITS))
    assert (status, err.count(WORDS), err.count("\n")) == (0, 1, 1)
    assert crowdgauge(*command, "--heavy=acme=5/h")[2] == ""


def test_a_service_gives_the_notice_until_the_group_has_once_occurred(tmp_path):
    write(path := tmp_path / "e.jsonl", "acme", "globex")
    config = stream(file=str(path), user="u", time="t", group_by="g", heavy=LIMITS)
    ingest = Ingest(config, FollowedFiles(config))
    monitor = Monitor(Serving(), [ingest], ingest.task.budget)

    def notices_after(records):
        while ingest.task.records.counted < records or not ingest.caught_up:
            ingest.step()
        monitor.refit()
        return [
            (each.kind, WORDS in each.text) for each in monitor.now().published.notices[ingest.name]
        ]

    assert notices_after(2) == []  # So few events say nothing yet.
    write(path, *["globex"] * 1000)
    assert notices_after(1002) == [("unused_limit", True)]
    write(path, "Globx")
    assert notices_after(1003) == []
    restarted = Ingest(config, FollowedFiles(config))
    restarted.refitter.restore(ingest.refitter.state())
    assert restarted.refitter.history.unused_limits.notices == ()
    for each in (ingest, restarted):
        each.close()
