"""An incident's id is made from its user's, so only the token may see it or try it."""

import json

from crowdgauge.http.routes import answer
from msgspec.structs import replace

from tests.rig.incidents import incident
from tests.stream.http.test_groups import served

TOGETHER = tuple(
    replace(incident(f"k{n}"), id=f"hash-of-k{n}", stream="shop", group="Acme", rate=float(n))
    for n in range(3)
)
NOW = served(incidents=TOGETHER)


def asked(path, with_ids=False):
    return json.loads(answer(f"/api/v1/{path}", NOW, with_ids).body)


def anonymous_ids():
    return [each["id"] for each in asked("incidents")["incidents"]]


def test_a_group_names_its_incidents_as_the_list_of_incidents_does():
    assert asked("groups")["groups"][0]["incidents"] == anonymous_ids()
    assert "hash-of" not in repr(asked("groups"))
    assert asked("groups", with_ids=True)["groups"][0]["incidents"] == [e.id for e in TOGETHER]


def test_a_guessed_id_is_not_confirmed():
    assert asked("incidents?id=hash-of-k1")["incidents"] == []
    (found,) = asked("incidents?id=hash-of-k1", with_ids=True)["incidents"]
    assert found["users"] == ["k1"]


def test_users_who_began_together_are_told_apart_without_the_token():
    for number, id in enumerate(anonymous_ids()):
        (found,) = asked(f"incidents?id={id}")["incidents"]
        assert (found["rate"], found["users"]) == (number, [])
        (named,) = asked(f"incidents?id={id}", with_ids=True)["incidents"]
        assert named["users"] == [f"k{number}"]
