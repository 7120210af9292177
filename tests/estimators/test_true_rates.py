import numpy as np
import pytest
from scipy.stats import norm

from bench.heavy_users import HOUR, simulated
from estimators import Attendance, Noise, Profile, TrueRates, Usage
from estimators.noise import dispersion, weight_spread


def dispersion_of(log):
    attendance = Attendance.of(log.users, log.times, 0, HOUR)
    return dispersion(Profile.of(log.counts(0, HOUR)), attendance)


@pytest.mark.parametrize("visit", [1, 3, 10])
def test_dispersion_is_that_of_the_visits(visit):
    found = dispersion_of(simulated(seed=3, visit=visit, hours=1))
    assert found == pytest.approx(2 * visit - 1, rel=0.4)


def test_a_swarm_that_has_just_arrived_is_not_taken_for_visits():
    assert dispersion_of(simulated(seed=3, hours=1).joined_by(2000, 450, since=HOUR / 2)) < 1.5


def test_the_spread_of_weights_is_that_within_each_user():
    random = np.random.default_rng(0)
    users, counts = np.arange(200).repeat(30), random.integers(1, 9, 6000)
    costs = random.gamma(counts / 2, random.lognormal(0, 3, 200)[users])
    assert weight_spread(users, counts, costs) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("growth", [0, 0.3, 0.75])
def test_in_counts_a_cost_is_as_noisy_as_a_poisson_count(growth):
    """The root of a Poisson count has a standard deviation of a half."""
    noise, costs = Noise(3, 1, weight=10, growth=growth, middle=500), np.array([20.0, 400, 9e4])
    deviations = np.sqrt(costs * 10 * 4 * np.maximum(costs / 500, 1) ** growth)
    slopes = (np.sqrt(noise.counts(costs + 1e-3)) - np.sqrt(noise.counts(costs))) / 1e-3
    assert slopes * deviations == pytest.approx(0.5, rel=1e-3)
    assert noise.costs(noise.counts(costs)) == pytest.approx(costs)


@pytest.mark.parametrize("limit", [500, 50_000])
def test_many_users_just_under_a_high_limit_are_seen_to_be_alike(limit):
    rate, random = limit - 2 * limit**0.5, np.random.default_rng(0)
    counts = random.poisson(np.r_[np.full(500, rate), np.full(3, 2 * limit)])
    rates = TrueRates.of(Usage.of(counts), Noise()).near(limit)
    heavy = rates.users_above(limit)
    assert (counts > limit).sum() > 8
    assert (heavy.low, heavy.value) == (3, pytest.approx(3, abs=0.5))
    assert rates.quantiles([0.5, 0.99]) == pytest.approx(rate, abs=limit**0.5)


def test_a_spread_of_users_around_a_high_limit_is_calibrated():
    random = np.random.default_rng(0)
    true = random.normal(5000, 100, 2000)
    counts = random.poisson(true).astype(float)
    exact = (5000 + (counts - 5000) * 2 / 3 - 5100) / (100 / 3**0.5)  # the posterior's z-score
    chances = TrueRates.of(Usage.of(counts), Noise()).near(5100).chances(counts, 5100)
    assert chances == pytest.approx(norm.cdf(exact), abs=0.06)


def test_a_crowd_that_cost_nothing_has_no_rates():
    with pytest.raises(ValueError, match="cost something"):
        TrueRates.of(Usage.of([0]), Noise())
