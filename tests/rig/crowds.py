"""Simulated logs as tables, with chosen users laid over a crowd."""

import crowdgauge
import numpy as np
import pandas as pd

START, HOUR, MINUTE = 1_772_323_200, 3600, 60  # a Sunday's midnight
ACTIONS = ["view", "search", "cart", "buy", "export"]
_SHARES = [0.5, 0.25, 0.12, 0.08, 0.05]


def crowd(hours, users=1000, median=4.0, sigma=1.0, visit=1, seed=0):
    """Lognormal users, with `median` events an hour, in visits of this mean length."""
    random = np.random.default_rng(seed)
    rates = random.lognormal(np.log(median), sigma, users)
    who = np.repeat(np.arange(users), random.poisson(rates * hours / visit))
    lengths = random.geometric(1 / visit, len(who))
    times = np.repeat(random.uniform(0, hours * HOUR, len(who)), lengths)
    times += random.uniform(0, 10, len(times)) * np.repeat(lengths - 1, lengths)
    names = np.char.add("u", np.repeat(who, lengths).astype(str))
    return _table(times, names, random.choice(ACTIONS, len(times), p=_SHARES)).query(
        f"time < {START + hours * HOUR}"
    )


def acting(users, per_hour, since, until, actions=None, seed=1, **columns):
    """Poisson users between two hours. They go round `actions`, or else act as the crowd does."""
    random, tables = np.random.default_rng(seed), []
    for user in [users] if isinstance(users, str) else users:
        count = random.poisson(per_hour * (until - since))
        times = np.sort(random.uniform(since * HOUR, until * HOUR, count))
        done = np.resize(actions, count) if actions else random.choice(ACTIONS, count, p=_SHARES)
        tables.append(_table(times, user, done))
    return pd.concat(tables).assign(**columns)


def in_order(table, turns_at, kept, seed=0):
    """Make each user go round the actions, and backwards from this hour on.

    They keep to that order for a share of their steps, and take the others at random.
    """
    random, table = np.random.default_rng(seed), log_of(table)
    steps = np.where(hours_in(table.time) < turns_at, 1, -1)
    strays = random.random(len(table)) >= kept
    steps[strays] = random.integers(len(ACTIONS), size=strays.sum())
    places = pd.Series(steps).groupby(table.user).cumsum() + pd.factorize(table.user)[0]
    return table.assign(action=np.array(ACTIONS)[places % len(ACTIONS)])


def log_of(*tables):
    return pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)


def replay(*tables, every="10m", **settings):
    """The reports of each step, whose `incidents` attribute has the incidents."""
    fields = {"user": "user", "time": "time", "symbol": "action", "window": "1h"}
    return crowdgauge.analyze(log_of(*tables), every=every, **fields | settings)


def hours_in(time):
    return (time - START) / HOUR


def _table(seconds, users, actions):
    times = (START + seconds).round(3)
    return pd.DataFrame(
        {"time": times, "user": users, "action": actions, "cost": 1.0, "tenant": "a"}
    )
