import json

import pytest
from crowdgauge.http.routes import answer
from crowdgauge.report import TopUserReport
from crowdgauge.sources.source import Status
from msgspec.structs import replace

from tests.rig.incidents import incident, serving
from tests.rig.reports import ACTIVITY, REPORT

PATH = "/api/v1/flagged"
OLD = [replace(REPORT, old=True)]


def flagging(*users, **changes):
    flagged = tuple(TopUserReport(user, 9, 1.0, True, flagged=True) for user in users)
    return replace(REPORT, activity=replace(ACTIVITY, flagged=flagged), **changes)


def lines(now, query=""):
    reply = answer(f"{PATH}?{query}", now, True, "text/plain")
    assert reply.status == 200, reply.body
    return reply.body.decode().splitlines()


def test_heavy_users_are_listed_once_and_other_kinds_only_if_asked_for():
    now = serving(
        incident("k17"),
        incident("gone", ended=1.8e9),
        incident("k17", "loop"),
        incident("stuck", "loop"),
        incident("leaked", "user_surge"),
        incident(kind="cohort", users=("a", "b")),
        reports=[flagging("k17", "k18"), flagging("k18", "k19", group="eu")],
    )
    assert lines(now) == lines(now, "stream=shop") == ["k17", "k18", "k19"]
    assert lines(now, "kind=loop&kind=cohort") == ["k17", "k18", "k19", "stuck", "a", "b"]
    first, *_, last = json.loads(answer(PATH, now, True).body)["flagged"]
    known = {"stream": "shop", "kind": "heavy_user"}
    assert first == known | {
        "user": "k17",
        "group": "acme",
        "incident": incident().id,
        "since": 1.7e9,
    }
    assert last == known | {"user": "k19", "group": "eu", "incident": None, "since": None}


def test_no_id_becomes_two_lines_or_passes_for_another():
    users = [f"a{c}victim" for c in "\n\r\x0b\x0c\x1c\x85\u2028\x00"] + [
        " victim",
        "victim ",
        "é b",
    ]
    listed = lines(serving(reports=[flagging(*users)]))
    assert len(set(listed)) == len(users)
    assert "victim" not in map(str.strip, listed)
    assert (listed[0], listed[-1]) == (r"a\x0avictim", "é b")


@pytest.mark.parametrize(
    "state",
    [
        {"caught_up": False},
        {"faults": ("the refit is stuck",)},
        {"status": Status("no broker answers")},
        {"reports": OLD, "status": Status(caught_up=False)},
    ],
)
def test_a_service_that_cannot_tell_gives_no_list(state):
    assert answer(PATH, serving(**state), True).status == 503


def test_an_old_log_flags_nobody():
    assert lines(serving(incident(), reports=[flagging("k18", old=True)])) == []


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("", "application/json"),
        ("*/*", "application/json"),
        ("application/json, text/plain, */*", "application/json"),
        ("text/plain;q=0.5, */*", "application/json"),
        ("text/plain, */*", "text/plain"),
        ("application/json;q=0.9, Text/Plain; charset=utf-8", "text/plain"),
    ],
)
def test_the_format_follows_the_accept_header(accept, kind):
    assert answer(PATH, serving(), True, accept).content_type.startswith(kind)


def test_mistakes_are_refused():
    now = serving(incident())
    refused = answer(PATH, now, with_ids=False)
    assert (refused.status, b"k17" in refused.body) == (401, False)
    assert answer(f"{PATH}?stream=shpo", now, True).status == 404
    for query in ("kind=swarm", "kinds=loop", "stream=shop&stream=shop"):
        reply = answer(f"{PATH}?{query}", now, True)
        assert (reply.status, b"kind" in reply.body) == (400, True)
