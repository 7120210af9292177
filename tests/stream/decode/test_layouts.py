"""Well-known servers' lines, and layouts of one's own, give the fields that were written."""

import pytest
from crowdgauge.config.layout import Layout
from crowdgauge.decode.decoder import Decoder
from crowdgauge.errors import UserError

from tests.rig import logs
from tests.rig.columns import chunk_of, counting, decode, fields_of

EVENT = logs.EVENTS[1]
TIME = "02/Jan/2026:09:00:07 +0000"


@pytest.mark.parametrize("name", logs.LAYOUTS)
def test_every_server_has_the_usual_fields(name):
    format_name, write = logs.LAYOUTS[name]
    found = fields_of(write(EVENT), format_name, ["method", "path", "query", "status"])
    assert found == ["GET", "/v1/items/101", "q=1", "404"]
    batch, others = decode(list(map(write, logs.EVENTS)), format_name)
    assert batch.texts["user"].strings() == [event.ip for event in logs.EVENTS]
    assert (batch.times.tolist(), others) == ([e.time * 10**6 for e in logs.EVENTS], {})


@pytest.mark.parametrize("name", logs.LAYOUTS)
def test_a_line_that_is_cut_short_never_invents_a_user(name):
    format_name, write = logs.LAYOUTS[name]
    line = write(EVENT)
    batch, others = decode([line[:end] for end in range(len(line) + 1)], format_name)
    assert set(batch.texts["user"].strings()) == {EVENT.ip}
    assert set(others) == {"malformed"}


@pytest.mark.parametrize("prefix", ["<6>", "<134>", f"<3>{EVENT.at()} "])
@pytest.mark.parametrize("name", ["haproxy", "combined", "envoy"])
def test_a_bare_priority_is_no_part_of_the_client(name, prefix):
    format_name, write = logs.LAYOUTS[name]
    batch, others = decode([prefix + write(each) for each in logs.EVENTS], format_name)
    assert (batch.texts["user"].strings(), others) == ([each.ip for each in logs.EVENTS], {})


@pytest.mark.parametrize(
    ("end", "size", "statuses"),
    [("7", 7, []), ("404", 404, []), ("-  ", 0, []), ("404 7", 7, ["404"])],
)
def test_the_size_in_apaches_ssl_request_log_is_no_status(end, size, statuses):
    line = f'[{TIME}] 2001:db8::7 TLSv1.3 TLS_AES_256_GCM_SHA384 "GET /a HTTP/1.1" {end}'
    batch, _ = decode([line], "combined", weight="bytes")
    assert (batch.texts["user"].strings(), batch.weights.tolist()) == ([EVENT.ip], [size])
    assert decode([line], "combined", symbol="status")[0].texts["symbol"].strings() == statuses


def test_lines_with_no_request_are_records_too():
    tcp = "192.0.2.1:33313 [06/Feb/2009:12:12:51.443] fnt bck/srv1 0/0/5007 212 -- 0/0/0/0/3 0/0"
    failed = "192.0.2.2:5 [06/Feb/2009:12:12:51.443] fnt/1: SSL handshake failure"
    batch, others = decode([tcp, failed], "haproxy", symbol="path")
    assert (batch.texts["user"].strings(), batch.texts["symbol"].strings()) == (
        ["192.0.2.1"],
        ["-"],
    )
    assert others == {"malformed": 1}
    tls = "tls 2.0 2026-01-02T09:00:00 net/a/c6e7 g3d4 192.0.2.1:51341 10.0.0.1:443 5 2 98 246 -"
    assert fields_of(tls, "alb", ["ip", "time"]) == ["192.0.2.1", "2026-01-02T09:00:00"]
    copied = (
        f"79a5 files [{TIME}] 192.0.2.1 - 3E57 REST.COPY.OBJECT_GET a.png - 200 - - 512 - - - -"
    )
    assert fields_of(copied, "s3", ["ip", "operation"]) == ["192.0.2.1", "REST.COPY.OBJECT_GET"]


@pytest.mark.parametrize(
    "name", ["alb", "classic load balancer", "cloudfront", "envoy", "proxy manager", "s3", "squid"]
)
def test_the_host_is_the_one_that_the_client_asked_for(name):
    format_name, write = logs.LAYOUTS[name]
    line = write(EVENT).replace('5833" "shop.example.com"', '5833" "-"')  # no TLS, so no such name
    line += " AES128-SHA AuthHeader shop.example.com TLSv1.2" * (name == "s3")
    assert fields_of(line, format_name, ["host"]) == ["shop.example.com"]


@pytest.mark.parametrize(
    ("url", "host"),
    [("a.example:443", "a.example"), ("http://[2001:db8::1]:80/a", "[2001:db8::1]"), ("/a", "")],
)
def test_the_host_of_a_url_has_no_port(url, host):
    line = f"{EVENT.time}.000 1843210 192.0.2.1 NONE_NONE/000 0 CONNECT {url} ann HIER_NONE/- -"
    assert fields_of(line, "squid", ["host", "remote_user"]) == [host, "ann"]


@pytest.mark.parametrize(
    ("head", "host"),
    [
        ("a.example:443 192.0.2.1 - -", "a.example"),
        ("localhost 192.0.2.1, 10.0.0.1 - ann", "localhost"),
        ("10.0.0.7:80 192.0.2.1 - -", "10.0.0.7"),
        ("Jan  2 09:00:00 web1 apache: a.example:80 192.0.2.1 - -", "a.example"),
        ("192.0.2.1 a.example:8080 -", "a.example"),
        ("192.0.2.1 - a.example", ""),
        ("192.0.2.1 10.0.0.1 - -", ""),
        ("198.51.100.2, 192.0.2.1 10.0.0.1 - -", ""),
        ("Jan  2 09:00:00 web1 nginx: 192.0.2.1 - -", ""),
        ("2026-01-02T09:00:00Z 192.0.2.1 - -", ""),
        ("web-1  | 192.0.2.1 - -", ""),
    ],
)
def test_a_virtual_host_stands_beside_the_peer(head, host):
    line = f'{head} [{TIME}] "GET / HTTP/1.1" 200 5'
    assert fields_of(line, "combined", ["ip", "host"]) == ["192.0.2.1", host]


def test_a_log_without_virtual_hosts_cannot_be_grouped_by_them():
    with pytest.raises(UserError, match=r'"host" is in none of the first 1,000 .*agent, request$'):
        decode([logs.LAYOUTS["combined"][1](EVENT)] * 1000, "combined", group_by="host")


def test_a_network_load_balancer_has_a_size_and_a_host():
    line = "tls 2.0 2026-01-02T09:00:00 net/a/c6 g3 192.0.2.1:51 10.0.0.1:443 5 2 98 246 - arn:a - "
    line += "AES128-SHA tlsv12 - a.example h2 h2"
    assert fields_of(line, "alb", ["bytes", "host"]) == ["246", "a.example"]


def test_s3_leaves_quotes_as_they_are():
    line = logs.LAYOUTS["s3"][1](EVENT).replace("q=1", 'q="a"').replace(logs.AGENT, '"b c"')
    assert fields_of(line, "s3", ["query", "status", "agent"]) == ['q="a"', "404", '"b c"']


@pytest.mark.parametrize(
    ("name", "plain", "spaced"),
    [
        ("istio", "via_upstream -", "upstream_reset{connection failure} -"),
        ("istio with mixer", '"-" "-"', '"UNAVAILABLE:no healthy upstream" "TLS error: 2"'),
        ("cloudfront", "%20", " "),
    ],
)
def test_spaces_in_a_value_move_no_other(name, plain, spaced):
    format_name, write = logs.LAYOUTS[name]
    found = fields_of(write(EVENT).replace(plain, spaced), format_name, ["bytes", "host"])
    assert found == ["512", "shop.example.com"]


OWN = [
    (
        """log_format proxy escape=default '[$time_local] $upstream_status $status - '
            '$request_method $host "$request_uri" [Client $remote_addr] "$http_x_api_key"';""",
        f'[{TIME}] 502, 502 : 404 404 - GET h "/a?b" [Client 2001:db8::7] "k \\"1"',
        {"path": "/a", "status": "404", "X-Api-Key": 'k \\"1', "upstream_status": "502, 502 : 404"},
    ),
    (
        r"$time_local $remote_addr:$remote_port\t$scheme://$host$uri$is_args$args\t$cookie_sid",
        f"{TIME} 2001:db8::7:50123\thttps://shop.example.com/a?b=1\ts 1",
        {"path": "/a", "query": "b=1", "remote_port": "50123", "cookie_sid": "s 1"},
    ),
    (
        '$msec|${remote_addr}|$http_x_forwarded_for|$remote_user|"$request"',
        f'{EVENT.time}.000|10.0.0.1|192.0.2.66, 2001:db8::7|Ann Lee|"GET /a HTTP/1.1"',
        {"remote_user": "Ann Lee", "method": "GET"},
    ),
    (
        '$http_x_forwarded_for $host [$time_iso8601] "$http_user_agent" $status',
        '2001:db8::7, 10.0.0.5 h [2026-01-02T10:00:07+01:00] "a "b"c" 200 more',
        {"host": "h", "agent": 'a "b"c', "status": "200"},
    ),
    (
        r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O \"%400,501{User-Agent}i\" %D 100%%" vhost',
        f'h:443 2001:db8::7 - ann [{TIME}] "GET /a HTTP/1.1" 404 12 "Bot" 93 100%',
        {"host": "h", "remote_user": "ann", "bytes": "12", "agent": "Bot", "request_micros": "93"},
    ),
    (
        "%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t %{c}a %m %U%q %{sid}C",
        "02/Jan/2026 10:00:07.000 +0100 2001:db8::7 GET /a?b s1",
        {"method": "GET", "path": "/a", "cookie_sid": "s1"},
    ),
    (
        "%{sec}t.%{msec_frac}t %h %r %D",
        f"{EVENT.time}.000 2001:db8::7 GET /a[1] HTTP/1.1 93",
        {"path": "/a[1]", "request_micros": "93"},
    ),
    (
        "log_format a '$remote_addr [$time_local] ' # who's there\n '$request $status'; gzip on;",
        f"2026-01-02T09:00:09.123456789Z 2001:db8::7 [{TIME}] GET /a HTTP/1.1 404",
        {"path": "/a", "status": "404"},
    ),
]


@pytest.mark.parametrize(("layout", "line", "expected"), OWN)
def test_a_layout_of_ones_own(layout, line, expected):
    assert fields_of(line, "layout", list(expected), layout=layout) == list(expected.values())
    batch, others = decode([line, logs.LAYOUTS["alb"][1](EVENT)], "layout", layout=layout)
    assert (batch.texts["user"].strings(), sum(others.values())) == ([EVENT.ip], 1)
    assert batch.times.tolist() == [EVENT.time * 10**6]


@pytest.mark.parametrize("spaces", [" ", "  ", " " * 9])
def test_two_spaces_in_a_layout_match_any_padding(spaces):
    layout = '$msec  $elapsed $remote_addr |  $status | $request_method  "$uri"'
    line = f'{EVENT.time}{spaces}93 {EVENT.ip} |{spaces}404 | GET{spaces}"/a"'
    found = fields_of(line, "layout", ["elapsed", "ip", "status", "method", "path"], layout=layout)
    assert found == ["93", EVENT.ip, "404", "GET", "/a"]


def test_one_space_in_a_layout_leaves_room_for_an_empty_value():
    line, layout = f"{EVENT.time}  {EVENT.ip} GET", "$msec $https $remote_addr $request_method"
    assert fields_of(line, "layout", ["ip", "method"], layout=layout) == [EVENT.ip, "GET"]


@pytest.mark.parametrize("layout", ["%ci:%cp [%tr] %ST", '[%START_TIME%] "%REQ(:PATH)%"'])
def test_the_notation_of_another_server_is_not_taken_for_apaches(layout):
    with pytest.raises(ValueError, match="write it with nginx's variables"):
        Layout(layout)


@pytest.mark.parametrize(("name", "unit"), [("timestamp", 1), ("timestamp(ms)", 1000)])
def test_cloudfront_may_have_an_epoch_for_its_time(name, unit):
    batch, _ = decode([f"#Fields: {name} c-ip", f"{EVENT.time * unit}\t192.0.2.1"], "cloudfront")
    assert batch.times.tolist() == [EVENT.time * 10**6]


def test_a_field_that_the_layout_lacks_lists_those_it_has():
    with pytest.raises(UserError, match="is not in the layout, which has: ip, status, remote_addr"):
        decode([], "layout", layout="$remote_addr $status", symbol="path")


def test_a_w3c_log_follows_its_headers_through_a_restart_and_across_files():
    first = [
        "#Version: 1.0",
        "#Fields: c-ip date time sc-status",
        "192.0.2.1 2026-01-02 09:00:00 200",
    ]
    second = [
        "#Fields: date time X-Forwarded-For c-ip",
        "2026-01-02 09:00:01 192.0.2.2,+10.0.0.2 10.0.0.1",
    ]
    decoder, restarted = Decoder(counting(), "iis"), Decoder(counting(), "iis")

    def users(decoder, lines, partition):
        batch, others = decoder.decode(chunk_of(lines, partition))
        assert not others.any()
        return batch.texts["user"].strings()

    assert users(decoder, first + second, 0) == ["192.0.2.1", "192.0.2.2"]
    assert users(decoder, first, 1) == ["192.0.2.1"]
    restarted.restore(decoder.state())
    assert users(restarted, second[1:], 0) + users(restarted, first[2:], 1) == [
        "192.0.2.2",
        "192.0.2.1",
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('a=1 b="x \\"y\\" a=2"', ["1", 'x "y" a=2']),
        ("ready aa=3\tb=k=v a=", ["", "k=v"]),
        ('a=1 b="cut sh', ["1", ""]),
        ("only words = here", None),
    ],
)
def test_logfmt(line, expected):
    assert fields_of(line, "logfmt", ["a", "b"]) == expected
