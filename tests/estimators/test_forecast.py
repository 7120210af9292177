import numpy as np
import pytest

from bench.activity import coverage, crowds, logs, published
from estimators import Attendance, Profile, fit_bernoulli, fit_poisson, forecast
from estimators.outlook import departures

pytestmark = pytest.mark.filterwarnings("error")
HOUR = 3600.0


def steady(rng, users=4000, hours=2):
    ids = np.repeat(np.arange(users), rng.poisson(hours * rng.lognormal(-0.5, 1, users)))
    return ids, rng.uniform(0, hours * HOUR, len(ids))


def in_sessions(rng):
    ids, times = steady(rng)
    requests = rng.geometric(0.1, len(ids))
    return ids.repeat(requests), times.repeat(requests) + rng.uniform(0, 5, requests.sum())


def passing_through(rng, users=20_000):
    """Each user is around for 40 minutes, and never again."""
    ids = np.repeat(np.arange(users), rng.poisson(2, users))
    return ids, rng.uniform(-HOUR, 2 * HOUR, users)[ids] + rng.uniform(0, 2400, len(ids))


def first_hour(ids, times):
    """The profile and attendance, and the new users in the second hour."""
    seen, counts = np.unique(ids[(times >= 0) & (times < HOUR)], return_counts=True)
    later = np.setdiff1d(ids[(times >= HOUR) & (times < 2 * HOUR)], seen)
    return Profile.of(counts), Attendance.of(ids, times, 0, HOUR), len(later)


def test_intervals_cover_nine_in_ten_on_steady_users():
    trials = [
        coverage.trial(*each)
        for shape in crowds.GRID
        for each in crowds.trials(shape, 2000, 3000, 40)
    ]
    for results in zip(*trials, strict=True):
        assert 0.85 <= np.mean([e.low <= truth <= e.high for e, truth in results]) <= 0.98
    assert sum(t[0][0].value for t in trials) == pytest.approx(
        sum(t[0][1] for t in trials), rel=0.02
    )


def test_the_departures_are_standard_normal_on_steady_users():
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        profile, attendance, _ = first_hour(*steady(rng, 1000))
        tests = departures.churn(attendance), departures.swings(attendance)
        scores.append([departures.sessions(profile, attendance), *tests])
    assert np.mean(scores, axis=0) == pytest.approx(0, abs=0.25)
    assert np.std(scores, axis=0) == pytest.approx(1, abs=0.2)


def test_steady_users_get_the_poisson_fit_that_was_passed_in():
    profile, attendance, _ = first_hour(*steady(np.random.default_rng(0)))
    rates = fit_poisson(profile, HOUR)
    ahead = forecast(profile, attendance, rates=rates)
    assert ahead.fit is rates
    assert ahead.new_users(2).value == pytest.approx(rates.new_users(2 * HOUR))
    assert ahead.audience(2).value == pytest.approx(profile.users + rates.new_users(2 * HOUR))


@pytest.mark.parametrize(("crowd", "error"), [(in_sessions, 0.1), (passing_through, 0.25)])
def test_sessions_and_churn_mislead_counts_but_not_the_forecast(crowd, error):
    profile, attendance, truth = first_hour(*crowd(np.random.default_rng(0)))
    assert forecast(profile).new_users(1).value < 0.6 * truth
    estimate = forecast(profile, attendance).new_users(1)
    assert estimate.value == pytest.approx(truth, rel=error)
    assert estimate.low < truth < estimate.high


def test_a_closed_crowd_that_is_all_seen_has_nobody_to_come():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(500), rng.poisson(60, 500))
    profile, attendance, _ = first_hour(ids, rng.uniform(0, 2 * HOUR, len(ids)))
    audience = forecast(profile, attendance).audience(10)
    assert (audience.low, round(audience.value), round(audience.high)) == (500, 500, 500)


def test_a_sample_of_events_gives_the_whole_streams_figures():
    rng = np.random.default_rng(0)
    ids, times = steady(rng, 40_000)
    whole, _, new = first_hour(ids, times)
    kept = rng.random(len(ids)) < 0.5
    profile, attendance, _ = first_hour(ids[kept], times[kept])
    ahead = forecast(profile, attendance, sample_rate=0.5)
    assert ahead.audience(0).value == pytest.approx(whole.users, rel=0.02)
    assert ahead.new_users(1).value == pytest.approx(new, rel=0.1)


def test_the_operators_slots_are_used():
    profile, attendance, _ = first_hour(*steady(np.random.default_rng(0)))
    ahead = forecast(profile, attendance, slot_profile=(attendance.profile(6), 6))
    expected = fit_bernoulli(attendance.profile(6), 6).new_users(6)
    assert ahead.new_users(1).value == pytest.approx(expected)


@pytest.mark.parametrize("parts", range(1, 13))
def test_a_young_window_with_partial_parts_is_not_mistaken_for_a_trend(parts):
    ids, times = steady(np.random.default_rng(parts), 20_000)
    profile, _, truth = first_hour(ids, times)
    part = HOUR / max(1, parts - 1.2)
    start = -0.7 * part if parts > 2 else 0
    end = start + parts * part if parts > 2 else HOUR
    full = Attendance.of(ids[times < HOUR], times[times < HOUR], start, end, parts)
    seconds = np.diff(np.linspace(start, end, parts + 1).clip(0, HOUR))
    attendance = Attendance(full.patterns, full.users, seconds, full.events)
    estimate = forecast(profile, attendance).new_users(1)
    assert estimate.value == pytest.approx(truth, rel=0.06)
    assert estimate.high - estimate.low < 0.25 * truth


@pytest.mark.parametrize("users", [0, 1, 5])
def test_too_few_users_are_unknown(users):
    ahead = forecast([1] * users, Attendance.of(range(users), range(users), 0, HOUR))
    assert ahead.new_users(1) is None
    assert ahead.audience(10) is None


def test_one_sweep_of_a_crawler_is_not_expected_again():
    rng = np.random.default_rng(0)
    ids, times = in_sessions(rng)
    swept = np.append(ids, 10_000 + np.arange(800)), np.append(times, rng.uniform(1300, 1400, 800))
    profile, attendance, truth = first_hour(*swept)
    told_nothing = fit_bernoulli(attendance.profile(3), 3).new_users(3)
    error = abs(forecast(profile, attendance).new_users(1).value - truth)
    assert error < 0.6 * abs(told_nothing - truth)


def test_on_real_logs_it_beats_heaps_law_and_its_intervals_hold(real_logs):
    cases = list(logs.real_cases(real_logs))
    truth = np.array([case.truth for case in cases])
    ours = [forecast(case.profile, case.attendance).new_users(case.horizon) for case in cases]
    heaps = np.array([published.heaps(case.attendance, case.horizon) for case in cases])
    value, low, high = np.array([(e.value, e.low, e.high) for e in ours]).T
    assert np.abs(value / truth - 1).mean() < 0.85 * np.abs(heaps / truth - 1).mean()
    assert ((low <= truth) & (truth <= high)).mean() >= 0.8
