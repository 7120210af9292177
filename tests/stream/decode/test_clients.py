"""`analyze` counts the client of each request, in the shapes that servers and collectors log."""

import json
from collections import Counter

import pytest

CLIENTS = ["192.0.2.1"] * 4 + ["2001:db8::7"] * 3 + ["198.51.100.2"] * 2 + ["203.0.113.3"]
REQUEST = '[02/Jan/2026:09:00:00 +0000] "GET /a HTTP/1.1" 200 12'
COMBINED = REQUEST + ' "https://example.com/" "Agent/1.0 (a, b)"'
STAMP = "2026-01-02T09:00:00.123456789Z"
FORGED = "192.0.2.66"


@pytest.fixture
def count(crowdgauge, tmp_path):
    """Return the events of each user, and the rejected records by reason."""

    def run(lines, *flags):
        (tmp_path / "a.log").write_text("".join(f"{line}\n" for line in lines))
        status, out, err = crowdgauge("analyze", tmp_path / "a.log", "--json", *flags)
        assert status == 0, err
        (report,) = json.loads(out)["reports"]
        users = {each["user"]: each["events"] for each in report["activity"]["top"]}
        return users, report["records"]["rejected"]

    return run


def in_every_shape(shapes, clients=CLIENTS):
    lines = [shape.replace("@", client) for shape in shapes for client in clients]
    return lines, Counter(clients * len(shapes))


BEFORE_THE_TIME = [
    "@ - -",
    "shop.example.com @ - -",
    "shop.example.com:443 @ - ann",
    "10.1.1.1:80 @ - -",
    "203.0.113.200:443 @ - -",
    "_ @ - -",
    "Jan  2 09:00:00 web1 nginx: @ - -",
    "<190>Jan  2 09:00:00 10.1.1.1 httpd[81]: shop.example.com:80 @ - -",
    "Jan  2 09:00:00 web1 nginx:@ - -",
    f"<190>1 {STAMP} web1 nginx 81 - - @ - -",
    f"<190>1 {STAMP} 203.0.113.200 - - - - \ufeff@ - -",
    f'<190>1 {STAMP} web1 nginx - - [origin ip="203.0.113.200"][meta n="1"] @ - -',
    f"1 {STAMP} 203.0.113.200 - - - - @ - -",
    f"{STAMP} stdout F @ - -",
    "web-1  | @ - -",
    f"\x1b[36mweb-1  | \x1b[0m{STAMP} @ - -",
    "\x1b[36mweb-1  | \x1b[0m@ - -",
    "[pod/web-5d/nginx] @ - -",
    "access.log.1:@ - -",
    "@ ident ann",
    "@ shop.example.com - -",
    "Jan  2 09:00:00 10.1.1.1 nginx: @ shop.example.com - -",
    "@ -",
    "@ - Ann [of] Cleves",
    f"@ - {FORGED} - x",
    f"web-1  | @ - x: {FORGED} - -",
]


def test_the_client_is_found_whatever_stands_around_it(count):
    lines, expected = in_every_shape([f"{head} {COMBINED}" for head in BEFORE_THE_TIME])
    assert count(lines) == (expected, {})


def test_private_clients_and_host_names_are_clients_too(count):
    heads = ["@ - -", "shop.example.com:80 @ - Ann Lee", "10.1.1.1:80 @ - -", "web-1 | @ - -"]
    heads += [f"{STAMP} stdout F @ - -", "Jan  2 09:00:00 10.1.1.1 nginx: @ - -"]
    shapes = [f"{head} {COMBINED}" for head in heads]
    lines, expected = in_every_shape(
        shapes, ["10.0.0.7", "::1", "dial-7.example.net", "9f86d081884c"]
    )
    assert count(lines) == (expected, {})


def test_clients_that_were_replaced_by_numbers(count):
    lines, expected = in_every_shape([f"@ - - {COMBINED}"], ["1", "11", "2"])
    assert count(lines) == (expected, {})


def test_the_client_is_found_behind_a_proxy(count):
    tails = ['"@"', f'"{FORGED}, @, 10.0.1.5" 0.012', '"<b>\\", unknown,@"', "@, 172.16.0.9 0.1"]
    tails += ['"shop.example.com" "@"', 'rt=0.1 ua="198.51.100.9:80" xff="@"', '"@" "192.0.2.99"']
    shapes = [f"10.0.0.1 - - {COMBINED} {tail}" for tail in tails]
    shapes += [f'{peer} - - {COMBINED} "@"' for peer in ("unix:", "::1", "::ffff:127.0.0.1")]
    heads = [f"{FORGED}, @, 10.0.1.5", "@ 10.0.0.1", f"10.0.0.1 ({FORGED}, @)", '"@, 10.0.1.5"']
    shapes += [f"{head} - - {COMBINED}" for head in heads]
    shapes += [f'10.0.0.1 - - {REQUEST} "@"', f'{STAMP} stdout F 10.0.0.1 - - {COMBINED} "@"']
    shapes += [f'@ - - {COMBINED} "{FORGED}"', f"@ ({FORGED}) - - {COMBINED}"]
    lines, expected = in_every_shape(shapes)
    assert count(lines) == (expected, {})


def test_no_other_address_in_the_line_is_taken_for_the_client(count):
    tails = ['"-"', '"10.2.0.4:8080"', '"-" "10.2.0.4"', "9 [web] [] 198.51.100.9:8080 200"]
    tails += ['"-" "198.51.100.9:80"', 'host="198.51.100.9"', '"192.0.2.1']
    lines = [f"10.0.0.7 - - {COMBINED} {tail}" for tail in tails]
    lines += [f'10.0.0.7 - - {REQUEST} "{FORGED}" "{FORGED}"']
    lines += [f'10.0.0.1 - - {COMBINED} "10.0.0.7, 10.0.1.5"']
    assert count(lines) == ({"10.0.0.7": len(lines)}, {})


def test_a_public_proxy_is_believed_only_if_it_is_named(count):
    lines, expected = in_every_shape([f'203.0.113.130 - - {COMBINED} "{FORGED}, @, 203.0.113.9"'])
    assert count(lines) == ({"203.0.113.130": 10}, {})
    assert count(lines, "--proxy=203.0.113.128/25", "--proxy=203.0.113.9") == (expected, {})


def test_a_proxy_that_is_no_address_is_an_error(crowdgauge, tmp_path):
    (tmp_path / "a.log").write_text(f"192.0.2.1 - - {COMBINED}\n")
    status, _, err = crowdgauge("analyze", tmp_path / "a.log", "--proxy=cdn")
    assert (status, err.count("\n"), "cdn" in err) == (2, 1, True)


def test_a_client_has_one_spelling(count):
    four = ["192.0.2.1", "::ffff:192.0.2.1", "192.0.2.1:50123", "[::FFFF:c000:201]:80"]
    six = ["2001:db8::7", "2001:DB8:0:0:0:0:0:7", "[2001:0db8::0007]:50123"]
    shapes = [f"@ - - {COMBINED}", f'10.0.0.1 - - {COMBINED} "@"']
    lines, _ = in_every_shape(shapes, four + six)
    assert count(lines) == ({"192.0.2.1": 8, "2001:db8::7": 6}, {})
    records = [json.dumps({"who": each}) for each in four + six]
    assert count(records, "--user=who") == ({"192.0.2.1": 4, "2001:db8::7": 3}, {})


def test_a_line_with_no_client_is_never_counted_under_another_word(count):
    heads = ["", "Jan  2 09:00:00 web1 nginx: - -", "Jan  2 09:00:00 10.1.1.1 envoy:"]
    heads += ["shop.example.com:443 - -", f"{STAMP} stdout F - -", "web-1  |", "some other words"]
    lines = [f"{head} {COMBINED}" for head in heads] + [f"shop.example.com - - - {COMBINED}"]
    users, rejected = count([f"192.0.2.1 - - {COMBINED}"] * 20 + lines)
    assert (users, rejected) == ({"192.0.2.1": 20}, {"malformed": len(heads), "no_user": 1})


def nginx(peer, chain):
    return {"remote_addr": peer, "http_x_forwarded_for": ", ".join(chain) or "-"}


def caddy(peer, chain):
    return {"request": {"remote_ip": peer, "headers": {"X-Forwarded-For": chain, "Accept": ["*"]}}}


@pytest.mark.parametrize(
    ("server", "field"),
    [
        *[(nginx, field) for field in ("remote_addr", "http_x_forwarded_for")],
        *[(caddy, field) for field in ("request.remote_ip", "request.headers.X-Forwarded-For")],
    ],
)
def test_the_client_is_found_in_json_by_the_peer_or_by_its_header(count, server, field):
    records = [
        server("10.0.0.1", ["@"]),
        server("10.0.0.1", [f'{FORGED}"], é', "@, 10.0.1.5", "203.0.113.130"]),
        server("203.0.113.130", ["unknown", "@"]),
        server("@", [FORGED]),
        server("@", []),
    ]
    lines, expected = in_every_shape(list(map(json.dumps, records)))
    assert count(lines, f"--user={field}", "--proxy=203.0.113.128/25") == (expected, {})


def test_a_forwarded_header_is_read_by_its_for(count):
    header = f'for={FORGED}, proto=https;For="[@]:4711";by=203.0.113.200, for=10.0.1.5'
    lines, expected = in_every_shape([json.dumps({"forwarded": header})])
    assert count(lines, "--user=forwarded") == (expected, {})


NOBODY = ["-", "null", "NULL", "(null)", "undefined", "None", "<nil>", "N/A", "\\N", "unknown"]


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        ([json.dumps({"u": each}) for each in ["ann", *NOBODY]], ["--user=u"]),
        (["u,n", *(f"{each},1" for each in ["ann", *NOBODY])], ["--user=u", "--format=csv"]),
        ([f"::1 - {each} {COMBINED}" for each in ["ann", *NOBODY]], ["--user=remote_user"]),
    ],
    ids=["json", "csv", "combined"],
)
def test_a_placeholder_is_no_user(count, lines, flags):
    assert count(lines, *flags) == ({"ann": 1}, {"no_user": len(NOBODY)})
