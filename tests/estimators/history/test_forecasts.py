from dataclasses import replace

import numpy as np
import pytest

from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY, Weeks, steady
from estimators import Estimate, History, Observation
from estimators.history import Score, widened

WINDOW = 4 * HOUR


@pytest.fixture(scope="module")
def walked():
    weeks, history = Weeks.of(20, 60, seed=1), History(WINDOW, horizon=3)
    for end in history.instants(MONDAY + WINDOW, MONDAY + 20 * DAY):
        history.observe(weeks.observed(end, WINDOW))
    return weeks, history


def strangers(number, users, window=60, **more):
    """Window `number`, whose users have never come before."""
    keys = np.arange(users, dtype=np.uint64) + np.uint64(number * 10**6)
    return Observation(window * number, users, users, keys=keys, **more)


def test_with_no_history_the_forecasts_are_the_windows_own():
    seen = Observation.of(*steady(500, 60, 1, seed=0), MONDAY + 60, 60, horizon=10)
    history = History(60)
    history.observe(seen)
    outlook = history.outlook(seen)
    assert seen.new_users.value > 0
    assert (outlook.new_users, outlook.audience) == (seen.new_users, seen.audience)
    assert outlook.usual_users is None
    assert history.scores() == (None, None)


def test_the_outcomes_are_the_users_who_really_came(walked):
    weeks, history = walked
    table = history.table()
    for row in (0, 101, 333):
        end = table["end"][row]
        seen, in_two, in_four = (
            len(set(weeks.users[weeks.during(end - WINDOW, end + ahead * WINDOW)]))
            for ahead in (0, 1, 3)
        )
        assert table["actual_new_users"][row] == in_two - seen
        assert table["actual_audience"][row] == in_four


@pytest.mark.parametrize("name", ["new_users", "audience"])
def test_forecasts_beat_last_week_and_their_intervals_hold(walked, name):
    table = walked[1].table()
    later, week_before = np.arange(9 * 24, 19 * 24), np.arange(2 * 24, 12 * 24)
    truth, value, low, high = (
        table[column][later] for column in (f"actual_{name}", name, f"{name}_low", f"{name}_high")
    )
    last_week = table[f"actual_{name}"][week_before]
    assert np.abs(value - truth).sum() < np.abs(last_week - truth).sum()
    assert np.mean((low <= truth) & (truth <= high)) > 0.85
    assert np.median((high - low) / value) < 0.7


@pytest.mark.parametrize("every", [HOUR, WINDOW])
def test_a_forecast_between_observations_is_of_that_instant(every):
    weeks, history = Weeks.of(5, 400, seed=2), History(WINDOW)
    errors = []
    for end in np.arange(MONDAY + WINDOW, MONDAY + 5 * DAY, every):
        history.observe(weeks.observed(end, WINDOW))
        if 3.5 * DAY < end - MONDAY < 4.5 * DAY:
            now, then = (weeks.observed(end + 0.8 * every + k * WINDOW, WINDOW) for k in (0, 1))
            truth = len(np.setdiff1d(then.keys, now.keys))
            errors.append(history.outlook(now).new_users.value / truth - 1)
    assert np.abs(errors).mean() < 0.1


def test_the_audience_follows_a_new_level_before_its_horizon_has_passed():
    history, times = History(DAY), DAY * np.r_[0:35:3500j, 35:40:1500j]
    for end in history.instants(DAY, 40 * DAY):
        history.observe(seen := Observation.of(np.arange(len(times)), times, end, DAY))
    latest_known, truth = 6 * 100 + 5 * 300, 11 * 300
    assert 1.1 * latest_known < history.outlook(seen).audience.value < truth


def test_once_learned_a_forecast_is_the_same_with_or_without_the_windows_own(walked):
    weeks, history = walked
    seen, own = weeks.observed(history.last_end, WINDOW), Estimate(5000, 4000, 6000)
    outlook = history.outlook(replace(seen, new_users=own, audience=own))
    assert outlook.new_users.value == history.table()["new_users"][-1]
    assert outlook.audience.value == history.table()["audience"][-1]


def test_the_audience_of_steady_traffic_beats_as_last_time():
    users, times = steady(1000, 60, 500, seed=3)
    history = History(60)
    for end in MONDAY + 60 * np.arange(1, 500):
        history.observe(Observation.of(users, times, end, 60))
    table = history.table()  # Its rows are five windows apart.
    truth, value = table["actual_audience"][3:-2], table["audience"][5:-2]
    assert np.abs(value - truth[2:]).sum() < np.abs(truth[:-2] - truth[2:]).sum()


def test_the_audience_of_members_who_nearly_all_come_is_as_good_as_last_weeks():
    """Their arrivals swing with the weekday and their audience does not, so most candidates err."""
    rng, members, history = np.random.default_rng(0), 4000, History(DAY)
    events = rng.poisson(np.tile([3000] * 5 + [1000] * 2, 9) * rng.lognormal(0, 0.1, 63))
    times = MONDAY + DAY * (np.repeat(np.arange(63), events) + rng.random(events.sum()))
    users = (members * rng.random(len(times)) ** 2).astype(int)
    for end in MONDAY + DAY * np.arange(1, 64):
        keys = np.unique(users[(times >= end - DAY) & (times < end)]).astype(np.uint64)
        history.observe(Observation(end, len(keys), len(keys), keys=keys))
    truth = np.array(
        [len(set(users[abs(times - MONDAY - (day + 5.5) * DAY) < 5.5 * DAY])) for day in range(53)]
    )
    missed = np.abs(history.table()["audience"][28:53] - truth[28:]).sum()
    assert missed < 1.1 * np.abs(truth[14:-14] - truth[28:]).sum()


def test_checks_made_elsewhere_are_scored_once_a_rule_has_answered():
    history, own = History(60), Estimate(50, 40, 60)
    history.add_check(100, own, own, None)
    assert history.scores()[0] is None
    history.add_check(50, own, own, 100)
    assert history.scores()[0] == Score(2, 0.25, 0.5, "as last time", 1)


def test_the_score_is_of_what_was_served_beside_the_best_rule(walked):
    table, score = walked[1].table(), walked[1].scores()[1]
    rows = np.flatnonzero((table["end"] % WINDOW == 0) & ~np.isnan(table["actual_audience"]))[-20:]
    truth = table["actual_audience"]
    assert score.checked == 20
    assert score.error == pytest.approx(np.abs(table["audience"] / truth - 1)[rows].mean())
    assert score.rule == "last week"
    assert score.rule_error == pytest.approx(np.abs(truth[rows - 168] / truth[rows] - 1).mean())


def test_four_windows_are_enough_to_score_and_to_widen_intervals_that_miss():
    history, own = History(60), Estimate(50, 48, 52)
    for number in range(1, 5):
        history.observe(seen := strangers(number, 100, new_users=own))
    score = history.scores()[0]
    assert (score.checked, score.error, score.rule_error) == (3, 0.5, pytest.approx(0))
    served = history.outlook(seen).new_users
    assert served == widened(own, 0, history.widening(own))
    assert served.value == 50
    assert served.high == pytest.approx(100, rel=0.05)


def test_the_first_check_is_against_taking_every_user_for_new():
    history = History(60)
    history.observe(strangers(1, 80, new_users=Estimate(50, 48, 52)))
    history.observe(strangers(2, 100))
    assert history.scores()[0] == Score(1, 0.5, 0, "all are new", pytest.approx(0.2))


def test_intervals_that_hold_are_not_widened():
    history, own = History(60), Estimate(95, 80, 110)
    for number in range(1, 9):
        history.observe(strangers(number, 100, new_users=own))
    assert history.widening(own) == 1


def test_a_window_that_is_not_whole_teaches_nothing_and_keeps_its_own_forecast():
    history, own = History(60), Estimate(5, 4, 6)
    for number in range(1, 40):
        history.observe(strangers(number, 100))
    partial = strangers(40, 10, new_users=own, whole=False)
    history.observe(partial)
    assert history.last_end == 39 * 60
    assert history.outlook(partial).new_users == own
    assert history.outlook(strangers(40, 100)).new_users.value == pytest.approx(100, abs=1)


@pytest.mark.parametrize("window", [0.5, 7, 420, 5 * HOUR, 3 * DAY, 28 * DAY])
@pytest.mark.parametrize("horizon", [0.1, 2.5, 1000])
def test_any_window_and_horizon_learn_a_constant_stream(window, horizon):
    history = History(window, horizon, "Asia/Kathmandu")
    steps = round(window / history.step)
    for step, end in enumerate(history.instants(MONDAY, MONDAY + 6.5 * window)):
        # Ten users arrive at each step, and each acts once.
        keys = np.arange(10 * step, 10 * (step + steps), dtype=np.uint64)
        history.observe(seen := Observation(end, len(keys), len(keys), keys=keys))
    outlook = history.outlook(replace(seen, end=seen.end + history.step / 3))
    assert outlook.new_users.value == pytest.approx(10 * steps)
    if horizon < 1:
        assert outlook.audience.value == pytest.approx(10 * steps * (1 + horizon))


def test_a_backlog_of_short_windows_is_wanted_sparsely_but_for_its_end():
    ends = History(10).instants(MONDAY, MONDAY + 35 * DAY)
    assert len(ends) < 12_000
    assert (np.diff(ends).min(), np.diff(ends).max(), ends[-1]) == (2.5, 300, MONDAY + 35 * DAY)


@pytest.mark.parametrize(
    "settings", [(0,), (np.nan,), (60, 0), (60, 1001), (60, 1, "Mars"), (60, 1, "UTC", 5001)]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=r"must be|is not known"):
        History(*settings)
