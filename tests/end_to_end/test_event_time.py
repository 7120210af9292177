"""Strays, old data and wrong clocks, as `analyze` and the HTTP API report them."""

import gzip
import json
import random
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.rig.browser import Browser
from tests.rig.service import until
from tests.rig.streams import Streams, append, events, spread

HOUR, DAY = 3600, 86400
OLD = 1_699_999_200  # on the hour, so that a live window's panes fit the last hour exactly
TWO_HOURS = spread(20_000, OLD, 2 * HOUR)
FIELDS = {"user": "u", "time": "t"}
FLAGS = "--user=u", "--time=t"
REPLAY = FIELDS | {"grace": "1d"}
AUTUMN = int(datetime(2023, 10, 29, 1, tzinfo=UTC).timestamp())  # when Berlin's clocks went back

# By name: the strays' times, where they stand in the file, and the reason that they are given.
STRAYS = {
    "first-ahead": ([OLD + DAY], 0, "future"),
    "three-ahead": ([OLD + DAY + i for i in range(3)], 100, "future"),
    "last-ahead": ([OLD + DAY], 20_000, "future"),
    "last-under-a-window-ahead": ([OLD + 2 * HOUR + 2700], 20_000, "future"),
    "months-ahead": ([OLD + 100 * DAY + i for i in range(60)], 9000, "future"),
    "many-ahead": ([OLD + DAY + i for i in range(60)], 9000, "future"),
    "first-back": ([OLD - 20 * DAY], 0, "late"),
    "three-back": ([OLD - 20 * DAY] * 3, 9000, "late"),
}


def with_strays(times, strays, place):
    return events([*times[:place], *strays, *times[place:]])


def wall_clock(times, zone):
    return [f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for at in times]


def count(report):
    return report["activity"]["events"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("time")


@pytest.fixture(scope="module")
def service(folder):
    now, streams = int(time.time()), {}

    def add(name, content, settings, modified=None):
        append(folder / f"{name}.jsonl", content, modified)
        streams[name] = settings

    for name, (strays, place, _) in STRAYS.items():
        add(name, with_strays(TWO_HOURS, strays, place), REPLAY | {"window": ["1h", "30d"]})
    add("one-now", with_strays(TWO_HOURS, [now], 100), REPLAY)
    berlin = REPLAY | {"timezone": "Europe/Berlin"}
    add("autumn", events(wall_clock(range(AUTUMN - 2 * HOUR, AUTUMN), "Europe/Berlin")), berlin)

    scraped = sorted(spread(1500, now - 3 * DAY - 2 * HOUR, 2 * HOUR) * 2)
    scraping = "".join(
        events([at], u="scraper" if i % 2 else i, s="hit") for i, at in enumerate(scraped)
    )
    watched = FIELDS | {"heavy": "100/h"}
    add("replay", scraping, watched | {"grace": "1d"})
    add("idle", scraping, watched, modified=scraped[-1])
    add("just-written", scraping, watched | {"grace": "2m"}, modified=now - 150)
    add("paused", scraping, watched | {"grace": "500ms"})
    since = events(spread(5000, now - 3 * DAY, 3 * DAY))
    add("filtered", scraping + since, watched | {"filter": "s=hit", "grace": "1d"})
    for name in ("ahead", "behind"):
        add(name, events(spread(50, now - 1, 1)), FIELDS | {"window": "2s", "grace": "200ms"})
    add("zone", events(wall_clock(spread(20_000, now - 2 * HOUR, 2 * HOUR), "Etc/GMT-1")), FIELDS)
    add("undated", events(range(20_000)), {"user": "u", "heavy": "100/h"})
    add("few-undated", events(range(3)), {"user": "u"})
    with Streams(folder, streams) as started:
        yield started


@pytest.mark.parametrize("name", STRAYS)
def test_strays_are_set_aside_alike_in_every_mode(analyze, service, name):
    strays, place, reason = STRAYS[name]
    content, read = with_strays(TWO_HOURS, strays, place), 20_000 + len(strays)
    (hour,), (whole,) = analyze(content, *FLAGS, "--window=1h"), analyze(content, *FLAGS)
    live, month = (service.report(name, read, window) for window in ("1h", "30d"))
    for report in (hour, whole, live):
        assert report["records"]["rejected"] == {reason: len(strays)}
    assert count(hour) == count(live) == 10_000
    for report in (whole, month):
        assert report["activity"]["duration_seconds"] == pytest.approx(2 * HOUR, abs=1)


def test_many_scattered_strays_do_not_bear_each_other_out(analyze):
    times = list(TWO_HOURS)
    for i in range(40):
        times.insert(i * 487, OLD + (DAY if i % 2 else -2 * DAY) + i)
    (report,) = analyze(events(times), *FLAGS, "--window=1h")
    assert (count(report), report["records"]["rejected"]) == (10_000, {"future": 20, "late": 20})


def test_files_that_were_joined_in_the_wrong_order_have_no_strays(analyze):
    days = [at for day in range(30) for at in spread(600, OLD + day * DAY, 8 * HOUR)]
    (report,) = analyze(events([*spread(50, OLD + 30 * DAY, HOUR), *days]), *FLAGS)
    assert count(report) == 18_050


def test_a_replay_s_grace_is_not_used_up_before_it_is_read(service):
    until(lambda: service.notices("just-written"))
    report = service.report("just-written", 3000)
    assert (count(report) > 1400, report["old"]) == (True, True)


def test_a_row_dated_now_does_not_make_old_data_late(service):
    report = service.report("one-now", 20_001)
    assert (count(report), report["records"]["rejected"]) == (10_000, {"future": 1})


def test_in_a_log_with_nights_only_its_order_makes_a_stray(analyze):
    days = [at for day in range(5) for at in spread(300, OLD + day * DAY, 8 * HOUR)]
    morning = [OLD + 7 * DAY]
    (report,) = analyze(with_strays(days, morning, len(days)), *FLAGS, "--window=1h")
    assert (count(report), report["records"]["rejected"]) == (1, {})
    (report,) = analyze(with_strays(days, morning, 700), *FLAGS, "--window=1h")
    assert (count(report), report["records"]["rejected"]) == (38, {"future": 1})


def test_a_filter_s_rare_matches_are_no_strays(analyze):
    content = events([OLD - 9 * DAY], s="hit") + events(spread(900, OLD - 9 * DAY, 9 * DAY))
    content += events(spread(500, OLD, 60), s="hit") + events(spread(900, OLD + 60, 9 * DAY))
    (report,) = analyze(content + events([OLD + 9 * DAY], s="hit"), *FLAGS, "--filter=s=hit")
    assert count(report) == 502


def test_real_logs_lose_no_event(crowdgauge, real_logs, tmp_path):
    names = "student-messages", "shop-orders", "ocean-api"
    heads = {n: gzip.decompress((real_logs / f"{n}.csv.gz").read_bytes()) for n in names}
    for name, content in heads.items():
        path = tmp_path / f"{name}.csv"
        path.write_bytes(b"".join(content.splitlines(keepends=True)[:5131]))
        flags = "--symbol=user", "--time=time", "--window=1h", "--json"
        (report,) = json.loads(crowdgauge("analyze", path, *flags)[1])["reports"]
        assert report["records"]["counted"] == 5130


@pytest.mark.parametrize("order", ["forwards", "backwards", "jittered"])
def test_the_order_of_a_log_tells_which_hour_it_is(analyze, monkeypatch, order):
    times = list(range(AUTUMN - 2 * HOUR, AUTUMN + HOUR // 2))
    if order == "jittered":
        dice = random.Random(1)
        times.sort(key=lambda at: at + dice.uniform(0, 30))
    if order != "backwards":
        monkeypatch.setattr("crowdgauge.sources.file_reader.CHUNK_BYTES", 30_000)
    content = events(wall_clock(times[:: -1 if order == "backwards" else 1], "Europe/Berlin"))
    (report,) = analyze(content, *FLAGS, "--timezone=Europe/Berlin", "--window=1h")
    assert (count(report), report["end"]) == (3600, max(times))


def test_filtered_records_tell_the_hour_of_a_rare_match(analyze):
    before, (match,), after = (
        wall_clock(times, "Europe/Berlin")
        for times in (range(AUTUMN - 2 * HOUR, AUTUMN + 900), [AUTUMN + 900], [AUTUMN + 901])
    )
    content = events(before) + events([match], s="hit") + events(after)
    (report,) = analyze(content, *FLAGS, "--timezone=Europe/Berlin", "--filter=s=hit")
    assert report["end"] == AUTUMN + 900


def test_a_followed_log_goes_through_the_autumn_change(service, folder):
    for half in range(1, 4):
        times = range(AUTUMN + (half - 1) * 1800, AUTUMN + half * 1800)
        append(folder / "autumn.jsonl", events(wall_clock(times, "Europe/Berlin")))
        report = service.report("autumn", 7200 + half * 1800)
        assert (count(report), report["end"]) == (3600, times[-1])


def test_a_replay_is_shown_as_old_and_flags_nobody_to_prometheus(service):
    report = service.report("replay", 3000)
    assert (report["old"], report["partial"]) == (True, False)
    assert report["activity"]["top"][0]["flagged"]
    assert service.metric("window_old", stream="replay") == [1]
    assert service.metric("sustained_heavy_users", stream="replay") == [0]
    assert not any(service.metric("top_user_flagged", stream="replay"))
    assert "3d ago" in service.notice("replay", "old_data")


def test_the_page_says_that_a_replay_is_old(service):
    service.notice("replay", "old_data")
    with Browser() as browser:
        browser.open(f"{service.url}/?stream=replay")
        assert "raise no alert" in browser.wait_for("#notices", "The data is old.")
        assert browser.text("#pulse .badge") == "Old data"


@pytest.mark.parametrize(("name", "read"), [("idle", 3000), ("filtered", 8000)])
def test_events_of_three_days_ago_are_not_the_current_window(service, name, read):
    report = service.report(name, read, when=lambda report: not report["old"])
    assert (count(report), report["records"]["counted"]) == (0, 3000)
    assert report["end"] > time.time() - 600
    assert service.metric("sustained_heavy_users", stream=name) == [0]


def test_a_replay_that_pauses_is_empty_and_then_goes_on_where_it_was(service, folder):
    end = service.report("replay", 3000)["end"]
    assert count(service.report("paused", 3000, when=lambda report: not report["old"])) == 0
    assert "use analyze" in service.notice("paused", "idle")

    def resumed():
        append(folder / "paused.jsonl", events([end]))
        report = service.report("paused")
        return report["old"] and report

    report = until(resumed)
    assert count(report) > 1400
    assert (report["end"], report["records"]["rejected"]) == (end, {})


@pytest.mark.parametrize(
    ("name", "hours", "reason"), [("ahead", 2, "future"), ("behind", -2, "late")]
)
def test_while_all_records_are_rejected_the_window_drains_and_says_why(
    service, folder, name, hours, reason
):
    def moved_on():
        append(folder / f"{name}.jsonl", events([time.time() + hours * HOUR] * 5))
        report = service.report(name)
        return report["end"] > since + 1 and report

    service.report(name, 50)
    since = time.time()
    assert count(until(moved_on, 30)) == 0
    assert f"as {reason}" in service.notice(name, "rejected")
    assert "--timezone" in service.notice(name, "rejected")


def test_local_times_read_as_utc_are_noticed_and_not_piled_onto_now(service):
    assert count(service.report("zone", 20_000)) < 11_000
    assert "set --timezone" in service.notice("zone", "ahead")
    assert "set --timezone" in service.log


def test_a_backlog_with_no_times_has_no_rates(service):
    report = service.report("undated", 20_000)
    activity = report["activity"]
    assert (count(report), report["partial"], report["start"]) == (20_000, True, None)
    assert activity["duration_seconds"] is activity["heavy_users"] is None
    assert not any(user["flagged"] for user in activity["top"])
    assert "--time" in service.notice("undated", "undated")


def test_a_few_lines_with_no_times_do_not_withhold_the_rates_of_many(service, folder):
    service.report("few-undated", 3)
    append(folder / "few-undated.jsonl", events(range(500)))
    assert service.report("few-undated", 503)["activity"]["duration_seconds"] > 0


@pytest.mark.parametrize("spelling", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S000"])
@pytest.mark.parametrize("kind", [str, int])
def test_a_date_without_separators_is_no_epoch(analyze, spelling, kind):
    times = range(OLD, OLD + 30 * HOUR, HOUR)
    spelt = [kind(datetime.fromtimestamp(at, UTC).strftime(spelling)) for at in times]
    (report,) = analyze(events(spelt), *FLAGS)
    assert (report["start"], report["end"]) == (times[0], times[-1])
