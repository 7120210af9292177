"""The benchmarks' input: half an hour of JSON events of about 150 bytes from Zipf users."""

import time
from itertools import pairwise

import numpy as np
from crowdgauge.simulation.crowd import ACTIONS, Crowd

FIELDS = "--user=user", "--symbol=action", "--time=ts", "--from-beginning"
TEMPLATE = (
    b'{"ts":%d,"user":"user-%d","action":"%s","region":"eu-west-1",'
    b'"path":"/api/v1/catalog/items/%d","status":200,"latency_ms":%d.5,"ok":true}'
)


_SECONDS = 1800


def events(count, users=100_000, seed=0):
    """About `count` tuples of milliseconds, user, action and item, over the last half hour."""
    end = time.time_ns() // 1000
    made = Crowd(users, count / _SECONDS, "zipf", seed).events(end - _SECONDS * 10**6, end)
    return _with_items(made, seed)


def _with_items(made, seed):
    names = [action.encode() for action in ACTIONS]
    items = np.random.default_rng(seed).integers(10**5, size=len(made.times)).tolist()
    actions = [names[action] for action in made.actions.tolist()]
    return zip((made.times // 1000).tolist(), made.users.tolist(), actions, items, strict=True)


def json_line(ms, user, action, item):
    return TEMPLATE % (ms, user, action, item, item % 500)


def json_lines(count, seed=0):
    return [json_line(*event) for event in events(count, seed=seed)]


class Backlog:
    """About `count` events that have a cost, from users who each belong to one tenant."""

    USERS, TENANTS, MOST_COST = 300_000, 1000, 500
    _TEMPLATE = (
        b'{"ts":%d,"user":"user-%d","action":"%s","tenant":"tenant-%d",'
        b'"path":"/api/v1/catalog/items/%d","status":200,"cost":%d,"ok":true}'
    )

    def __init__(self, count):
        self._crowd = Crowd(self.USERS, count / _SECONDS, "zipf", 0)
        self.since = time.time_ns() // 10**6 - _SECONDS * 1000  # in milliseconds

    @property
    def limit(self):
        """A limit on cost that lies between the rates of the fifth and the sixth busiest user."""
        return f"{self._crowd.rates[4:6].mean() * (self.MOST_COST + 1) / 2 * 3600:.0f}/h"

    def parts(self, number):
        """Yield so many lists of users and lines in order of time, and hold only one at once."""
        edges = [self.since * 1000 + _SECONDS * 10**6 * i // number for i in range(number + 1)]
        line, tenants, most = self._TEMPLATE, self.TENANTS, self.MOST_COST
        for seed, span in enumerate(pairwise(edges)):
            yield [
                (user, line % (ms, user, action, user % tenants, item, item % most + 1))
                for ms, user, action, item in _with_items(self._crowd.events(*span), seed)
            ]
