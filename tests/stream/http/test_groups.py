"""/api/v1/groups, on sizes that are made by hand."""

import json

import numpy as np
from crowdgauge.decode.text import Text
from crowdgauge.http.routes import answer
from crowdgauge.published import Census, PublishedReports, ServiceStatus
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import GroupSizes, WindowSnapshot
from msgspec.structs import replace

from estimators import Estimate
from tests.rig.reports import INCIDENT, REPORT

# Events, users, and the usual users with their bounds.
GROUPS = {
    "Acme": (900, 90, Estimate(100, 80, 120)),
    "acme-eu": (300, 60, Estimate(20, 14, 27)),
    "Straße": (200, 10, None),
    "": (100, 5, None),
    "tiny": (3, 3, Estimate(1, 0, 3)),
    "silent": (0, 0, Estimate(40, 32, 49)),
    "asleep": (0, 0, Estimate(0, 0, 1)),
}
INCIDENTS = replace(INCIDENT, id="open"), replace(INCIDENT, id="over", ended=1.8e9)


def served(groups=GROUPS, report=REPORT, weights=None, incidents=INCIDENTS):
    present = {name: each for name, each in groups.items() if each[0]}
    names, columns = (
        Text.of([n.encode() for n in present]),
        np.array([e[:2] for e in present.values()]).T,
    )
    window = WindowSnapshot(window="1h", ring=Ring(3600 * 10**6), roles=("weight",) * bool(weights))
    sizes = GroupSizes(names.keys(), names, *columns, weights and np.array(weights, float))
    whole = replace(window.groups, by_part=np.array([[sizes.cost.sum()]]))
    usual = {group_key(name): (name, each[2]) for name, each in groups.items() if each[2]}
    census = Census.of("shop", replace(window, sizes=sizes, groups=whole), usual)
    return ServiceStatus(
        PublishedReports((report,), incidents=incidents, censuses=(census,)), {}, ()
    )


def page(now, query=""):
    reply = answer(f"/api/v1/groups?{query}", now, with_ids=False)
    assert reply.status == 200, reply.body
    return json.loads(reply.body)


def names(now, query=""):
    return [each["group"] for each in page(now, query)["groups"]]


def test_groups_are_ranked_by_cost():
    assert names(served()) == ["Acme", "acme-eu", "Straße", "(none)", "tiny", "silent"]
    first = page(served(weights=[1, 2, 3, 4, 90]))["groups"][0]
    assert (first["group"], first["events"], first["weight"], first["share"]) == (
        "tiny",
        3,
        90,
        0.9,
    )


def test_by_change_a_silent_tenant_comes_before_a_tiny_one_that_tripled():
    rows = page(served(), "sort=change")["groups"]
    changes = [(each["group"], each["change"]) for each in rows]
    assert changes[:3] == [("acme-eu", 2), ("silent", -1), ("tiny", 2)]
    assert (rows[1]["events"], rows[1]["incidents"], rows[-1]["change"]) == (0, ["open"], None)


def test_a_partial_window_shows_no_change():
    rows = page(served(report=replace(REPORT, partial=True)), "sort=change")["groups"]
    assert {each["change"] for each in rows} == {None}


def test_a_search_takes_text_in_any_case():
    assert names(served(), "q=ACME") == ["Acme", "acme-eu"]
    assert names(served(), "q=STRASSE") == ["Straße"]
    assert names(served(), "q=(no") == ["(none)"]
    assert names(served(), "q=.*") == names(served(), "q=meac") == []


def test_pages_cover_every_group_once():
    now = served({f"g{n}": (1 + n % 7, 1, None) for n in range(2500)})
    pages = [page(now, f"limit=1000&offset={offset}") for offset in (0, 1000, 2000, 3000)]
    rows = [row for each in pages for row in each["groups"]]
    assert len({row["group"] for row in rows}) == len(rows) == pages[0]["total"] == 2500
    assert [row["events"] for row in rows] == sorted((row["events"] for row in rows), reverse=True)
    assert page(now, "q=g24&limit=1")["matching"] == 111


def test_a_wrong_parameter_is_named():
    for query in ("limit=0", "limit=1001", "offset=-1", "sort=name", "limit=ten"):
        reply = answer(f"/api/v1/groups?{query}", served(), False)
        assert (reply.status, reply.body.split()[0].decode()) == (400, query.partition("=")[0])
    assert answer("/api/v1/groups?window=2h", served(), False).status == 404
