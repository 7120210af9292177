"""`analyze --every`, `--since` and `--until`, against a recount of the events."""

import csv
import io
import json
import subprocess
from collections import Counter
from datetime import datetime
from random import Random
from zoneinfo import ZoneInfo

import crowdgauge as library
import msgspec
import numpy as np
import pytest
from crowdgauge.analysis import spool
from crowdgauge.config.units import SECOND
from crowdgauge.refit.refitter import Refitter
from crowdgauge.sources import file_reader
from crowdgauge.tasks.stream_task import StreamTask
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY, TENANT, Weeks
from tests.rig import crowds
from tests.rig.columns import chunk_of, merged, stream
from tests.rig.prometheus import program, running_prometheus

FLAGS = "--user=user", "--symbol=action", "--time=ts"
START = 1_772_409_600  # 2026-03-02T00:00Z
GROUPS = ["=1+1", '-a,"b"', "@\x1b\n", "eu"]


def made(hours=3, start=START + 77, count=1500):
    """Times are whole tens of seconds from the epoch, so that many fall exactly on a step."""
    random = np.random.default_rng(0)
    times = np.sort(random.integers(start, start + hours * HOUR, count) // 10 * 10).tolist()
    picks = random.integers([300, 3, 4], size=(count, 3)).tolist()
    return [
        {"ts": at, "user": f"u{user}", "action": "abc"[action], "area": GROUPS[group]}
        for at, (user, action, group) in zip(times, picks, strict=True)
    ]


EVENTS = made()


@pytest.fixture
def run(crowdgauge, tmp_path):
    """What `analyze` prints, given a list of events for each file."""

    def printed(files, *flags, fails=False):
        paths = [tmp_path / f"{number}.jsonl" for number in range(len(files))]
        for path, events in zip(paths, files, strict=True):
            path.write_text("".join(json.dumps(each) + "\n" for each in events))
        status, out, err = crowdgauge("analyze", *paths, *FLAGS, *flags)
        assert status == 2 * fails, err
        assert not (fails and out)
        return err if fails else json.loads(out)["reports"] if "--json" in flags else out

    return printed


def assert_recounted(reports, events, lengths):
    for report in reports:
        start, end = report["end"] - lengths[report["window"]], report["end"]
        inside = [e for e in events if start <= e["ts"] < end]
        inside = [e for e in inside if report["group"] in (None, e["area"])]
        profile = Counter(Counter(each["user"] for each in inside).values())
        assert report["activity"]["profile"] == {str(k): n for k, n in profile.items()}, end
        assert report["symbols"]["counts"] == Counter(each["action"] for each in inside), end
        assert report["records"]["counted"] == sum(each["ts"] < end for each in events)


@pytest.mark.parametrize(
    ("step", "flags"),
    [
        (1200, ["--window=1h", "--window=10m"]),
        (1030, ["--window=1h"]),
        (4200, ["--window=10m"]),
        (1500, ["--window=1h", "--slot=5m", "--group-by=area"]),
    ],
)
def test_each_step_covers_exactly_the_window_before_it(run, step, flags):
    reports = run([EVENTS], *flags, f"--every={step}s", "--json")
    first, last = ((each["ts"] // step + 1) * step for each in (EVENTS[0], EVENTS[-1]))
    ends = [each["end"] for each in reports]
    assert (sorted(ends), sorted(set(ends))) == (ends, list(range(first, last + 1, step)))
    assert_recounted(reports, EVENTS, {"1h": 3600, "10m": 600})
    assert {each["group"] for each in reports} == {None, *GROUPS * ("--group-by=area" in flags)}


def test_a_report_uses_nothing_from_its_end_on(run):
    flags = "--window=10m", "--every=15m", "--json"
    whole = run([EVENTS], *flags)
    cut = run([[each for each in EVENTS if each["ts"] < START + 2 * HOUR]], *flags)
    assert (len(cut), cut[-1]["activity"]["forecast_record"]["checked"] > 5) == (8, True)
    assert cut == whole[:8] == run([EVENTS], *flags, f"--until={START + 2 * HOUR}")


@pytest.mark.parametrize("order", ["backwards", "interleaved", "shuffled"])
def test_files_may_come_in_any_order(run, monkeypatch, order):
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", 8000)
    files = {
        "backwards": [EVENTS[900:], EVENTS[400:900], EVENTS[:400]],
        "interleaved": [EVENTS[::2], EVENTS[1::2]],
        "shuffled": [np.random.default_rng(0).permutation(EVENTS).tolist()],
    }[order]
    flags = "--window=20m", "--every=25m", "--json"
    reports = run(files, *flags)
    assert_recounted(reports, EVENTS, {"20m": 1200})
    assert [r["activity"] for r in reports] == [r["activity"] for r in run([EVENTS], *flags)]


EXPORTS = {
    "newest first": [EVENTS[::-1]],
    "newest first, in pages": [EVENTS[:699:-1], EVENTS[699::-1]],
    "by user": [sorted(EVENTS, key=lambda each: each["user"])],
    "shuffled": [sorted(EVENTS, key=lambda each: Random(each["ts"]).random())],
    "two hosts' logs joined": [sorted(EVENTS, key=lambda each: each["ts"] % 20)],
}


@pytest.mark.parametrize("kind", EXPORTS)
@pytest.mark.parametrize("flags", [["--group-by=area"], ["--window=2h", "--every=1h"]])
def test_a_users_order_is_that_of_time_however_the_file_is_sorted(run, monkeypatch, kind, flags):
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", 8000)
    monkeypatch.setattr(spool, "_SORTED_AT_ONCE", 2**10)
    for report in run(EXPORTS[kind], *flags, "--json"):
        last, pairs = {}, Counter()
        end = report["end"] + ("--every=1h" not in flags)
        for each in (e for e in EVENTS if report["start"] <= e["ts"] < end):
            if report["group"] in (None, each["area"]):
                pairs[last.get(each["user"]), each["action"]] += each["user"] in last
                last[each["user"]] = each["action"]
        found = report["symbols"]["transitions"]
        assert {(a, b): n for a in found for b, n in found[a].items()} == +pairs


@pytest.mark.parametrize("kind", ["newest first", "by user"])
def test_the_msbe_keeps_the_order_of_the_file(run, kind):
    (events,) = EXPORTS[kind]
    in_turn = [each | {"ts": START + number} for number, each in enumerate(events)]
    ours, theirs = (run([each], "--group-by=area", "--json") for each in (events, in_turn))
    for key in ("msbe", "burstiness"):
        assert [each["symbols"][key] for each in ours] == [each["symbols"][key] for each in theirs]


def test_steps_stay_even_through_a_clock_change(run):
    zone, change = ZoneInfo("Europe/Paris"), 1_774_746_000  # 02:00 became 03:00
    events = made(start=change - 90 * 60)
    local = [e | {"ts": f"{datetime.fromtimestamp(e['ts'], zone):%F %T}"} for e in events]
    flags = f"--timezone={zone}", "--since=2026-03-29T01:00", "--until=2026-03-29 04:00"
    reports = run([local], *flags, "--every=30m", "--json")
    assert [each["end"] - change for each in reports] == [-3600, -1800, 0, 1800, 3600]
    assert_recounted(reports, events, {"1h": 3600})


def test_a_replay_says_what_the_live_service_said(run):
    config = stream(user="user", symbol="action", time="ts", window="10m", format="json")
    refitter = Refitter(config.name, config)
    task, read = StreamTask(config, "json", listener=refitter.history), 0
    for replayed in run([EVENTS], "--window=10m", "--every=10m", "--json")[:-1]:
        due, last = (
            sum(e["ts"] < replayed["end"] for e in EVENTS),
            int(replayed["end"] * SECOND) - 1,
        )
        task.feed(chunk_of(list(map(json.dumps, EVENTS[read:due]))), last)
        task.move_on(lambda _, last=last: last)
        snapshot = merged(task)
        task.move_on(lambda _, last=last: last + 1)
        (live,), read = json.loads(msgspec.json.encode(refitter.reports(snapshot))), due
        for name in ("profile", "top", "new_users", "audience", "forecast_record"):
            assert live["activity"][name] == replayed["activity"][name], name
        assert (live["symbols"], live["partial"]) == (replayed["symbols"], replayed["partial"])
    assert live["activity"]["new_users"] != live["activity"]["pml_new_users"]


@pytest.mark.parametrize(
    "since",
    [
        "2026-03-02",
        "2026-03-02T00:00",
        "2026-03-02T01:00Z",
        "2026-03-02T03:00:00+02:00",
        START + HOUR,
    ],
)
def test_since_and_until_choose_the_events_without_every(run, since):
    flags = f"--since={since}", f"--until={START + 2 * HOUR}", "--timezone=Atlantic/Azores"
    (report,) = run([EVENTS], *flags, "--json")
    inside = sum(START + HOUR <= each["ts"] < START + 2 * HOUR for each in EVENTS)
    assert report["activity"]["events"] == len(EVENTS) - report["records"]["filtered"] == inside


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--every=soon", '--every: "soon" is not a duration'),
        ("--since=yesterday", '--since: "yesterday" is not a time'),
        ("--since=2026-03-03 --until=2026-03-02", "swap them"),
        ("--since=2026-04-01", "the input's are from 2026-03-02"),
        ("--every=1h --until=2026-01-01 --json", "the input's are from 2026-03-02"),
        ("--every=10ms", "choose a longer"),
        ("--openmetrics", "add --every"),
        ("--csv --json", "not allowed with"),
    ],
)
def test_a_mistake_is_named_before_anything_is_printed(run, flags, words):
    assert words in run([EVENTS], *flags.split(), fails=True)


def test_csv_has_the_figures_of_the_json_and_no_formula(run):
    flags = "--every=1h", "--group-by=area"
    rows = list(csv.DictReader(io.StringIO(run([EVENTS], *flags, "--csv"))))
    assert [row["group"] for row in rows[:5]] == ["", '\'-a,"b"', "'=1+1", r"'@\x1b\n", "eu"]
    for row, report in zip(rows, run([EVENTS], *flags, "--json"), strict=True):
        assert datetime.fromisoformat(row["time"]).timestamp() == int(row["end"]) == report["end"]
        assert int(row["users_seen"]) == report["activity"]["users_seen"]
        audience = report["activity"]["audience"]
        assert float(row["audience_low"] or -1) == pytest.approx(
            audience["low"] if audience else -1
        )


def test_prometheus_loads_the_openmetrics_and_answers_as_a_recount_does(run, tmp_path):
    text = run([EVENTS], "--every=30m", "--group-by=area", "--openmetrics")
    assert list(text_string_to_metric_families(text))  # which is stricter than promtool
    (path := tmp_path / "replay.om").write_text(text)
    command = program("promtool"), "tsdb", "create-blocks-from", "openmetrics"
    subprocess.run([*command, path, tmp_path / "tsdb"], check=True, capture_output=True)
    with running_prometheus(tmp_path, {}) as prometheus:
        for group in ("", "eu", '-a,"b"'):
            selector = f"crowdgauge_users_seen{{group={json.dumps(group)}}}"
            (series,) = prometheus.query(f"{selector}[1d] @ {START + DAY}")
            assert len(series["values"]) == 7
            for end, value in series["values"]:
                inside = (e for e in EVENTS if end - HOUR <= e["ts"] < end)
                assert int(value) == len({e["user"] for e in inside if group in ("", e["area"])})


def test_an_incident_after_the_last_step_is_listed_and_is_in_no_row(crowdgauge, tmp_path):
    path, page = tmp_path / "a.csv", tmp_path / "page.html"
    scraper = crowds.acting("scraper", 5000, 2.5, 3)
    crowds.log_of(crowds.crowd(5, 100), scraper).to_csv(path, index=False)
    flags = "--user=user", "--time=time", "--heavy=500/h", "--every=2h"
    command = "analyze", path, *flags, f"--until={crowds.START + 3 * HOUR}"
    assert "scraper sends" in crowdgauge(*command, "--html", page)[1]
    assert "scraper" in page.read_text()
    (incident,) = json.loads(crowdgauge(*command, "--json")[1])["incidents"]
    assert (incident["users"], incident["ended"]) == (["scraper"], None)
    rows = csv.DictReader(io.StringIO(crowdgauge(*command, "--csv")[1]))
    assert [row["open_incidents"] for row in rows] == [""]


def test_the_function_replays_too(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in EVENTS))
    since = datetime.fromisoformat("2026-03-02T02:00+01:00")
    reports = library.analyze(
        path, user="user", time="ts", every="1h", since=since, until=START + 7200
    )
    assert ([each.end - START for each in reports], reports.incidents) == ([3600, 7200], [])


def test_a_silent_tenant_is_named_and_the_end_of_the_log_is_no_outage(crowdgauge, tmp_path):
    silence = MONDAY + 7.5 * DAY
    weeks = Weeks.of(8, 600, seed=1).with_silence(silence, silence + 4 * HOUR)
    flags = "--user=user", "--time=time", "--group-by=tenant", "--max-groups=1", "--every=4h"
    path, page = weeks.saved(tmp_path / "weeks.csv"), tmp_path / "page.html"
    status, out, _ = crowdgauge("analyze", path, *flags, f"--since={silence}", "--html", page)
    assert (status, out.count("few users"), "Usual" in out) == (0, 1, True)
    assert f"t{TENANT} had 0 users in 1h" in out
    assert f"t{TENANT} had 0 users in 1h" in page.read_text()


def test_a_few_users_do_not_change_the_mix_and_many_who_do_as_much_do():
    def changes(*others):
        incidents = crowds.replay(usual, *others, every="1h", exempt=["job*"]).incidents
        return [each.symbol for each in incidents if each.kind == "mix_change"]

    usual, hours = crowds.crowd(9 * 24, 200, median=2), (200, 203)
    assert changes(crowds.acting(["job1", "job2"], 300, *hours, ["export"])) == []
    assert changes(crowds.acting([f"u{i}" for i in range(200)], 3, *hours, ["export"])) == [
        "export"
    ]
