"""A user's look-up, and advice on limits, against a count of the events that were written."""

import json
import random
import time
from collections import Counter, defaultdict
from itertools import pairwise
from urllib.parse import quote

import pytest
from crowdgauge.config.model import Serving
from crowdgauge.decode.text import key_of
from crowdgauge.http.routes import answer
from crowdgauge.replicas.look_ups import LookUps
from crowdgauge.replicas.messages import Assembler, messages_of
from crowdgauge.runtime.ingest import Ingest
from crowdgauge.runtime.monitor import Monitor
from crowdgauge.sources.followed_files import FollowedFiles
from crowdgauge.store.budget import MemoryBudget
from kafka import TopicPartition

from tests.rig.columns import stream
from tests.rig.service import until

NOW = int(time.time())


class Served:
    """A stream that has read these rows: two user fields, symbol, group, weight and time."""

    def __init__(self, folder, rows, budget=None, **settings):
        lines = (b",".join(v if isinstance(v, bytes) else str(v).encode() for v in r) for r in rows)
        (path := folder / "events.csv").write_bytes(b"u,v,s,g,w,t\n" + b"\n".join(lines) + b"\n")
        config = stream(file=str(path), time="t", from_beginning=True, **{"user": "u"} | settings)
        self.ingest = Ingest(config, FollowedFiles(config), budget)
        self.monitor = Monitor(Serving(), [self.ingest], self.ingest.task.budget)
        until(lambda: self.ingest.step() is not None and self.ingest.caught_up)
        self.ingest.close()
        self.monitor.refit()

    def get(self, user, query="", with_ids=True):
        return answer(f"/api/v1/users/{quote(user)}?{query}", self.monitor.now(), with_ids)

    def user(self, user, query=""):
        reply = self.get(user, query)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)


def crowd(count, seconds):
    dice = random.Random(1)
    for i in range(count):
        user, weight = f"u{int(dice.paretovariate(0.25)) % 3000}", dice.randrange(400) / 4
        yield (
            user,
            "",
            dice.choice("aab"),
            dice.choice("xxy"),
            weight,
            NOW - seconds + i * seconds // count,
        )


@pytest.mark.parametrize("weighted", [True, False])
def test_any_user_in_any_window_is_as_counted(tmp_path, weighted):
    rows, weight = list(crowd(8000, 1500)), "w" if weighted else None
    served = Served(tmp_path, rows, symbol="s", group_by="g", weight=weight, window=["10m", "1h"])
    for window in ("10m", "1h"):
        start, by_user = (
            served.user("u1", f"window={window}")["windows"][0]["start"],
            defaultdict(list),
        )
        assert start == (rows[0][5] if window == "1h" else pytest.approx(NOW - 595, abs=30))
        for user, _, _, group, cost, at in (row for row in rows if row[5] >= start):
            by_user[user].append((group, cost if weighted else 1, at))
        costs = {user: sum(each[1] for each in own) for user, own in by_user.items()}
        for user in sorted(costs, key=costs.get, reverse=True)[:: len(costs) // 25]:
            (found,), own = served.user(user, f"window={window}")["windows"], by_user[user]
            assert (found["events"], found["weight"]) == (
                len(own),
                costs[user] if weighted else None,
            )
            assert found["rank"] == 1 + sum(cost > costs[user] for cost in costs.values())
            assert (found["rank_is_exact"], found["users_seen"]) == (True, len(costs))
            assert found["share"] == pytest.approx(costs[user] / sum(costs.values()))
            assert found["last_seen"] == pytest.approx(own[-1][2], abs=1)
            assert found["first_seen"] <= own[0][2] + 1
            groups = {each["group"]: each["events"] for each in found["groups"]}
            assert groups == Counter(each[0] for each in own)
            step = found["step_seconds"]
            steps = {each["start"]: each["events"] for each in found["activity"]}
            assert {b - a for a, b in pairwise(steps)} == {step}
            assert +Counter(steps) == Counter(at // step * step for _, _, at in own)


@pytest.mark.parametrize("group", [None, "y"])
def test_advice_says_what_a_limit_would_have_done(tmp_path, group):
    rows = list(crowd(4000, 1800))
    served = Served(tmp_path, rows, group_by="g", max_groups=1)
    counts = Counter(row[0] for row in rows if group in (None, row[3]))

    def ask(query):
        query += f"&group={group}" * bool(group)
        return answer(f"/api/v1/advice?{query}", served.monitor.now(), with_ids=False)

    report = served.monitor.now().published.reports[0]
    allowed, (advice,) = (
        25 * (report.end - report.start) / 3600,
        json.loads(ask("limit=25/h").body)["advice"],
    )
    assert advice["asked"] == {
        "limit": 25 / 3600,
        "users_hit": sum(count > allowed for count in counts.values()),
        "traffic_shed": pytest.approx(
            sum(max(n - allowed, 0) for n in counts.values()) / counts.total()
        ),
    }
    assert (advice["group"], advice["users_seen"], bool(advice["curve"])) == (
        group,
        len(counts),
        True,
    )
    assert [ask(q).status for q in ("", "limit=0/h", "limit=", "window=2h")] == [200, 400, 400, 404]


def test_a_culprit_has_a_verdict_an_incident_and_actions(tmp_path):
    burst = [(u, "", "ab"[i % 3 // 2], "x", 1, NOW) for u in ("k17", "probe") for i in range(9000)]
    settings = {"symbol": "s", "group_by": "g", "heavy": ["4000/h", "x=5000/h"], "exempt": "pro*"}
    served = Served(tmp_path, [*crowd(3000, 1500), *burst], **settings)
    reply = served.user("k17")
    (found,), (incident,) = reply["windows"], reply["incidents"]
    assert (found["verdict"], found["limit"]) == ("heavy_user", pytest.approx(5000 / 3600))
    assert (incident["kind"], incident["users"], incident["ended"]) == ("heavy_user", ["k17"], None)
    assert found["actions"]["a"] / found["actions"]["b"] == pytest.approx(2, rel=0.01)
    assert {a: set(after) for a, after in found["transitions"].items()} == {
        "a": {"a", "b"},
        "b": {"a"},
    }
    verdicts = [served.user(user)["windows"][0]["verdict"] for user in ("probe", "u2")]
    assert verdicts == ["exempt", "normal"]
    refused = served.get("k17", with_ids=False)
    assert (refused.status, served.get("nobody").status, b"k17" in refused.body) == (
        401,
        404,
        False,
    )


def test_any_id_can_be_asked_for_as_it_came_or_as_a_report_spells_it(tmp_path):
    ids = [b"a/b//../c", b"100%25 +?#", b"\xff\xfe", rb"\x41", b"A", "é".encode(), b"2001:db8::7"]
    rows = [(user, "", "", "", 1, NOW) for n, user in enumerate(ids) for _ in range(n + 1)]
    served = Served(tmp_path, rows, ipv6_prefix=64)
    top = served.monitor.now().published.reports[0].activity.top
    asked = [*((user, n + 1) for n, user in enumerate(ids)), *((e.user, e.events) for e in top)]
    asked += [("2001:0DB8::9:9", 7), (f"#{key_of('A'):016x}", 5)]
    for user, events in asked:
        assert served.user(user)["windows"][0]["events"] == events, user
    assert served.user("2001:db8::1")["user"] == "2001:db8::/64"


def test_an_id_of_several_parts_is_found(tmp_path):
    rows = [("a|b", "c", "", "", 1, NOW)] * 2 + [("a", "b|c", "", "", 1, NOW)]
    served = Served(tmp_path, rows, user_and="v")
    for each in served.monitor.now().published.reports[0].activity.top:
        assert served.user(each.user)["windows"][0]["events"] == each.events
    assert served.user("a|b|c")["windows"][0]["events"] == 2


def test_a_stream_that_counts_no_users_has_none(tmp_path):
    assert Served(tmp_path, crowd(100, 60), user=None, symbol="s").get("u1").status == 404


def test_a_user_whom_sampling_may_have_dropped_is_not_called_absent(tmp_path):
    rows = [(f"u{n}", "", "", "", 1, NOW) for n in range(150_000)]
    served = Served(tmp_path, rows, MemoryBudget(2**21))
    found = [served.user(f"u{n}")["windows"][0] for n in range(300)]
    assert {(each["verdict"], each["events"]) for each in found} == {("unknown", 0), ("normal", 1)}
    assert not any(each["rank_is_exact"] for each in found)


def test_a_release_without_look_ups_skips_them_in_silence(caplog, monkeypatch):
    monkeypatch.setattr("crowdgauge.replicas.look_ups.WAIT_SECONDS", 0)
    config, posted = stream(file="-", user="u"), []
    for key in range(3):
        assert LookUps(config, 7, posted.append).look_up(key, [TopicPartition("t", 0)]) == (
            [],
            True,
        )
    messages = [message for each in posted for message in messages_of(each, 10**6)]
    assert [Assembler(7, config, 60).add(value) for _, value in messages] == [None] * 3
    assert (len({key for key, _ in messages}), caplog.messages) == (1, [])
