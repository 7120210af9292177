"""No change of settings, and no undoing of one, destroys what was stored."""

import shutil
import time
from pathlib import Path

import pytest

from tests.rig.streams import Streams, append, events, spread

DAY = 86400
# With few users, since a crowd in each of fifty reports is slow to fit.
BASE = {"user": "s", "symbol": "s", "time": "t", "group_by": "g", "window": ["7d", "1d"]}
CHANGES = {
    "added": {"window": ["1h", "1d", "7d"]},
    "removed": {"window": ["1d"]},
    "symbols": {"max_symbols": 2},
    "groups": {"max_groups": 1},
    "pattern": {"pattern": ["aab"]},
    "slot": {"slot": "1h"},
    "field": {"user": "g"},
}
STORED, LATER = 6000, 600


def counts(service, stream, read=0):
    """All that is counted in the stream's 7d window, by group."""
    service.report(stream, read)
    return {
        r["group"]: (r["activity"]["profile"], r["symbols"]["counts"], r["symbols"]["msbe"]["aa"])
        for r in service.reports()
        if (r["stream"], r["window"]) == (stream, "7d")
    }


def check_changed(service):
    """With LATER events since the change, which must add to the stored ones."""
    total = STORED + LATER

    def report(stream, window="7d", group=None):
        return service.report(stream, total, window, group)

    assert report("added")["activity"]["events"] == total
    new = report("added", "1h")
    assert (new["activity"]["events"], new["partial"]) == (
        LATER,
        True,
    )  # with the one still in the log
    assert report("symbols")["symbols"]["counts"] == {"a": 2640, "b": 1980, "other": 1980}
    groups = {name: sum(each[1].values()) for name, each in counts(service, "groups").items()}
    assert groups == {None: total, "w": total / 2, "other": total / 2}
    assert report("groups", group="other")["activity"]["events"] == total / 2
    assert report("pattern")["activity"]["profile"] == report("same")["activity"]["profile"]
    assert report("pattern")["symbols"]["counts"] == report("same")["symbols"]["counts"]
    assert report("slot")["partial"]
    assert service.report("field", LATER, "7d")["activity"]["users_seen"] == 3


@pytest.mark.parametrize("how", ["restart", "reload"])
def test_a_change_keeps_what_means_the_same_and_undoing_it_finds_the_rest(tmp_path, how):
    now, names = time.time(), ["same", *CHANGES]
    flags = ["--state-dir=state"] if how == "restart" else []
    before = dict.fromkeys(names, BASE)
    after = {name: BASE | CHANGES.get(name, {}) for name in names}

    def change_to(service, streams):
        if how != "restart":
            service.reload(streams)
            return service
        service.stop()
        return Streams(tmp_path, streams, *flags).__enter__()

    for name in names:
        append(tmp_path / f"{name}.jsonl", events(spread(STORED, now - 6 * DAY, 6 * DAY - 60)))
    service = Streams(tmp_path, before, *flags).__enter__()
    try:
        for name in names:
            service.report(name, STORED)
            # The stored events are gone from the log, so none of this can come from reading again.
            (tmp_path / f"{name}.jsonl").write_text(events([now - 30]))
        for name in names:
            service.report(name, STORED + 1)
        service = change_to(service, after)
        for name in names:
            append(tmp_path / f"{name}.jsonl", events([now] * LATER).split("\n", 1)[1])
        check_changed(service)
        service = change_to(service, before)
        unbroken = counts(service, "same", STORED + LATER)
        for name in CHANGES:
            assert counts(service, name, STORED + LATER) == unbroken, name
    finally:
        service.kill()


def test_a_new_window_is_filled_from_the_log_and_counts_no_line_twice(tmp_path):
    start = 1_699_999_200
    past, since = spread(3000, start, 3 * 3600), spread(70, start + 3 * 3600 - 1, 1)
    settings = {"user": "u", "symbol": "s", "time": "t", "grace": "1d", "window": ["1d"]}
    wider = settings | {"window": ["1d", "2h", "5m"]}
    append(tmp_path / "a.jsonl.1", events(past[:2000]))
    append(tmp_path / "a.jsonl", events(past[2000:]))
    with Streams(tmp_path, {"a": settings}, "--state-dir=state") as service:
        service.report("a", 3000)
        service.stop()
    append(tmp_path / "a.jsonl", events(since))
    both = {"a": wider, "afresh": wider | {"file": "a.jsonl"}}
    with Streams(tmp_path, both, "--state-dir=state") as service:
        for window, count in (("1d", 3070), ("2h", 2070), ("5m", 153)):
            filled, afresh = (service.report(name, 3070, window) for name in both)
            assert (filled["activity"]["events"], filled["partial"]) == (count, window == "1d")
            assert filled["activity"]["profile"] == afresh["activity"]["profile"]
            assert filled["symbols"]["msbe"]["aa"] == pytest.approx(afresh["symbols"]["msbe"]["aa"])


def test_a_live_file_that_is_named_like_a_rotation_fills_a_new_window_once(tmp_path):
    settings = {"user": "u", "time": "t", "file": ["log", "log.2"]}
    append(tmp_path / "log", events([time.time()] * 5))
    append(tmp_path / "log.2", events([time.time()] * 7, s="other"))
    with Streams(tmp_path, {"a": settings}) as service:
        service.report("a", 12)
        append(tmp_path / "log.2", events([time.time()] * 10))
        service.report("a", 22)
        service.reload({"a": settings | {"window": "2h"}})
        append(tmp_path / "log", events([time.time()]))
        assert service.report("a", 23, "2h")["activity"]["events"] == 23


def test_nothing_that_was_set_aside_is_overwritten(tmp_path):
    append(tmp_path / "a.jsonl", events(range(60)))
    (tmp_path / "state").mkdir()
    sample = Path(__file__).parents[1] / "stream/state/samples/version-1.state"
    shutil.copy(sample, tmp_path / "state/a.unused")
    (tmp_path / "state/a.state").write_text("damaged")
    with Streams(tmp_path, {"a": {"user": "u"}}, "--state-dir=state") as service:
        for user in "sgu":
            service.reload({"a": {"user": user}})
        service.stop()
    kept = {path.name: path.read_bytes() for path in (tmp_path / "state").glob("a.*")}
    assert (len(kept), kept["a.unused"], kept["a.unused-2"]) == (5, sample.read_bytes(), b"damaged")


def test_an_added_file_joins_the_stored_window_and_taking_it_away_finds_the_old_one(tmp_path):
    one, two = (
        {"a": {"user": "u", "file": files}} for files in (["a.jsonl"], ["a.jsonl", "b.jsonl"])
    )
    append(tmp_path / "a.jsonl", events(range(60)))
    append(tmp_path / "b.jsonl", events(range(7)))
    with Streams(tmp_path, one, "--state-dir=state") as service:
        service.report("a", 60)
        (tmp_path / "a.jsonl").write_text(events([0]))
        service.report("a", 61)
        service.reload(two)
        assert service.report("a", 68)["activity"]["events"] == 68
        service.reload(one)
        assert service.report("a", 61)["activity"]["events"] == 61


def test_lowered_caps_take_full_effect_once_the_window_has_passed(tmp_path):
    settings = BASE | {"window": ["1h"], "grace": "1d"}
    path, start = tmp_path / "a.jsonl", 1_699_999_200
    append(path, events(spread(600, start, 3600)))
    with Streams(tmp_path, {"a": settings}) as service:
        service.report("a", 600)
        service.reload({"a": settings | {"max_groups": 1, "max_symbols": 2}})
        for hour in (1, 2):
            append(path, events(spread(600, start + hour * 3600, 3600)))
            whole = service.report("a", 600 + 600 * hour)
            assert whole["symbols"]["counts"] == {"a": 240, "b": 180, "other": 180}
            groups = {report["group"]: report["activity"]["events"] for report in service.reports()}
            assert groups == {None: 600, "w": 300, "other": 300}
