"""The heavy count, the chances, the quantiles and the shares, against the truth and each other."""

import gzip
import json
from collections import Counter

import crowdgauge
import numpy as np
import pytest
from crowdgauge.config.units import Limit

from bench.heavy_users import CROWDS, HOUR, Log, calibration, judged, named, simulated


@pytest.fixture(scope="module")
def channels(real_logs):
    """The reports on Wikipedia's channels, and their edits."""
    path = real_logs / "wikipedia-edits.jsonl.gz"
    with gzip.open(path, "rt") as lines:
        edits = list(map(json.loads, lines))
    found = crowdgauge.analyze(path, user="user", time="time", group_by="channel", max_groups=60)
    return {r.group: (r.activity, [e for e in edits if e["channel"] == r.group]) for r in found}


@pytest.mark.parametrize(
    "crowd", ["Poisson users", "Visits of 10 events", "Visits of 5, weights 1 and 0.5"]
)
def test_the_count_the_chances_and_the_quantiles_are_calibrated(crowd):
    found = calibration(*CROWDS[crowd], crowds=12)
    assert found.count == pytest.approx(1, abs=0.1)
    assert found.coverage > 0.6
    for chances in ((0.1, 0.5), (0.5, 0.9), (0.9, 1)):
        said, true = found.within(*chances)
        assert said == pytest.approx(true, abs=0.07)
    assert found.quantiles == pytest.approx(1, abs=0.2)


def test_the_count_s_interval_allows_for_skewed_weights():
    assert calibration(*CROWDS["Weights, 2 within users"], crowds=12).coverage > 0.6


@pytest.mark.parametrize("visit", [1, 5])
def test_the_count_is_the_sum_of_everyone_s_chances_whatever_top_is(visit):
    log, heavy = simulated(seed=1, visit=visit, hours=1, bursts=20), (Limit("60/h"),)
    everyone, nobody = (judged(log, 0, HOUR, heavy=heavy, top=top) for top in (5000, 0))
    total = sum(user.heavy_probability for user in everyone.top)
    assert everyone.heavy_users.value == pytest.approx(total, abs=0.01)
    assert nobody.heavy_users.value == pytest.approx(total, abs=0.01)
    assert nobody.flagged == everyone.flagged


@pytest.mark.parametrize("crowd", [1, 5000])
def test_500_ids_just_under_the_limit_are_not_heavy(crowd):
    log = simulated(seed=0, hours=1, rates=np.full(crowd, 4.0)).joined_by(500, 450)
    report = judged(log, 0, HOUR, heavy=(Limit("500/h"),))
    assert report.top[0].events > 500
    assert report.heavy_users.low == 0 <= report.heavy_users.value < 1
    assert not report.flagged
    assert report.rate_quantiles["99"] * HOUR == pytest.approx(450, rel=0.03)


@pytest.mark.parametrize(("rate", "limit"), [(50, 80), (300, 380)])
def test_alike_users_whose_visits_take_them_over_the_limit_are_not_heavy(rate, limit):
    log = simulated(seed=0, visit=5, hours=1, rates=np.r_[np.full(1000, rate), 3 * rate])
    report = judged(log, 0, HOUR, heavy=(Limit(f"{limit}/h"),))
    over, heavy = (log.counts(0, HOUR) > limit).sum(), report.heavy_users
    assert heavy.low <= 1 <= heavy.high
    assert heavy.value < over / 4
    assert set(named(report)) <= {1000}


@pytest.mark.parametrize("heavy", [[], ["50/d"]])
def test_on_a_web_log_the_count_is_the_sum_of_the_chances(real_logs, heavy):
    (report,) = crowdgauge.analyze(
        real_logs / "web-access.log.gz", user="ip", heavy=heavy, top=1000
    )
    total = sum(user.heavy_probability for user in report.activity.top)
    assert report.activity.heavy_users.value == pytest.approx(total, abs=0.01)
    assert total < 5


def test_top_shares_are_of_the_window_s_traffic_where_most_users_come_once():
    log = Log(np.r_[np.arange(1000), np.zeros(30, int)], np.linspace(0, HOUR - 1, 1030))
    assert judged(log, 0, HOUR).top_shares == pytest.approx({"1": 40 / 1030, "10": 130 / 1030})


def test_the_busiest_percent_of_a_few_users_is_one_whole_user(channels):
    report, edits = channels["#et.wikipedia"]
    busiest = max(Counter(edit["user"] for edit in edits).values())
    assert (
        report.top_shares["1"] == pytest.approx(busiest / len(edits)) == pytest.approx(0.63, 0.01)
    )


def test_a_channel_that_is_mostly_bots_has_a_limit_that_its_people_support(channels):
    report, edits = channels["#vi.wikipedia"]
    assert 10 < report.heavy_rate * report.duration_seconds < 100
    assert report.flagged[:2] == report.top[:2]
    assert {user.user for user in report.flagged} <= {e["user"] for e in edits if e["isRobot"]}


def test_no_channel_has_a_limit_far_beyond_its_busiest_user(channels):
    judged = [report for report, _ in channels.values() if report.heavy_rate]
    assert len(judged) > 30
    for report in judged:
        allowed = report.heavy_rate * report.duration_seconds
        assert allowed <= max(12, 5 * report.top[0].events) + 1e-6


@pytest.mark.parametrize("minutes", [5, 10, 30, 60])
def test_a_swarm_hardly_moves_the_limit_from_one_window(minutes):
    rates = np.random.default_rng(5).lognormal(0.65, 1.2, 11_000)
    calm = simulated(seed=5, hours=1, rates=rates).joined_by(1, 36_000)
    before = judged(calm, 0, HOUR)
    during = judged(calm.joined_by(450, 450, HOUR - 60 * minutes), 0, HOUR)
    assert 1 / 1.5 < during.heavy_rate / before.heavy_rate < 2
    assert named(during)[0] == named(before)[0] == calm.users.max()


@pytest.mark.parametrize("hours", [1, 12])
def test_regulars_among_one_time_visitors_are_never_flagged(hours):
    visitors, end = 5000 * hours, HOUR * hours
    log = Log(np.arange(visitors), np.random.default_rng(0).uniform(0, end, visitors))
    log = log.joined_by(100, 20, until=end)
    steps = np.geomspace(10, end, 40 if hours == 1 else 8)
    assert not any(named(judged(log, 0, end, observed)) for observed in steps)


def test_crowds_that_come_in_visits_rarely_have_anyone_flagged():
    logs = (simulated(seed, visit=10, hours=1) for seed in range(30))
    assert sum(bool(named(judged(log, 0, HOUR))) for log in logs) <= 3
