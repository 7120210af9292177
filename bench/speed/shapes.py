"""The whole job on other shapes of input, each as a share of the plain shape's speed."""

import json
import sys
import uuid
from datetime import UTC, datetime

from bench.speed.events import events, json_line
from bench.speed.ratios import run_side
from bench.speed.topics import CODECS, produced, running_broker

COUNT = 1_000_000
DETAIL = json.dumps(
    [{"sku": f"sku-{i:06}", "price": i * 1.5, "tags": ["a", "b"]} for i in range(33)]
).encode()


def _edit(old, new):
    """A line in which the part `old(event)` is replaced by `new(event)`."""
    return lambda i, event: json_line(*event).replace(old(*event), new(i, *event), 1)


def _user(spell):
    return _edit(lambda ms, user, *_: b'"user-%d"' % user, lambda i, ms, user, *_: spell(i, user))


def _iso(i, ms, *_):
    return b'"%s"' % datetime.fromtimestamp(ms / 1000, UTC).isoformat().encode()


def _plain(i, event):
    return json_line(*event)


def _nested(i, event):
    return b'{"cart":%s,"who":%s}' % (DETAIL, json_line(*event))


def _grouped(number):
    return _edit(lambda *_: b"eu-west-1", lambda i, *event: b"shop-%d" % number(*event))


_BY_USER = _grouped(lambda ms, user, *_: user % 1000)
_AT_RANDOM = _grouped(lambda ms, user, action, item: item)  # so nearly every event is a new row
_DISTINCT = _user(lambda i, user: b'"user-%d"' % i)
_GROUPS = {"group_by": "region", "max_groups": 1000}
_IN_WHO = {"user": "who.user", "symbol": "who.action", "time": "who.ts"}
# Name: how a line is made, and what differs in the topic, the stream or the process.
SHAPES = {
    "plain": (_plain, {}),
    "ten times the events": (_plain, {"count": 10 * COUNT}),
    "2 KB nested records": (_nested, {"count": COUNT // 5, "settings": _IN_WHO}),
    "UUID ids": (_user(lambda i, u: b'"%s"' % str(uuid.UUID(int=(u + 1) * 3**70)).encode()), {}),
    "integer ids": (_user(lambda i, user: b"%d" % user), {}),
    "escapes and non-ASCII": (_user(lambda i, u: '"\\u00e9\\"Жук日本-%d"'.encode() % u), {}),
    "ISO times": (_edit(lambda ms, *_: b"%d" % ms, _iso), {}),
    **{codec: (_plain, {"topic": {"codec": codec}}) for codec in CODECS if codec != "lz4"},
    "1 partition": (_plain, {"topic": {"partitions": 1}}),
    "200 partitions": (_plain, {"topic": {"partitions": 200}}),
    "1,000 groups": (_BY_USER, {"settings": _GROUPS}),
    "1,000 groups, ten times": (_BY_USER, {"settings": _GROUPS, "count": 10 * COUNT}),
    "100,000 groups": (_AT_RANDOM, {"settings": _GROUPS}),
    "100,000 groups, ten times": (_AT_RANDOM, {"settings": _GROUPS, "count": 10 * COUNT}),
    "three windows": (_plain, {"settings": {"window": ["5m", "1h", "1d"]}}),
    "filters": (_plain, {"settings": {"filter": ["ok=true", "action=~view|search|cart"]}}),
    "all users distinct": (_DISTINCT, {}),
    "one user": (_user(lambda i, user: b'"only"'), {}),
    "past the memory cap": (_DISTINCT, {"count": 3 * COUNT, "memory": "450MiB"}),
    "half the records bad": (lambda i, event: json_line(*event)[: -1 if i % 2 else None], {}),
}


def shapes(rounds, names=SHAPES):
    with running_broker() as broker:
        _time_shapes(broker, rounds, names)


def _time_shapes(broker, rounds, names):
    plain = None
    for name in names:
        make, changes = SHAPES[name][0], dict(SHAPES[name][1])
        count, topic = changes.pop("count", COUNT), changes.pop("topic", {})
        sets = [[make(i, event) for i, event in enumerate(events(n))] for n in (5000, count)]
        jobs = [produced(broker, lines, **topic) | changes | {"untimed": 0} for lines in sets]
        runs = [run_side("ours", *jobs) for _ in range(min(rounds, 2))]
        cpu, whole = min(r["cpu"] for r in runs), min(r["until_whole"]["cpu"] for r in runs)
        speeds = len(sets[1]) / cpu, sum(map(len, sets[1])) / cpu
        plain = plain or speeds
        print(
            f"{name:>25}: {speeds[0]:>10,.0f} events a CPU second ({speeds[0] / plain[0]:.2f} of "
            f"plain), {speeds[1] / 1e6:4.0f} MB ({speeds[1] / plain[1]:.2f}); "
            f"{len(sets[1]) / whole:,.0f} up to the whole stream's figures",
            flush=True,
        )
        for job in jobs:
            broker.delete(job["topic"])


if __name__ == "__main__":
    shapes(2, ["plain", *sys.argv[1:]])
