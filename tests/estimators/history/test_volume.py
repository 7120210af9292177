"""The volume that is forecast, against the true means of simulated counts."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest

from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY
from estimators.history.steps import Steps
from estimators.history.volume import Volume

STEPS = Steps(HOUR, ZoneInfo("UTC"))
FIRST, A_DAY = round(MONDAY / STEPS.seconds), round(DAY / STEPS.seconds)
DAYS = (np.arange(21 * A_DAY) - 0.5) / A_DAY
RATES = 100 * (0.15 + np.sin(np.pi * DAYS) ** 2) * np.where(DAYS % 7 >= 5, 0.3, 1)


def errors(rates, since):
    """Return the relative errors for the next hour and the next ten, from this day to day 20."""
    volume, found = Volume(STEPS, (4, 40)), []
    for n, users in enumerate(np.random.default_rng(0).poisson(rates[: 20 * A_DAY])):
        volume.add(FIRST + n, float(users))
        if DAYS[n] >= since:
            truths = [rates[n + 1 : n + 1 + delay].sum() for delay in (4, 40)]
            found.append(volume.ahead(FIRST + n, 0.0) / truths - 1)
    return np.abs(found)


def test_the_day_and_the_weekend_are_known_after_one_week():
    assert errors(RATES, since=7).mean(axis=0) == pytest.approx([0, 0], abs=0.05)


@pytest.mark.parametrize("factor", [0, 20])
def test_an_incident_does_not_bend_the_cycles(factor):
    rates = RATES * np.where((DAYS > 8.4) & (DAYS < 8.7), factor, 1)
    assert errors(rates, since=11).mean(axis=0) == pytest.approx([0, 0], abs=0.07)


def test_a_new_level_is_followed():
    rates = RATES * np.where(DAYS > 15, 3, 1)
    assert errors(rates, since=17).mean(axis=0) == pytest.approx([0, 0], abs=0.1)
