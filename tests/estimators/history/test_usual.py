"""What is usual, on counts whose true means are known."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from scipy import stats

from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY
from estimators.history import Groups
from estimators.history.audience import StreamUsers
from estimators.history.baseline import Baseline, Usual
from estimators.history.groups import GroupUsers
from estimators.history.steps import Steps
from estimators.history.week import quantile

ZONE = ZoneInfo("America/New_York")  # whose clocks change six days after MONDAY
STEPS = Steps(4 * HOUR, ZONE)


def office(time):
    local = datetime.fromtimestamp(time, ZONE)
    return 1000.0 if local.weekday() < 5 and 9 <= local.hour < 17 else 200.0


def usual_on(day, counts, start=MONDAY, truth=office):
    """Learn up to a day, and return its usual counts over the true ones, hour by hour."""
    baseline, ratios = Baseline(STEPS, HOUR, 1), []
    for time in np.arange(start, start + (day + 1) * DAY, HOUR):
        if time >= start + day * DAY:
            ratios.append(baseline.usual(time).value[0] / truth(time))
        if (count := counts(time, (time - start) / DAY)) is not None:
            baseline.add(time, np.array([count]))
    return np.array(ratios)


def test_quantiles_agree_with_numpy():
    values = np.random.default_rng(0).normal(size=(9, 50))
    values[1:][values[1:] > 0.3] = np.nan
    assert quantile(values, 0.9) == pytest.approx(np.nanquantile(values, 0.9, axis=0))


@pytest.mark.parametrize("start", [MONDAY, MONDAY + 238 * DAY], ids=["spring", "autumn"])
@pytest.mark.parametrize("day", [8, 12, 13, 14])
def test_office_hours_and_weekends_follow_the_clocks(start, day):
    assert usual_on(day, lambda time, _: office(time), start) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("start", "stop", "day"),
    [
        (2.6, 2.7, 9),
        (2.2, 3.2, 9),
        (2.4, 2.9, 9),
        (4.2, 5.1, 11),
        (9.6, 9.7, 16),
        (2.2, 3.2, 16),
        (9, 10, 16),
        (15, 17, 17),
        (15, 17, 23),
    ],
)
@pytest.mark.parametrize("factor", [0, 5])
def test_an_incident_that_nobody_marked_does_not_become_usual(start, stop, day, factor):
    ratios = usual_on(
        day, lambda time, days: office(time) * (factor if start <= days < stop else 1)
    )
    assert ratios == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(("start", "stop"), [(5.2, 6.15), (6.3, 6.9), (3.2, 6.15)])
@pytest.mark.parametrize("day", [11, 12, 13])
def test_a_silence_in_the_first_weekend_does_not_become_usual(start, stop, day):
    ratios = usual_on(day, lambda time, days: office(time) * (not start <= days < stop))
    assert ratios == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("start", [8.5, 8.7, 8.8, 8.9])
@pytest.mark.parametrize("factor", [0.15, 5])
def test_an_incident_across_midnight_does_not_move_the_level(start, factor):
    ratios = usual_on(
        10,
        lambda time, days: 1000 * (factor if start + 0.2 <= days < start + 0.55 else 1),
        truth=lambda _: 1000,
    )
    assert ratios == pytest.approx(1, abs=0.005)


def test_a_weekend_that_is_a_little_quieter_is_no_fall_in_the_level():
    def mild(time):
        return 1000.0 if datetime.fromtimestamp(time, ZONE).weekday() < 5 else 800.0

    for day in (12, 14, 15):
        assert usual_on(day, lambda time, _: mild(time), truth=mild) == pytest.approx(1, abs=0.06)


def test_the_second_monday_begins_as_quietly_as_the_sunday_ends():
    def window(time):
        hours = (datetime.fromtimestamp(time - n * HOUR, ZONE) for n in range(1, 5))
        return sum(500.0 if hour.weekday() < 5 else 100.0 for hour in hours)

    start = MONDAY + 14 * DAY + 4 * HOUR  # midnight in the zone
    ratios = usual_on(14, lambda time, days: window(time) if days > 0.2 else None, start, window)
    assert ratios == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("closed", [{0}, {2}, {4, 5}, {5}, {5, 6}], ids=str)
@pytest.mark.parametrize("at_night", [0.0, 200.0])
def test_days_on_which_a_stream_always_closes_raise_nothing(closed, at_night):
    users, found = StreamUsers(STEPS), []
    for time in np.arange(MONDAY, MONDAY + 23 * DAY, HOUR):
        local = datetime.fromtimestamp(time, ZONE)
        is_open = local.weekday() not in closed and 9 <= local.hour < 17
        counts = np.full(4, 1000 if is_open else at_night)
        found += users.far(time, counts)
        users.baseline.add(time, counts)
    assert found == []


@pytest.mark.parametrize(("mean", "noise"), [(12, 0.5), (30, 0.6), (100, 0.8), (3000, 4.0)])
def test_a_shortfall_is_the_tail_of_a_negative_binomial(mean, noise):
    success = 1 / ((2 * noise) ** 2 + 1e-6)
    law = stats.nbinom(mean * success / (1 - success), success)
    count = np.array([law.ppf(3e-5)])
    usual = Usual(*np.array([[mean], [1], [mean], [mean], [noise], [1]]))
    assert usual.shortfall(count) == pytest.approx(stats.norm.isf(law.cdf(count)), abs=0.15)


@pytest.mark.parametrize("factor", [0.2, 0.8, 3])
@pytest.mark.parametrize("day", [20, 22, 26, 31])
def test_a_lasting_change_of_level_is_accepted_within_five_days(factor, day):
    ratios = usual_on(day, lambda time, days: office(time) * (factor if days >= 15 else 1))
    assert ratios == pytest.approx(factor, rel=0.1)


def test_what_happens_every_week_becomes_usual():
    ratios = usual_on(23, lambda time, days: office(time) * (3 if 2.6 <= days % 7 < 2.7 else 1))
    assert ratios[15] == pytest.approx(3, rel=0.06)


def test_days_that_were_missed_leave_the_rest_usable():
    ratios = usual_on(26, lambda time, days: None if 9 <= days < 25 else office(time))
    assert ratios == pytest.approx(1, abs=0.06)


def test_only_the_largest_groups_are_kept_and_a_large_newcomer_gets_in():
    groups, sizes = GroupUsers(STEPS, most=10), np.arange(1, 101)
    for hour in range(4 * 24):
        sizes[0] = 1000 * (hour >= 24)
        groups.add(MONDAY + hour * HOUR, Groups(np.arange(100), sizes, sizes))
    usual = groups.usual(MONDAY + 4 * DAY, np.arange(100, dtype=np.uint64))
    known = {key: each.value for key, each in enumerate(usual) if each}
    assert known == pytest.approx({key: sizes[key] for key in [0, *range(91, 100)]}, rel=0.01)
