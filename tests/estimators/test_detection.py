"""The detectors' arithmetic, against brute force. tests/stream/refit has them at work on crowds."""

from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from estimators.detection import usual
from estimators.detection.activity import UserSteps, largest_sum, rolling_peaks
from estimators.detection.cycles import LONGEST, Cycles
from estimators.detection.limits import SPANS, AutomaticLimit
from estimators.detection.trail import Trail

HOUR, DAY = 3600, 86400
VALUES = np.random.default_rng(0).integers(-4, 4, (200, 9)).astype(float)


def test_the_largest_sum_is_that_of_the_best_run():
    for row, start, stop, total in zip(VALUES, *largest_sum(VALUES), strict=True):
        best = max(row[i:j].sum() for i in range(10) for j in range(i, 10))
        assert total == row[start:stop].sum() == best


def test_rolling_peaks_are_those_of_every_position():
    spans = 1, 4, 9
    peaks = [[max(r[i : i + n].sum() for i in range(10 - n)) for n in spans] for r in VALUES]
    assert rolling_peaks(VALUES, spans).tolist() == peaks


def commonest_cycle(steps):
    """Follow a dict of counts by (previous, action). Of equals, the first listed counts."""
    cycle = [max(steps, key=steps.get)]
    while cycle[-1][1] != cycle[0][0]:
        onward = [step for step in steps if step[0] == cycle[-1][1]]
        if not onward or len(cycle) == LONGEST:
            return None
        cycle.append(max(onward, key=steps.get))
    return cycle


def test_each_users_cycle_is_found_by_following_their_commonest_steps():
    random = np.random.default_rng(2)
    user, previous, action = random.permutation(np.argwhere(random.random((400, 8, 8)) < 0.2)).T
    counts = random.poisson(random.choice([0.05, 4], (len(user), 1), p=[0.8, 0.2]), (len(user), 12))
    steps = UserSteps(user, previous.astype(np.uint64), action.astype(np.uint64), counts)
    seen = SimpleNamespace(steps=steps, keys=np.arange(500, dtype=np.uint64))
    expected = {}
    for each in np.unique(user):
        rows = {(previous[row], action[row]): row for row in np.flatnonzero(user == each)}
        if cycle := commonest_cycle({step: counts[row].sum() for step, row in rows.items()}):
            worth = sum(counts[row] * (1 if step in cycle else -3) for step, row in rows.items())
            if (best := max(worth[i:j].sum() for i in range(13) for j in range(i, 13))) >= 3:
                expected[each] = [rows[step] for step in cycle], best
    found = Cycles.of(seen, Trail())
    pairs = zip(found.user, found.steps, found.repeats, strict=True)
    assert {each: (rows[rows >= 0].tolist(), best) for each, rows, best in pairs} == expected
    assert {len(rows) for rows, _ in expected.values()} >= {1, 2, 3}


def cycles_of(sequences):
    """Each sequence is one user's actions, spread evenly over the window."""
    counts = np.zeros((len(sequences), 3, 3, 12), np.int64)
    for user, each in enumerate(sequences):
        twelfths = np.arange(len(each) - 1) * 12 // (len(each) - 1)
        np.add.at(counts[user], (each[:-1], each[1:], twelfths), 1)
    user, previous, action = taken = np.nonzero(counts.any(axis=3))
    steps = UserSteps(user, previous.astype(np.uint64), action.astype(np.uint64), counts[taken])
    keys = np.arange(len(sequences), dtype=np.uint64)
    return steps, Cycles.of(SimpleNamespace(steps=steps, keys=keys), Trail())


def steps_in(cycle):
    return Counter(zip(cycle, [*cycle[1:], cycle[0]], strict=True))


def test_any_cycle_with_a_step_that_it_takes_once_is_found_whole():
    every = (each for n in range(1, LONGEST + 1) for each in product(range(3), repeat=n))
    cycles = [each for each in every if min(steps_in(each).values()) == 1]
    steps, found = cycles_of([np.resize(each, 203) for each in cycles])
    assert found.user.tolist() == list(range(len(cycles)))
    assert (found.repeats == 202).all()
    for cycle, rows in zip(cycles, found.steps, strict=True):
        assert steps_in(steps.previous[rows[rows >= 0]].tolist()) == steps_in(cycle)


@pytest.mark.parametrize(("events", "most"), [(30, 0.01), (60, 0.07), (200, 0.01)])
def test_choosing_among_two_actions_at_will_is_seldom_taken_for_a_routine(events, most):
    random = np.random.default_rng(0)
    sequences = random.random((2000, events)) < random.uniform(0.2, 0.8, (2000, 1))
    assert cycles_of(sequences.astype(int))[1].is_routine.sum() <= most * 2000


def test_an_exceptional_day_is_set_aside_once_there_are_enough_others():
    daily, found = usual.DailyPeaks(HOUR, 1, one_in=5), []
    for day, peak in enumerate([10, 900, 12, 11, 9]):
        for hour, share in ((1, 0.5), (12, 1), (24, 0.1)):
            daily.add(day * DAY + hour * HOUR, np.array([peak * share]))
        found.append(daily.usual.item())
    assert found == [10, 900, 900, 900, 12]


def test_own_peaks_are_each_keys_highest_and_fade(monkeypatch):
    random, own, highest, windows = np.random.default_rng(1), usual.OwnPeaks(1), {}, {}
    for _ in range(20):
        keys, values = random.choice(60, 15, replace=False), random.integers(1, 99, 15)
        own.add(0, keys.astype(np.uint64), values[:, None].astype(float))
        for key, value in zip(keys.tolist(), values.tolist(), strict=True):
            highest[key], windows[key] = max(highest.get(key, 0), value), windows.get(key, 0) + 1
    asked = np.arange(70, dtype=np.uint64)
    peaks, counts = own.of(asked, usual.HALF_LIFE)
    assert peaks[:, 0].tolist() == [highest.get(key, 0) / 2 for key in range(70)]
    assert counts.tolist() == [windows.get(key, 0) for key in range(70)]

    monkeypatch.setattr(usual, "MOST_REMEMBERED", 80)
    own.add(HOUR, np.arange(100, 200, dtype=np.uint64), np.ones((100, 1)))
    assert len(own) <= 80
    assert all(own.of(asked, HOUR)[1][key] for key, count in windows.items() if count > 1)


@pytest.mark.parametrize("twelfths_on", [0, 5, 12, 30])
def test_a_trail_has_each_twelfth_once_and_in_its_place(twelfths_on):
    trail, keys, truth = Trail(), np.array([7, 3], np.uint64), np.arange(1.0, 145).reshape(2, 72)
    for first in (0, 12, 24):
        trail.add(SimpleNamespace(start=first * 300), keys, truth[:, first : first + 12])
    first = 24 + twelfths_on
    seen = SimpleNamespace(start=first * 300, window=HOUR)
    expected = truth.copy()
    expected[:, 36:first] = 0  # which no window has told
    found = trail.leading_to(seen, keys, truth[:, first : first + 12])
    assert found.tolist() == expected[:, first - 24 : first + 12].tolist()


@pytest.mark.parametrize(("index", "power"), [(0, 0.5), (0.3, 0.5), (1, 1), (3, 1.5)])
def test_a_young_automatic_limit_allows_for_the_tail_of_what_events_cost(index, power):
    random, limit = np.random.default_rng(0), AutomaticLimit(3600)
    for hour in range(24):
        costs = random.random(500) ** -index  # Pareto's law
        limit.learn(3600 * (hour + 1), np.tile(costs[:, None], len(SPANS)), costs, np.ones(500))
    assert limit.caution == pytest.approx(2**power, rel=0.1)
