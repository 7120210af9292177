import json
from collections import Counter

import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.simulation.crowd import ACTIONS, FIXED_START, Crowd
from crowdgauge.simulation.demo import DemoSource
from crowdgauge.simulation.narration import narrate
from crowdgauge.simulation.rehearsal import Rehearsal
from crowdgauge.simulation.story import ROUND_SECONDS, Story
from crowdgauge.views.wording import NOTABLE_Z

SCRAPER = "user-20001"


@pytest.fixture(scope="module")
def played():
    """By seconds since the opening: the Report and its Narration."""
    rehearsal = Rehearsal()
    moments = (0, 25, 44, 55, 140, 200, 280, ROUND_SECONDS + 55)
    reports = {seconds: rehearsal.report_at(seconds) for seconds in moments}
    return {t: (each, narrate(rehearsal.source.status.story, each)) for t, each in reports.items()}


def flagged(report):
    return [user.user for user in report.activity.top if user.flagged]


def test_it_opens_on_a_full_window_of_a_steady_crowd(played):
    report, narration = played[0]
    assert narration.scenes[narration.scene] == "A steady crowd"
    assert not report.partial
    assert report.activity.forecast_record.checked >= 3
    assert report.activity.users_seen < narration.truth.audience / 2
    assert report.activity.audience.value == pytest.approx(narration.truth.audience, rel=0.1)
    assert report.activity.new_users.value == pytest.approx(narration.truth.new_users, rel=0.1)


def test_the_scraper_is_flagged_before_it_is_sustained(played):
    report, narration = played[25]
    first = report.activity.top[0]
    assert (first.user, first.sustained, first.flagged) == (SCRAPER, False, True)
    assert first.heavy_probability > 0.9
    assert narration.truth.top_rates[0] == pytest.approx(20 * 15 / 60, rel=0.03)


@pytest.mark.parametrize(
    ("seconds", "scene", "heavy", "storm"),
    [
        (0, "A steady crowd", [], False),
        (44, "A scraper arrives", [SCRAPER], False),
        (55, "A retry storm", [SCRAPER], True),
        (140, "The storm passes", [SCRAPER], False),
        (280, "The scraper is blocked", [], False),
        (ROUND_SECONDS + 55, "A retry storm", [SCRAPER], True),
    ],
)
def test_the_estimates_and_the_truth_follow_the_narration(played, seconds, scene, heavy, storm):
    report, narration = played[seconds]
    assert narration.scenes[narration.scene] == scene
    assert (flagged(report), narration.truth.heavy_users) == (heavy, len(heavy))
    assert (report.symbols.burstiness > NOTABLE_Z, narration.truth.retries) == (storm, storm)


def test_the_stated_truth_is_what_the_events_come_to():
    story = Story(Crowd(5, 200, "zipf", seed=3), 0, seed=3)
    start, end = 30 * SECOND, 400 * SECOND
    events = story.events(start, end)
    assert (np.diff(events.times) >= 0).all()
    assert start <= events.times[0] <= events.times[-1] < end
    assert np.bincount(events.users) / 370 == pytest.approx(story.rates(start, end), rel=0.06)
    intended = np.unique([events.times, events.users, events.actions], axis=1)[2]
    shares = dict(zip(ACTIONS, np.bincount(intended) / len(intended), strict=True))
    assert shares == pytest.approx(story.shares(start, end), abs=0.005)


def test_a_clock_that_leaps_or_steps_back_makes_no_more_than_the_opening_history():
    times = [FIXED_START + hours * 3600 * SECOND for hours in (0, 0, 12, 11)]
    source = DemoSource(iter(times).__next__)
    first, after_sleep, after_step = (source.read(0).times for _ in range(3))
    assert np.ptp(first) == pytest.approx(np.ptp(after_sleep), rel=0.01)
    assert len(after_step) == 0


def test_simulate_tells_the_same_story_and_repeats_it_for_a_seed(crowdgauge, tmp_path):
    flags = "simulate", "--story", "--duration", "60s", "--truth", tmp_path / "truth.json"
    status, out, _ = crowdgauge(*flags)
    assert (status, out) == crowdgauge(*flags)[:2]
    truth = json.loads((tmp_path / "truth.json").read_text())
    events = [json.loads(line) for line in out.splitlines()]
    ((busiest, count),) = Counter(event["user"] for event in events).most_common(1)
    assert busiest == truth["story"]["scraper"] == SCRAPER
    assert count == pytest.approx(50 * truth["story"]["scraper_rate"], rel=0.15)
    buys = Counter(
        (e["ts"] - FIXED_START // 1000) // 15_000 for e in events if e["action"] == "buy"
    )
    assert buys[3] > 6 * max(buys[0], buys[1], buys[2])
