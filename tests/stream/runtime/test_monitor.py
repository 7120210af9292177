from time import sleep
from types import SimpleNamespace

import pytest
from crowdgauge.config.model import Serving
from crowdgauge.http.routes import answer
from crowdgauge.runtime import monitor as monitor_module
from crowdgauge.runtime.ingest import Ingest
from crowdgauge.runtime.monitor import Monitor
from crowdgauge.sources.followed_files import FollowedFiles

from estimators.compiled import loop
from tests.rig.columns import stream


@pytest.fixture
def ingest(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"u": 1}\n')
    config = stream(file=str(tmp_path / "a.jsonl"), user="u")
    return Ingest(config, FollowedFiles(config))


@pytest.mark.parametrize(
    ("part", "method"), [("task", "feed_decoded"), ("refitter", "whole_report")]
)
def test_a_thread_that_dies_ends_the_process(ingest, monkeypatch, part, method):
    monkeypatch.setattr(getattr(ingest, part), method, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Monitor(Serving(), [ingest], ingest.task.budget).run()


def test_a_thread_that_hangs_turns_health_red_and_withdraws_the_numbers(ingest, monkeypatch):
    monitor = Monitor(Serving(), [ingest], ingest.task.budget)
    ingest.step()
    monitor.refit()
    assert b"crowdgauge_users_seen" in answer("/metrics", monitor.now(), True).body
    monkeypatch.setattr(monitor_module, "STALL_SECONDS", 0)
    now = monitor.now()
    scrape = answer("/metrics", now, True).body
    assert (b"crowdgauge_users_seen" in scrape, b"crowdgauge_records_total" in scrape) == (
        False,
        True,
    )
    assert answer("/-/healthy", now, True).status == answer("/-/ready", now, True).status == 503
    assert now.published.reports[0].activity is None


def test_a_step_that_goes_on_compiling_is_not_stuck_until_that_stops_too(ingest, monkeypatch):
    now, faults = [0.0], []
    monkeypatch.setattr(
        monitor_module, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep)
    )
    monitor = Monitor(Serving(), [ingest], ingest.task.budget)

    def first_step(_):
        ingest.beat = 0
        for compiles in (True, True, True, True, False):
            now[0] += 50
            faults.append(monitor.now().faults)
            if compiles:
                loop(eval("lambda: 1"))()  # With no file, it is never read from a cache.
        now[0] += 50
        faults.append(monitor.now().faults)
        monitor.stop.set()

    monkeypatch.setattr(ingest, "run", first_step)
    monkeypatch.setattr(monitor, "_refit_forever", monitor.stop.wait)
    monitor.run()
    assert [len(each) for each in faults] == [0, 0, 0, 0, 0, 2]
