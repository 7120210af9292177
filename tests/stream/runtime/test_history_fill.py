"""A first start learns from followed files, and from their rotated files."""

import gzip
import os
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Stream
from crowdgauge.errors import UserError
from crowdgauge.runtime.ingest import Ingest
from crowdgauge.sources import file_past
from crowdgauge.sources.followed_files import FollowedFiles
from crowdgauge.state import format as checkpoint
from crowdgauge.tasks import aligned

from tests.rig.days import DAY, FLAGS, Days, line, usual_users
from tests.rig.live import whole
from tests.rig.service import Service, until


def write(path, days, times, padding=0):
    """Write a file for each day, rotated and zipped as logrotate would have left them."""
    ages = ((days.end - times) // DAY).astype(int)
    for age in np.unique(ages):
        own = times[ages == age]
        text = "".join(line(each, padding) + "\n" for each in own.tolist()).encode()
        file = path.with_name(path.name + f".{age}" * bool(age) + ".gz" * bool(age > 1))
        file.write_bytes(gzip.compress(text, 1) if age > 1 else text)
        os.utime(file, (own[-1], own[-1]))


def service(folder, *flags):
    files = f"--file={folder}/*.log", f"--state-dir={folder}/state", "--save-every=100ms"
    return Service("run", "--user=u", *files, *flags)


def stream(folder, **settings):
    own = {"file": [f"{folder}/*.log"], "user": "u", "time": "t", "window": ["4h"]}
    return from_flags(own | settings, Stream)


def caught_up(config):
    source = FollowedFiles(config)
    while source.read(0) or not source.status.caught_up:
        pass
    return closing(source)


def test_an_outage_and_a_gap_do_not_become_usual_and_the_fill_outlasts_the_log(tmp_path):
    days = Days(9)
    days.thin(days_ago=1, hours=6, kept=0.15)
    days.thin(days_ago=3, hours=20, kept=0)
    write(tmp_path / "a.log", days, days.times[::2], padding=300)
    write(tmp_path / "b.log", days, days.times[1::2])
    with service(tmp_path, *FLAGS) as first:
        usual, saved = days.learned_by(first), tmp_path / "state/default.state"
        assert whole(first)["records"]["read"] == np.count_nonzero(days.times > days.end - DAY)
        until(lambda: checkpoint.read(saved.read_bytes())["refitter"]["history"]["filled"])
    with service(tmp_path, *FLAGS, "--window=8h") as added:
        longer = until(lambda: [r for r in added.reports()[1:] if usual_users(r)])[0]
        assert usual_users(longer) == pytest.approx(longer["activity"]["users_seen"], rel=0.1)
    for rotated in tmp_path.glob("*.log.*"):
        rotated.unlink()
    with service(tmp_path, *FLAGS) as last:
        assert days.learned_by(last) == pytest.approx(usual, rel=0.01)
        assert "filling" not in last.log


def test_days_that_one_of_the_files_has_lost_are_not_learned(tmp_path):
    days = Days(9)
    other = days.times[1::2]
    write(tmp_path / "a.log", days, days.times[::2])
    write(tmp_path / "b.log", days, other[other > days.end - 3 * DAY])
    (tmp_path / "a.log.6.gz").write_bytes((tmp_path / "a.log.6.gz").read_bytes()[:-200])
    os.utime(tmp_path / "a.log.6.gz", (days.end - 6 * DAY,) * 2)
    with service(tmp_path, *FLAGS) as running:
        days.learned_by(running)
        assert running.log.count("a.log.6.gz") == 1


def test_a_stop_in_mid_fill_is_prompt_and_the_next_start_fills_again(tmp_path):
    days = Days(20, peak=30)
    write(tmp_path / "a.log", days, days.times)
    for _ in range(2):
        with service(tmp_path, "--time=t", "--window=5m") as running:
            until(lambda: "filling its history" in running.log)
            running.process.terminate()
            assert running.process.wait(10) == 0
            assert "is filled" not in running.log


def test_a_past_that_cannot_be_read_is_logged_once_and_the_stream_goes_on(
    tmp_path, monkeypatch, caplog
):
    def refuse(*_):
        raise UserError("the disk says no")

    monkeypatch.setattr(FollowedFiles, "reread", refuse)
    monkeypatch.setattr("crowdgauge.tasks.history_fill._RETRY_SECONDS", 0)
    (tmp_path / "a.log").write_text(line(time.time()) + "\n")
    with closing(Ingest(config := stream(tmp_path), FollowedFiles(config))) as ingest:
        (thread := threading.Thread(target=ingest.run, args=(lambda: None,))).start()
        until(lambda: not ingest.fill.is_awaited)
        assert thread.is_alive()
        ingest.stop.set()
        thread.join()
    assert caplog.text.count("the disk says no") == 1
    assert ingest.task.records.counted == 1


def test_a_fill_that_ends_during_a_save_is_not_taken_for_saved(tmp_path, monkeypatch):
    (tmp_path / "a.log").write_text(line(time.time()) + "\n")
    with closing(Ingest(config := stream(tmp_path), FollowedFiles(config))) as ingest:
        until(lambda: (ingest.step(), ingest.settled)[1])
        capture = ingest.refitter.state

        def capture_and_finish():
            captured, ingest.refitter.history.filled = capture(), {"4h"}
            return captured

        monkeypatch.setattr(ingest.refitter, "state", capture_and_finish)
        state = ingest.state()
    assert state["source"]["filled"] == state["refitter"]["history"]["filled"] == []


@pytest.mark.parametrize("settings", [{}, {"filter": ["pad!=x"]}])
def test_files_of_unlike_sizes_are_read_side_by_side_in_little_memory(
    tmp_path, monkeypatch, settings
):
    monkeypatch.setattr(aligned, "_READ_AHEAD", 1000)
    days = Days(30, peak=100)
    write(tmp_path / "a.log", days, days.times[::2], padding=300)
    write(tmp_path / "b.log", days, days.times[1::2])
    write(tmp_path / "filtered.log", days, days.times[::50] if settings else days.times[:0], 1)
    (tmp_path / "lone.log").write_text(line(lone := days.times[999] + 1) + "\n")
    with caught_up(config := stream(tmp_path, **settings)) as source:
        reader = aligned.AlignedReader(config, "json", 2**18)
        with closing(source.reread(source.position(), 0)) as past:
            read = [np.sort(each.times) for each in reader.batches(past)]
        with closing(source.reread(source.position(), 0)) as past, pytest.raises(UserError):
            list(aligned.AlignedReader(config, "json", 2**12).batches(past))
    assert np.concatenate(read) / 1e6 == pytest.approx(np.sort([*days.times, lone]), abs=2e-3)
    assert reader.complete_from / 1e6 == pytest.approx(days.times[1], abs=1)


def test_the_oldest_files_are_left_out_of_a_log_that_is_too_large(tmp_path, monkeypatch):
    days = Days(5)
    write(tmp_path / "a.log", days, days.times)
    newest = sum((tmp_path / name).stat().st_size for name in ("a.log", "a.log.1"))
    monkeypatch.setattr(file_past, "MOST_BYTES", newest)
    with caught_up(stream(tmp_path)) as source:
        past = source.reread(source.position(), 0)
        chunks = [past.read(past.unread) for _ in iter(lambda: past.unread, [])]
    assert sum(len(c.records) for c in chunks if c) == (days.times > days.end - 2 * DAY).sum()
    assert chunks[0].gaps == (0,)
