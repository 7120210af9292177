"""Users, times and symbols that are made from more than one field, or from a part of one."""

import ipaddress
import json
import random
import re

import pytest
from crowdgauge.decode.captures import captured
from crowdgauge.decode.text import Text
from crowdgauge.state.identity import difference, identity_of

from tests.rig.columns import decode, stream


def read(role, records, **settings):
    batch, others = decode(list(map(json.dumps, records)), **settings)
    return batch.texts[role].strings(), others


def test_the_first_field_that_names_a_user():
    records = [{"key": "k1", "ip": "192.0.2.1"}, {"key": "-", "login": "ann"}, {"key": False}]
    records += [{"ip": "10.0.0.1", "xff": "[2001:DB8::1]:80"}]
    found = read("user", records, user="key", user_else=["login", "ip"])
    assert found == (["k1", "ann", "2001:db8::1"], {"no_user": 1})


def test_a_field_that_has_a_stand_in_may_be_rare():
    assert len(read("user", [{"ip": "a"}] * 1500, user="key", user_else="ip")[0]) == 1500


def test_several_fields_as_one_id_never_run_together():
    records = [{"a": "x|y", "b": "z"}, {"a": "x", "b": "y|z"}, {"a": 1, "b": 2}, {"a": 1}, {"b": 2}]
    users, others = read("user", records, user="a", user_and="b")
    assert (len(set(users)), users[2:], others) == (4, ["1|2", "1|"], {"no_user": 1})


def test_a_date_and_a_time_in_two_columns():
    rows = ["d,t,u", "13/01/2026,1:00:05 PM,a", "13/01/2026,,a", ",13:00,a"]
    batch, others = decode(
        rows, "csv", user="u", time="d", time_of_day="t", timezone="Europe/Paris"
    )
    assert (batch.times.tolist(), others) == ([1_768_305_605 * 10**6], {"no_time": 2})


@pytest.mark.parametrize("bits", [1, 48, 56, 64, 127])
def test_an_ipv6_user_is_their_network(bits):
    dice = random.Random(bits)
    sixes = [ipaddress.IPv6Address(1 << 125 | dice.getrandbits(125)) for _ in range(50)]
    ids = [*map(str, sixes), "::ffff:192.0.2.1", "ann"]
    expected = [str(ipaddress.ip_network((each, bits), strict=False)) for each in sixes]
    found = read("user", [{"u": each} for each in ids], user="u", ipv6_prefix=bits)[0]
    assert found == [*expected, "192.0.2.1", "ann"]


def test_named_groups_are_fields_and_a_plain_one_replaces_its_field():
    records = [{"m": "zoë did buy", "a": "Bearer k1"}, {"m": "bob did view"}, {"m": "starting"}]
    capture = [r"m=^(?P<who>\w+) did (?P<what>\w+)", "a=Bearer (.+)"]
    found = read("user", records, user="who", capture=capture, filter="what!=view")
    assert found == (["zoë"], {"no_user": 1, "filtered": 1})
    assert read("user", records, user="a", user_else="who", capture=capture)[0] == ["k1", "bob"]


@pytest.mark.parametrize("pattern", [r"(\d*)7", r"^(\w+)(\W)?$", r"(?s)(?<=7)(.*)|(é)", "([^7]+)"])
def test_a_columns_captures_are_those_of_each_value_alone(pattern):
    dice, regex = random.Random(0), re.compile(pattern)
    parts = b"7", b"1", b"\n", b"\0", b"\xff", b"\xc3", b"\xa9", "é𝄞".encode()
    for count in (*range(20), 20_000):
        values = Text.of([b"".join(dice.choices(parts, k=dice.randrange(7))) for _ in range(count)])
        matches = [regex.search(each.replace("\0", r"\x00")) for each in values.strings()]
        for group in range(1, regex.groups + 1):
            expected = [(match and match[group]) or "" for match in matches]
            assert captured(values, regex, group).strings() == expected


ROUTES = {
    "/v1/items/15408": "/v1/items/:id",
    "https://shop.example.com:443/v1/items/7/reviews/?page=2": "/v1/items/:id/reviews/",
    "/orders/3f2b8c1e-9d4a-4e6f-8a7b-1c2d3e4f5a6b/pay": "/orders/:id/pay",
    "/commit/9f86d081": "/commit/:id",
    "/items/15408.json": "/items/:id.json",
    "/c/cus_NffrFeUfNV2Hib3/01ARZ3NDEKTSV4RRFFQ69G5FAV": "/c/:id/:id",
    "/sku-123456;jsessionid=1": "/:id",
    "/u/ann@example.com/bob%40example.com/192.0.2.1": "/u/:id/:id/:id",
    "/1/2/3": "/:id/:id/:id",
    "/whois/8.8.8.8/2001:db8::1/192.0.2.1:443.json": "/whois/:id/:id/:id.json",
    **{path: path for path in ("/", "/oauth2/v2.1/s3", "/feedface/x86_64", "/js/jquery-3.7.1.js")},
    **{path: path for path in ("/blog/top-10-tips-for-2026", "*", "checkout 12", "http-only")},
}


def test_an_address_or_email_in_place_of_a_path_is_an_id_too():
    targets = ["192.0.2.80:443", "[2001:db8::1]:443", "ann@example.com", "@", "example.com:443"]
    found = read("symbol", [{"url": each} for each in targets], symbol="url")[0]
    assert found == [":id", ":id", ":id", ":id", "example.com:443"]


def test_ids_in_paths_become_one_word():
    records = [{"url": path, "other": path} for path in ROUTES]
    assert read("symbol", records, symbol="url")[0] == list(ROUTES.values())
    assert read("group", records, user="url", group_by="url")[0] == list(ROUTES.values())
    for role, settings in (("symbol", {"symbol": "other"}), ("user", {"user": "url"})):
        assert read(role, records, **settings)[0] == list(ROUTES)
    assert read("symbol", records, symbol="url", raw_paths=True)[0] == list(ROUTES)


def test_the_first_template_that_fits_is_the_route():
    templates = ["/users/me", "/users/:name", "/users/{name}/repos", "/static/*"]
    paths = [
        "/users/me",
        "/users/ann/",
        "/users/ann/repos?a",
        "/static/a/b",
        "/users/",
        "/users/a/7",
    ]
    found = read("symbol", [{"p": path} for path in paths], symbol="p", route=templates)[0]
    assert found == [*templates, "/users/", "/users/a/:id"]


def test_a_request_whose_path_cannot_be_shown_still_counts():
    line = b'192.0.2.1 - - [02/Jan/2026:09:00:00 +0000] "%s" 400 0'
    requests = [b"-", b"GET /\xff HTTP/1.1", b"GET /%s HTTP/1.1" % (b"x" * 9000)]
    batch, _ = decode([line % each for each in requests], "combined", symbol="path")
    assert batch.texts["symbol"].strings() == ["-"] * 3


NEW = {"user_else": "a", "user_and": "a", "time_of_day": "a", "ipv6_prefix": 64, "records": "a"}
NEW |= {"capture": "a=(b)", "route": "/a", "raw_paths": True, "layout": "$u"}


@pytest.mark.parametrize("name", NEW)
def test_state_that_was_saved_without_a_setting_fits_only_while_it_is_unused(name):
    plain = identity_of(stream(user="u"), "json")
    saved = {key: value for key, value in plain.items() if key not in NEW}
    assert not difference(saved, plain)
    used = identity_of(stream(user="u", **{name: NEW[name]}), "json")
    assert difference(saved, used).changed == (name,)
