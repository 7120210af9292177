"""A crowded stream as CSV: five weeks of past, and then very many users in the present window."""

import json
import time

import numpy as np
from crowdgauge.simulation.crowd import Crowd

from bench.memory import STEP, rows
from tests.rig.service import Service, until

PATIENCE = 1800  # seconds
_HOUR, _DAY = 3600, 86400
_PAST = 36 * _DAY  # a little more than history keeps
_PRESENT = 600  # seconds, so that no user leaves the window while a row runs
_COLUMNS = "--format=csv", "--columns=time,user,action,cost,tenant"
_ROLES = "--time=time", "--user=user", "--symbol=action", "--weight=cost"
_WIDTH = len(rows([0]))  # of each column


def service_on(file, *flags, **popen):
    settings = *_COLUMNS, *_ROLES, "--memory=8GiB"
    return Service("run", "--file", file, *settings, *flags, refit="5s", **popen)


def past(hourly, users, groups=1):
    """Yield each day's lines: so many events an hour from Zipf users, until the present begins."""
    crowd, end = Crowd(users, hourly / _HOUR, "zipf", 0), int(time.time()) - _PRESENT
    for start in range(end - _PAST, end, _DAY):
        made = crowd.events(start * 10**6, (start + _DAY) * 10**6)
        yield lines(made.times // 10**6, made.users, groups)


def present(users, groups=1):
    """Yield the last few minutes' lines. Every user acts once, and Zipf users as often again."""
    start, crowd = int(time.time()) - _PRESENT, Crowd(users, 1, "zipf", 0)
    for first in range(0, users, STEP):
        ids = np.arange(first, min(first + STEP, users))
        again = np.resize(crowd.events(0, (len(ids) + 100) * 10**6).users, len(ids))
        times = np.repeat(start + ids * _PRESENT // users, 2)
        yield lines(times, np.column_stack([ids, again]).ravel(), groups)


def lines(times, users, groups):
    """Each user is in one group. Actions and costs are drawn at random."""
    actions, costs = np.random.default_rng(len(users)).integers(1, [[6], [100]], (2, len(users)))
    return rows(times, users, actions, costs, users % groups)


def date_now(content):
    """Give every line of a bytearray the present time."""
    table = np.frombuffer(content, np.uint8).reshape(-1, content.index(b"\n") + 1)
    table[:, : _WIDTH - 1] = np.frombuffer(b"%010d" % time.time(), np.uint8)


def wait_for_history(service):
    """Wait until the service has learned the past from its file."""
    until(lambda: "its history is filled" in service.log, PATIENCE)
    until(lambda: has_five_weeks(service))


def has_five_weeks(service):
    ends = [step["end"] for step in json.loads(service.get("/api/v1/history")[1])["history"]]
    return bool(ends) and ends[-1] - ends[0] > 34 * _DAY


def wait_for_users(service, users):
    """Wait until the service is ready, and a scrape counts at least so many users."""
    until(lambda: service.get("/-/ready")[0] == 200, PATIENCE)
    until(lambda: max(service.metric("users_seen"), default=0) >= users, PATIENCE)
