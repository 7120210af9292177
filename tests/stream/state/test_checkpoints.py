import io
import shutil
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from crc32c import crc32c
from crowdgauge.errors import UserError
from crowdgauge.state import format as checkpoint
from crowdgauge.state.folder import StateFolder
from crowdgauge.state.identity import difference, identity_of
from crowdgauge.tasks.stream_task import StreamTask
from msgspec.structs import replace

from estimators.mixture import search
from tests.rig.columns import chunk_of, merged, summaries_of
from tests.stream.state.history import CONFIG, NOW, Run

SAMPLES = Path(__file__).with_name("samples")


def compare(saved):
    return difference(saved, identity_of(CONFIG, "json"))


def encoded(state):
    file = io.BytesIO()
    checkpoint.write(state, file)
    return file.getvalue()


def counted(run):
    return [
        (
            (r.group, r.records, r.start, r.end, r.partial, r.symbols.counts, r.symbols.msbe),
            (r.activity.profile, r.activity.curves.discovery),
            [(user.user, user.events) for user in r.activity.top],
            r.activity.forecast_record and r.activity.forecast_record.checked,
        )
        for r in run.reports()
    ]


def test_version_1_opens_and_goes_on_exactly(tmp_path):
    """The sample is what `Run().feed(0, 1000)` saved. It must never be made again."""
    shutil.copy(SAMPLES / "version-1.state", tmp_path / "s.state")
    with closing(StateFolder(str(tmp_path))) as folder:
        restored = Run().restore(folder.load("s", compare))
    assert counted(restored) == counted(Run().feed(0, 1000))
    record = restored.reports()[0].activity.forecast_record  # of 57.5 and 58.1, against 40 and 70
    assert (record.error, record.naive_error) == pytest.approx((0.3044, 30 / 70), abs=1e-4)
    assert counted(restored.feed(1000, 1250)) == counted(Run().feed(0, 1250))
    assert restored.reports()[0].activity.forecast_record.checked == 3


@pytest.mark.parametrize("version", [1, 2])
def test_groups_that_an_earlier_release_put_under_other_stay_there_until_they_expire(
    tmp_path, version
):
    """As above, with `max_groups` 1 and `max_symbols` 2. Neither sample may be made again."""
    shutil.copy(SAMPLES / f"version-{version}-capped.state", tmp_path / "s.state")
    with closing(StateFolder(str(tmp_path))) as folder:
        restored = Run().restore(folder.load("s", compare))

    def users(run):
        return [
            (r.group, r.partial, r.activity.profile, r.activity.top[0].user) for r in run.reports()
        ]

    whole, first, second = users(Run().feed(0, 1000))
    assert users(restored) == [whole, first, ("other", *second[1:])]
    assert [each[:2] for each in users(restored.feed(1000, 1050))[1:]] == [
        *(("0", False), ("1", True), ("other", False))
    ]
    assert users(restored.feed(1050, 1400)) == users(Run().feed(0, 1400))


def test_version_3_opens_and_goes_on_exactly(tmp_path):
    """As for version 1. The sample must never be made again."""
    shutil.copy(SAMPLES / "version-3.state", tmp_path / "s.state")
    with closing(StateFolder(str(tmp_path))) as folder:
        restored = Run().restore(folder.load("s", compare))
    assert counted(restored.feed(1000, 1250)) == counted(Run().feed(0, 1250))


def test_weights_are_saved_with_the_windows_and_with_events_that_wait():
    config = replace(CONFIG, weight="w")
    task, restored = StreamTask(config, "json"), StreamTask(config, "json")
    for time, count in ((1_600_000_000, 50), (1_650_000_000, 1), (1_650_000_001, 30)):
        restored.restore(checkpoint.read(encoded(task.state())))
        task, restored = restored, StreamTask(config, "json")
        task.feed(chunk_of([f'{{"u": "x", "s": "a", "t": {time}, "w": {count}}}'] * count), NOW)
        assert merged(task).windows[0].groups.cost[0] == (901 if count == 30 else 2500)


def test_a_captured_state_is_not_changed_by_later_events():
    run = Run().feed(0, 400)
    state = run.state()
    before = encoded(state)
    run.feed(300, 1000)
    assert encoded(state) == before


def test_a_leap_that_waits_for_witnesses_is_saved():
    run = Run().feed(0, 100)
    run.task.feed(chunk_of(['{"u": "x", "s": "a", "g": 0, "t": 1650000000}']), NOW)
    restored = Run().restore(checkpoint.read(encoded(run.state())))
    restored.task.feed(chunk_of(['{"u": "y", "s": "a", "g": 0, "t": 1650000001}'] * 30), NOW)
    assert [user.user for user in restored.reports()[0].activity.top] == ["y", "x"]


def test_a_restored_fit_is_warm(monkeypatch):
    run = Run().feed(0, 1000)
    restored, snapshot = Run().restore(checkpoint.read(encoded(run.state()))), run.reports()[0]
    monkeypatch.delattr(search, "_search")
    (window,) = (now := merged(restored.task)).windows
    report = restored.refitter.whole_report(now, window, summaries_of(now, CONFIG)[0])
    assert report.activity.new_users.value == pytest.approx(
        snapshot.activity.new_users.value, rel=0.02
    )


def test_any_changed_or_missing_byte_is_noticed():
    content = encoded({"a": np.arange(3), "b": [1, "two"]})
    for i in range(len(content)):
        for damaged in (content[:i], content[:i] + bytes([content[i] ^ 1]) + content[i + 1 :]):
            with pytest.raises(checkpoint.DamagedError):
                checkpoint.read(damaged)


def test_a_later_release_s_state_is_left_alone(tmp_path):
    body = bytearray(encoded({})[:-4])
    body[16] = checkpoint.VERSION + 1
    (tmp_path / "s.state").write_bytes(body + struct.pack("<I", crc32c(body)))
    with closing(StateFolder(str(tmp_path))) as folder, pytest.raises(UserError, match="later"):
        folder.load("s", compare)
    assert (tmp_path / "s.state").exists()


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ({"kafka": ["a:1", "b:1"]}, {"kafka": ["b:1", "c:1"]}, ()),
        ({"kafka": ["a:1"]}, {"kafka": ["c:1"]}, ("kafka",)),
        ({"kafka": ["a:1"], "cluster": "x"}, {"kafka": ["c:1"], "cluster": "x"}, ()),
        ({"cluster": "x"}, {"cluster": "y"}, ("cluster",)),
        ({}, {"cluster": "y"}, ()),
        ({}, {"weight": "tokens"}, ("weight",)),
        ({"weight": "tokens"}, {}, ("weight",)),
        ({"topic": ["t"]}, {"topic": ["t", "u"]}, ()),
        ({"topic": ["t", "u"]}, {"topic": ["t"]}, ("topic",)),
    ],
)
def test_state_goes_on_with_other_brokers_or_more_topics_of_its_cluster(before, after, changed):
    identity = identity_of(CONFIG, "json")
    assert difference(identity | before, identity | after).changed == changed
