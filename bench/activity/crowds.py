"""Simulated crowds: each user's expected count in one window."""

import zlib

import numpy as np


def _split(users, shares, rates):
    return np.repeat(rates, np.diff(np.rint(np.cumsum([0, *shares]) * users).astype(int)))


def _zipf(users, exponent, offset=0):
    return (np.arange(1, users + 1) + offset) ** -float(exponent)


def _bots_over(tail, share, quantile):
    """A share of the users replaced by alike bots, twice as busy as the tail's `quantile`."""
    bots = max(2, round(share * len(tail)))
    return np.append(tail[bots:], np.full(bots, 2 * np.quantile(tail, quantile)))


# The default method was developed on GRID, OTHERS and LATER. HELD_OUT played no part.
GRID = {
    "uniform": lambda rng, n: np.ones(n),
    "two levels, 4:1": lambda rng, n: _split(n, [0.5, 0.5], [4.0, 1.0]),
    "Zipf 0.5": lambda rng, n: _zipf(n, 0.5),
    "Zipf 1": lambda rng, n: _zipf(n, 1),
    "lognormal 1.5": lambda rng, n: rng.lognormal(0, 1.5, n),
    "gamma 0.5": lambda rng, n: rng.gamma(0.5, 1, n),
}
GRID_SIZES = [(5000, 2000), (5000, 10_000), (5000, 50_000)]

OTHERS = {
    "three levels": lambda rng, n: _split(n, [0.7, 0.25, 0.05], [1.0, 6.0, 40.0]),
    "five levels": lambda rng, n: _split(n, [0.4, 0.3, 0.16, 0.1, 0.04], 3.0 ** np.arange(5)),
    "two lognormals": lambda rng, n: rng.lognormal(_split(n, [0.8, 0.2], [0.0, 3.0]), 0.5),
    "bots over lognormal": lambda rng, n: _bots_over(rng.lognormal(0, 1.2, n), 0.03, 0.98),
    "bots over Zipf": lambda rng, n: _bots_over(rng.permutation(_zipf(n, 0.9)), 0.05, 0.97),
    "lognormal 0.4": lambda rng, n: rng.lognormal(0, 0.4, n),
    "Weibull 0.6": lambda rng, n: rng.weibull(0.6, n),
    "Zipf-Mandelbrot": lambda rng, n: _zipf(n, 1.3, n / 100),
    "flat from 0 to 1": lambda rng, n: rng.uniform(0, 1, n),
    "log-uniform": lambda rng, n: np.exp(rng.uniform(0, 5, n)),
}
OTHER_SIZES = [(50, 200), (1000, 1000), (20_000, 100_000), (1_000_000, 2_000_000)]

LATER = {
    "two levels, 20:1": lambda rng, n: _split(n, [0.1, 0.9], [20.0, 1.0]),
    "two gammas": lambda rng, n: rng.gamma(2, _split(n, [0.7, 0.3], [1.0, 12.0])),
    "level and Zipf": lambda rng, n: np.append(np.ones(n // 2), n / 10 * _zipf(n - n // 2, 1)),
    "bots over Weibull": lambda rng, n: _bots_over(rng.weibull(0.5, n), 0.02, 0.99),
    "log-logistic": lambda rng, n: np.exp(rng.logistic(0, 0.6, n)),
    "inverse Gaussian": lambda rng, n: rng.wald(1, 0.4, n),
    "rate-limited": lambda rng, n: np.minimum(rng.lognormal(0, 1.3, n), 5),
    "Zipf 1.5": lambda rng, n: _zipf(n, 1.5),
    "Zipf under a quota": lambda rng, n: np.minimum(_zipf(n, 0.8), (n / 12) ** -0.8),
    "cron jobs in a gamma": lambda rng, n: np.append(rng.gamma(0.7, 1, n - n // 4), [1] * (n // 4)),
    "heartbeat floor": lambda rng, n: np.maximum(rng.lognormal(0, 1.1, n), 0.7),
    "two quotas": lambda rng, n: np.minimum(rng.weibull(0.7, n), _split(n, [0.8, 0.2], [1.5, 5])),
    "three lognormals": lambda rng, n: rng.lognormal(_split(n, [0.6, 0.3, 0.1], [0, 1.8, 4]), 0.4),
    "Lomax 2.5": lambda rng, n: rng.pareto(2.5, n),
    "U-shaped beta": lambda rng, n: rng.beta(0.4, 0.7, n),
    "four uneven levels": lambda rng, n: _split(n, [0.3, 0.5, 0.05, 0.15], [1.0, 5.0, 14.0, 45.0]),
}
LATER_SIZES = [(50, 300), (800, 1200), (30_000, 90_000), (1_000_000, 3_000_000)]

HELD_OUT = {
    "Lomax under a quota": lambda rng, n: np.minimum(rng.pareto(1.2, n), 8),
    "pollers in a Weibull": lambda rng, n: np.append(rng.weibull(0.8, n - n // 6), [2] * (n // 6)),
    "floor and ceiling": lambda rng, n: rng.lognormal(0, 1.2, n).clip(0.4, 6),
    "two timers in a lognormal": lambda rng, n: np.where(
        (timers := _split(n, [0.8, 0.15, 0.05], [0, 1.5, 9])) > 0, timers, rng.lognormal(0, 1, n)
    ),
    "usage plus heartbeat": lambda rng, n: 0.3 + rng.gamma(0.4, 2, n),
    "half-normal": lambda rng, n: np.abs(rng.normal(size=n)),
    "Pareto and a hump": lambda rng, n: np.append(
        rng.pareto(2, n - n // 10), rng.gamma(6, 2, n // 10)
    ),
    "three close levels": lambda rng, n: _split(n, [0.5, 0.3, 0.2], [1.0, 3.0, 8.0]),
}
HELD_OUT_SIZES = [(50, 250), (600, 1500), (25_000, 100_000), (1_000_000, 4_000_000)]


def trials(shape, users, events, count, seed=0):
    """Yield (generator, expected counts), the same on every run."""
    for trial in range(count):
        rng = np.random.default_rng([seed, zlib.crc32(shape.encode()), users, events, trial])
        rates = (GRID | OTHERS | LATER | HELD_OUT)[shape](rng, users)
        yield rng, rates * (events / rates.sum())
