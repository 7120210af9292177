"""Clean simulated weeks, with daily and weekly cycles, actions that have an order, and weights."""

import numpy as np
import pandas as pd
from numba import njit

from bench.attacks.logs import Log
from bench.attacks.protocol import DAY, HOUR, MINUTE, SIMULATED_DAYS

MONDAY = pd.Timestamp("2026-03-02", tz="UTC").timestamp()
CROWDS = ("lognormal", "zipf", "visits", "one-time", "bots")
WEIGHTED = ("zipf", "visits", "bots")
PEAK_EVENTS = 1500  # an hour
ACTIONS = np.array(["home", "search", "view", "cart", "buy", "export"])
COSTS = np.array([1, 4, 2, 2, 6, 25])  # the median weight of each
NEXT = np.array(  # from the row's action to the column's
    [
        [0.05, 0.55, 0.35, 0.02, 0.00, 0.03],
        [0.05, 0.25, 0.68, 0.00, 0.00, 0.02],
        [0.10, 0.25, 0.45, 0.16, 0.00, 0.04],
        [0.05, 0.15, 0.30, 0.05, 0.45, 0.00],
        [0.70, 0.10, 0.10, 0.00, 0.00, 0.10],
        [0.40, 0.20, 0.25, 0.00, 0.00, 0.15],
    ]
)


def simulated_log(shape, rng, days=SIMULATED_DAYS):
    visit = 1 if shape in ("lognormal", "zipf") else 5  # its mean number of events
    starts = _arrivals(PEAK_EVENTS / visit, days, rng)
    rates = 1 / np.arange(1.0, 5001) if shape == "zipf" else rng.lognormal(0, 1.2, 5000)
    users = rng.choice(len(rates), len(starts), p=rates / rates.sum())
    if shape == "one-time":
        users = np.where(rng.random(len(users)) < 0.85, len(rates) + np.arange(len(users)), users)
    visits = np.repeat(np.arange(len(starts)), rng.geometric(1 / visit, len(starts)))
    pauses = pd.Series(rng.lognormal(3, 1, len(visits))).groupby(visits).cumsum().to_numpy()
    rows = pd.DataFrame({"time": starts[visits] + pauses, "user": users[visits]})
    rows = rows.sort_values(["user", "time"], ignore_index=True)
    rows["action"] = _walk(rows.user.to_numpy(), rng.random(len(rows)), NEXT.cumsum(axis=1))
    if shape == "bots":
        rows = pd.concat([rows, *_bots(len(rates), days, rng)], ignore_index=True)
    if shape in WEIGHTED:
        appetite = rng.lognormal(0, 0.4, rows.user.max() + 1)[rows.user]
        rows["weight"] = (COSTS[rows.action] * appetite * rng.lognormal(0, 0.7, len(rows))).round(2)
    rows["action"] = ACTIONS[rows.action]
    return Log(shape, HOUR, rows).between(MONDAY, MONDAY + days * DAY)


def _arrivals(peak, days, rng):
    """Nights have a fifth of the peak and weekends half. Each day and hour swings by about 5%."""
    minutes = np.arange(0, days * DAY, MINUTE)
    rate = peak / 60 * (0.2 + 0.8 * np.sin(np.pi * (minutes / HOUR - 3) / 24) ** 2)
    rate *= np.where(minutes // DAY % 7 >= 5, 0.5, 1)
    for span in (DAY, HOUR):
        rate *= rng.lognormal(0, 0.05, days * DAY // span)[minutes // span]
    starts = np.repeat(minutes, rng.poisson(rate))
    return MONDAY + starts + rng.uniform(0, MINUTE, len(starts))


@njit
def _walk(users, draws, cumulative):
    actions = np.zeros(len(users), np.int64)
    for i in range(len(users)):
        previous = actions[i - 1] if i and users[i] == users[i - 1] else 0
        actions[i] = np.searchsorted(cumulative[previous, :-1], draws[i], side="right")
    return actions


def _bots(first_id, days, rng):
    """Yield pollers that never rest, and jobs that send a batch each hour or each day."""
    polls = [(period * MINUTE, 1) for period in (1, 1, 2, 5, 5, 10, 15, 30)]
    for user, (period, batch) in enumerate([*polls, (HOUR, 20), (DAY, 60)], first_id):
        runs = np.arange(MONDAY + rng.uniform(0, period), MONDAY + days * DAY, period)
        times = (runs[:, None] + 2 * np.arange(batch) + rng.random((len(runs), batch))).ravel()
        script = rng.choice(len(ACTIONS), rng.integers(1, 3), replace=False)
        yield pd.DataFrame({"time": times, "user": user, "action": np.resize(script, len(times))})
