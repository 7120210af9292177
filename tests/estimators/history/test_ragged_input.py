import math
from dataclasses import astuple

import numpy as np
import pytest

from estimators import Attendance, Estimate, History, Observation
from estimators.history import Groups


def ragged(rng, end):
    """Any of a window's figures may be missing, empty or huge."""

    def maybe(value):
        return value if rng.random() < 0.85 else None

    users, size = int(rng.choice([0, 1, 30, 10**10])), rng.integers(4)
    counts = rng.choice([0, 1, 10**6], size)
    seconds = rng.choice([0.0, 60.0], 2)
    return Observation(
        end,
        users,
        3 * users,
        maybe(Attendance([1, 3], [min(users, 5), min(users, 2)], seconds, [users, users])),
        maybe(rng.choice(100, min(users, 30), replace=False).astype(np.uint64)),
        int(rng.choice([0, 0, 30])),
        maybe({str(rng.integers(300)): int(count) for count in counts}),
        maybe(Groups(rng.choice(30, size, replace=False), counts, counts)),
        maybe(Estimate(users / 2, 0, users)),
        maybe(Estimate(2 * users, users, 3 * users)),
        whole=rng.random() < 0.95,
        learn=rng.random() < 0.95,
        transitions=maybe({("a", str(rng.integers(9))): int(count) for count in counts}),
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("window", [4 * 3600, 86400, 10 * 86400])
def test_every_estimate_is_finite_and_in_order_and_incidents_pair_up(window):
    rng, history = np.random.default_rng(window), History(window, 1.5, "Europe/Paris", 10)
    end, answers, opened = -30 * 86400.0, 0, set()
    for _ in range(250):
        end += history.step * rng.choice([1, 2, 0, 30, 2000], p=[0.8, 0.15, 0.03, 0.015, 0.005])
        history.observe(ragged(rng, end))
        now = ragged(rng, end + 0.4 * history.step)
        outlook = history.outlook(now)
        estimates = [outlook.new_users, outlook.audience, outlook.usual_users]
        estimates += [*outlook.usual_mix.values(), *history.usual_users_of([1, 2], now.end)]
        estimates += outlook.usual_transitions.values()
        for value, low, high in map(astuple, filter(None, estimates)):
            assert 0 <= low <= value <= high < math.inf
            answers += 1
        for each in history.judge(now):
            assert math.isfinite(each.observed + each.usual)
            assert ((each.kind, each.group) in opened) == (each.ended is not None)
            opened ^= {(each.kind, each.group)}
    assert answers > 500
