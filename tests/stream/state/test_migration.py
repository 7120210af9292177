import json
from pathlib import Path

import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import key_of
from crowdgauge.replicas.partition_task import PartitionTask
from crowdgauge.state import format as checkpoint
from crowdgauge.state.migration import migrated
from crowdgauge.tasks.stream_task import StreamTask

from tests.rig.columns import chunk_of, merged, rows_of
from tests.rig.partitions import tasks_of
from tests.stream.state.history import CONFIG, NOW, Run, event


def test_a_missing_group_and_one_called_none_stay_one_group():
    state = checkpoint.read((Path(__file__).parent / "samples/version-1.state").read_bytes())
    groups = state["pipeline"]["windows"][0]["groups"]
    groups["by_name"]["(none)"] = groups["by_name"].pop("0")
    groups["names"] = [(key_of("1"), "1"), (key_of(""), "(none)"), (key_of("(none)"), "(none)")]
    run = Run().restore(migrated(state, 1))
    before = {report.group: report.activity.events for report in run.reports()}
    run.task.feed(chunk_of([json.dumps(event(999) | {"g": g}) for g in (None, "(none)")]), NOW)
    after = {report.group: report.activity.events for report in run.reports()}
    assert after == before | {None: before[None] + 2, "(none)": before["(none)"] + 2}


def sample(name):
    content = (Path(__file__).parent / "samples" / name).read_bytes()
    return migrated(checkpoint.read(content), checkpoint.version_of(content))


def watched(task):
    rows = merged(task).windows[0].watched
    return rows_of(rows[rows.group == 0], "name", "count first last")


@pytest.mark.parametrize("version", [1, 3])
def test_users_get_times_from_their_panes_and_transitions_are_unknown_for_one_window(version):
    """The sample is what `Run().feed(0, 1000)` saved. It must never be made again."""
    restored, unbroken = Run().restore(sample(f"version-{version}.state")), Run().feed(0, 1000)
    ours, theirs = watched(restored.task), watched(unbroken.task)
    assert {name: (count, last) for name, (count, _, last) in ours.items()} == {
        name: (count, last // SECOND * SECOND) for name, (count, _, last) in theirs.items()
    }
    assert all(theirs[name][1] - SECOND < first <= last for name, (_, first, last) in ours.items())
    unordered = []
    for start in range(1000, 1400, 100):
        restored.task.feed(chunk_of([json.dumps(event(i)) for i in range(start, start + 100)]), NOW)
        unordered.append((window := merged(restored.task).windows[0]).unordered)
    assert unordered == [True, True, False, False]
    whole = window.transitions.count[window.transitions.group == 0]
    assert whole.sum() == window.events - len(watched(restored.task))


def test_a_replica_s_partitions_of_version_3_open_whole():
    """The sample is one partition's state after these records. It must never be made again."""
    records = [json.dumps(event(i)) for i in range(400)]
    (unbroken,), ((*_, saved),) = (
        tasks_of(CONFIG, [records]),
        sample("version-3-replica.state")["partitions"],
    )
    restored = PartitionTask(unbroken.tp, StreamTask(CONFIG, "json"), unbroken.task.listener, None)
    restored.restore(saved)
    ours, theirs = (
        {name: count for name, (count, *_) in watched(each.task).items()}
        for each in (restored, unbroken)
    )
    assert (ours, restored.start.offset) == (theirs, 400)
