"""The benchmarks' input: JSON events of about 155 bytes from 100,000 Zipf users."""

import time

import numpy as np
from crowdgauge.simulation.crowd import ACTIONS, Crowd

FIELDS = "--user=user", "--symbol=action", "--time=ts", "--from-beginning"
TEMPLATE = (
    b'{"ts":%d,"user":"user-%d","action":"%s","region":"eu-west-1",'
    b'"path":"/api/v1/catalog/items/%d","status":200,"latency_ms":%d.5,"ok":true}'
)


def events(count, users=100_000, seed=0):
    """About `count` tuples of milliseconds, user, action and item, over the last half hour."""
    end = time.time_ns() // 1000
    made = Crowd(users, count / 1800, "zipf", seed).events(end - 1800 * 10**6, end)
    names = [action.encode() for action in ACTIONS]
    items = np.random.default_rng(seed).integers(10**5, size=len(made.times)).tolist()
    actions = [names[action] for action in made.actions.tolist()]
    return zip((made.times // 1000).tolist(), made.users.tolist(), actions, items, strict=True)


def json_line(ms, user, action, item):
    return TEMPLATE % (ms, user, action, item, item % 500)


def user_of(line):
    return int(line.split(b'"', 6)[5].removeprefix(b"user-"))


def json_lines(count, seed=0):
    return [json_line(*event) for event in events(count, seed=seed)]
