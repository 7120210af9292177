"""`analyze FILE` reads what `init` would propose, or says in one line why it cannot."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.rig import logs
from tests.rig.service import COMMAND


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(lines, name="events"):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def counts(out):
    (report,) = json.loads(out)["reports"]
    users = {each["user"]: each["events"] for each in report["activity"]["top"]}
    return users, report["start"], report["symbols"]["counts"]


RIGHT = logs.USERS, logs.START, logs.ROUTES


@pytest.mark.parametrize("name", logs.WRITERS)
def test_the_flags_that_are_printed_and_the_config_of_init_give_the_same(crowdgauge, name):
    format_name, write = logs.WRITERS[name]
    path = saved(map(write, logs.EVENTS))
    _, out, err = crowdgauge("analyze", path, "--json")
    flags = shlex.split(err.partition("chosen: ")[2])
    assert (counts(out), flags[:2]) == (RIGHT, ["--format", format_name])
    assert counts(crowdgauge("analyze", path, "--json", *flags)[1]) == RIGHT
    assert crowdgauge("init", "--file", path)[0] == 0
    assert counts(crowdgauge("analyze", "-c", "crowdgauge.yml", path, "--json")[1]) == RIGHT


def test_a_scanners_long_url_does_not_change_the_fields(crowdgauge):
    events = [*logs.EVENTS * 10, logs.EVENTS[-1]._replace(path="/" + "x" * 3000)]
    err = crowdgauge("analyze", saved(map(logs.WRITERS["combined"][1], events)))[2]
    assert err.endswith("--symbol path\n")


def test_a_servers_own_messages_are_not_taken_to_hold_its_requests(crowdgauge):
    started = [json.dumps({"ts": logs.START, "msg": "maxprocs: Leaving GOMAXPROCS=2"})] * 5
    requests = (
        f"{e.at('%Y/%m/%d %T.000')}\tINFO\thttp.log.access\thandled request\t"
        + logs.WRITERS["caddy"][1](e)
        for e in logs.EVENTS
    )
    _, out, err = crowdgauge("analyze", saved([*started, *requests]), "--json")
    assert (counts(out), "--records" in err) == (RIGHT, False)


UVICORN = {
    "in docker": logs.docker,
    "in syslog": logs.WRAPPERS["rsyslog"],
    "with timestamps": logs.WRAPPERS["timestamps"],
    "under gunicorn": lambda line, e: logs.docker(line.removeprefix("INFO:").strip(), e),
    "with a time": lambda line, e: f"{e.at('%F %T,000')} {line}",
    "with a time and a dash": lambda line, e: f"{e.at('%F %T')} - {line}",
    "with a time in brackets": lambda line, e: f"[{e.at('%F %T')}] {line}",
    "in colour": lambda _, e: logs.docker(
        f'\x1b[32mINFO\x1b[0m:     {e.ip}:5 - "\x1b[1mGET {e.path} HTTP/1.1\x1b[0m" '
        "\x1b[32m200 OK\x1b[0m",
        e,
    ),
}


@pytest.mark.parametrize("name", UVICORN)
def test_uvicorn_is_timed_by_whatever_has_a_time(crowdgauge, name):
    path = saved(UVICORN[name](logs.uvicorn(e), e) for e in logs.EVENTS)
    assert counts(crowdgauge("analyze", path, "--json")[1]) == RIGHT


@pytest.mark.parametrize("flags", [(), ("--symbol=path",)])
def test_uvicorn_needs_no_time(crowdgauge, flags):
    path = saved(["INFO:     Started server process [7]", *map(logs.uvicorn, logs.EVENTS)])
    users, _, routes = counts(crowdgauge("analyze", path, "--json", *flags)[1])
    assert (users, routes) == (logs.USERS, logs.ROUTES)


def test_the_remedy_fits_the_line_that_is_shown(crowdgauge):
    lines = [f"{e.local} saw ({e.ip})" for e in logs.EVENTS]
    assert "--capture" in crowdgauge("analyze", saved([*lines, "stopping now: a=1 b=2"]))[2]


def test_a_requests_path_is_preferred_to_its_protocol(crowdgauge):
    lines = map(logs.WRITERS["alb"][1], logs.EVENTS)
    path = saved(("http", "https", "h2")[i % 3] + line[2:] for i, line in enumerate(lines))
    assert counts(crowdgauge("analyze", path, "--json")[1]) == RIGHT


def test_what_is_captured_from_plain_lines_is_proposed(crowdgauge):
    path = saved(f"{e.at()} INFO saw {e.ip} at {e.path}" for e in logs.EVENTS)
    assert "--capture 'line=" in crowdgauge("analyze", path)[2]
    capture = r"line=(?P<time>\S+) INFO saw (?P<user>\S+) at (?P<path>\S+)"
    assert counts(crowdgauge("analyze", path, "--json", "--capture", capture)[1]) == RIGHT


def test_a_log_with_only_a_proxys_address_gets_a_warning(crowdgauge):
    path = saved(f'{COMBINED(e._replace(ip="203.0.113.9"))} "{e.ip}"' for e in logs.EVENTS)
    assert 'has the same "ip"' in crowdgauge("analyze", path)[2]
    assert "has the same" not in crowdgauge("analyze", path, "--proxy", "203.0.113.9")[2]


def event(e):
    return {"user_id": e.ip, "created_at": e.at(), "path": e.path}


def span(e):
    attributes = [
        {"key": k, "value": {"stringValue": v}}
        for k, v in (("enduser.id", e.ip), ("url.path", e.path))
    ]
    return {"startTimeUnixNano": str(e.time * 10**9), "attributes": attributes}


COMBINED = logs.WRITERS["combined"][1]
SHIPPED = {
    "an export": [{"total": 30, "data": {"items": list(map(event, logs.EVENTS))}}],
    "filebeat": [
        {"@timestamp": "2026-06-01T00:00:00Z", "host": {"ip": "10.0.0.1"}, "message": COMBINED(e)}
        for e in logs.EVENTS
    ],
    "cloudwatch": [
        {"owner": "1", "logEvents": [{"timestamp": 1, "message": json.dumps(event(e))}]}
        for e in logs.EVENTS
    ],
    "cloud logging": [
        {"receiveTimestamp": "2026-06-01T00:00:00Z", "timestamp": e.at()}
        | {"httpRequest": {"remoteIp": e.ip, "requestUrl": e.path}}
        for e in logs.EVENTS
    ],
    "fluent bit": [{"kubernetes": {"pod": "a"}, "log": json.dumps(event(e))} for e in logs.EVENTS],
    "otlp spans": [{"resourceSpans": [{"scopeSpans": [{"spans": list(map(span, logs.EVENTS))}]}]}],
    "values under their types": [
        {"userId": {"$oid": e.ip}, "at": {"N": str(e.time)}, "path": e.path} for e in logs.EVENTS
    ],
    "a list of one actor": [
        {"actors": [{"id": e.ip}], "at": e.time, "path": e.path} for e in logs.EVENTS
    ],
    "an array that is only a detail": [
        event(e) | {"items": [{"seller_id": i, "added_at": e.at()}] * 2}
        for i, e in enumerate(logs.EVENTS)
    ],
    "ports": [
        event(e) | {"client_port": 40_000 + i % 25, "time_port": 45_000}
        for i, e in enumerate(logs.EVENTS)
    ],
}


@pytest.mark.parametrize("name", SHIPPED)
def test_the_events_are_found_within_json(crowdgauge, name):
    assert (
        counts(crowdgauge("analyze", saved(map(json.dumps, SHIPPED[name])), "--json")[1]) == RIGHT
    )


def test_a_date_and_a_clock_are_joined(crowdgauge):
    rows = (f"{e.at('%Y-%m-%d;%H:%M:%S')};{e.ip};{e.path}" for e in logs.EVENTS)
    assert (
        counts(crowdgauge("analyze", saved(["Day Date;Time;IP;URL", *rows]), "--json")[1]) == RIGHT
    )


def test_a_pipe_is_sampled_and_still_read_whole():
    content = "".join(logs.WRITERS["alb"][1](e) + "\n" for e in logs.EVENTS) * 200
    out = subprocess.run(
        [COMMAND, "analyze", "-", "--json"], input=content.encode(), capture_output=True
    ).stdout
    assert counts(out)[0] == {user: 200 * n for user, n in logs.USERS.items()}


def test_empty_files_and_other_layouts_may_be_among_the_files(crowdgauge):
    files = saved([], "a.log"), saved(map(logs.WRITERS["alb"][1], logs.EVENTS[:9]), "a.log.1")
    older = saved(map(COMBINED, logs.EVENTS[9:]), "a.log.2")
    assert counts(crowdgauge("analyze", *files, older, "--json")[1]) == RIGHT


def test_a_symbol_neither_costs_users_their_records_nor_gives_them_away(crowdgauge):
    records = [
        {"user": f"ann{i % 3}", "path": f"/of/ann{i % 3}"} | {"action": "a"} for i in range(60)
    ]
    for record in records[::2]:
        del record["action"]
    _, out, err = crowdgauge("analyze", saved(map(json.dumps, records)), "--json")
    assert (json.loads(out)["reports"][0]["records"]["counted"], "--symbol" in err) == (60, False)


def test_a_config_gives_one_streams_settings_and_flags_override_them(crowdgauge):
    web = {
        "name": "web",
        "kafka": "b:9092",
        "topic": "t",
        "symbol": "status",
        "filter": "path=/cart",
    }
    Path("a.yml").write_text(yaml.safe_dump({"streams": [web, web | {"name": "api"}]}))
    command = "analyze", "-c", "a.yml", saved(map(COMBINED, logs.EVENTS)), "--json"
    assert "with --stream: web, api" in crowdgauge(*command)[2]
    assert counts(crowdgauge(*command, "--stream=web")[1])[2] == {"200": 5, "404": 5}
    assert counts(crowdgauge(*command, "--stream=web", "--symbol=method")[1])[2] == {"GET": 10}


@pytest.mark.parametrize("name", ["a.log", "a.txt", "a"])
@pytest.mark.parametrize("command", [["analyze"], ["init", "--file"]])
def test_lines_that_are_not_understood_are_never_taken_for_symbols(crowdgauge, name, command):
    status, _, err = crowdgauge(
        *command, saved((f"{e.local} zelda ({e.ip})" for e in logs.EVENTS), name)
    )
    assert (status, err.count("\n"), "zelda" in err) == (2, 1, False)
    assert 'of the shape "9/a/9:9:9:9 +9 a (9:a::9)"' in err
    assert "--layout" in err


@pytest.mark.parametrize(
    ("time", "words"),
    [
        ("2026-01-02 09:00:00 CST", '"2026-01-02 09:00:00 CST" names a zone that could be'),
        ("2026-13-45 09:00", 'the first is "2026-13-45 09:00" (it is "t"; name another'),
        ("zelda-7", 'the first is of the shape "a-9"'),
        ("2001:db8:10:20::1", 'the first is of the shape "9:a:9:9::9"'),
    ],
)
def test_a_time_that_is_refused_is_shown_unless_it_may_be_an_id(crowdgauge, time, words):
    status, _, err = crowdgauge(
        "analyze", saved([json.dumps({"u": 1, "t": time})]), "--user=u", "--time=t"
    )
    assert (status, err.count("\n"), words in err) == (2, 1, True)


def test_a_time_that_cannot_be_read_is_not_left_out_in_silence(crowdgauge):
    path = saved(["user,time", "ann,Monday 09:00", "bob,Monday 09:01"], "a.csv")
    words = '"time" holds none that can be read: one is "Monday 09:00"'
    assert words in crowdgauge("analyze", path)[2]
    assert words in crowdgauge("init", "--file", path)[1]


def test_the_sample_logs(crowdgauge, real_logs):
    needs = {"snowplow.tsv": ["--columns=app,platform,time,action,user_id,title,context"]}
    others = "README.md", "month.tar.gz", "placeholder_users.jsonl", "no_year.jsonl"
    paths = [path for path in (real_logs.parent / "logs").iterdir() if path.name not in others]
    assert paths
    for path in paths:
        out = crowdgauge("analyze", path, "--json", *needs.get(path.name, ()))[1]
        (report,) = json.loads(out)["reports"]
        found = report["activity"]["profile"], report["start"], round(report["end"])
        assert found == ({"1": 1, "2": 1, "3": 1, "4": 1}, 1_772_366_400, 1_772_367_003), path.name


def test_the_client_is_preferred_to_the_cdn_before_it(crowdgauge):
    records = [
        {"remote_ip": f"203.0.113.{i % 40}", "client_ip": f"192.0.2.{i % 90}"} for i in range(300)
    ]
    assert "--user client_ip" in crowdgauge("analyze", saved(map(json.dumps, records)))[2]


def test_a_named_field_that_is_within_an_array_gets_the_remedy(crowdgauge):
    path = saved(map(json.dumps, SHIPPED["an export"]))
    assert "add --records data.items\n" in crowdgauge("analyze", path, "--user=user_id")[2]


def test_a_groups_own_limit_needs_no_field_but_the_groups(crowdgauge):
    records = [
        {"ts": 1_700_000_000 + i, "user_id": f"u{i % 40}", "region": ("eu", "us")[i % 2]}
        for i in range(300)
    ]
    flags = saved(map(json.dumps, records)), "--group-by=region", "--heavy=eu=5000/h", "--json"
    status, out, _ = crowdgauge("analyze", *flags)
    assert status == 0
    assert [each["activity"]["users_seen"] for each in json.loads(out)["reports"]] == [40, 20, 20]


def chosen_for(crowdgauge, records):
    """Return the fields that are chosen, and all that is logged."""
    err = crowdgauge("analyze", saved(map(json.dumps, records)))[2]
    flags = shlex.split(err.partition("chosen: ")[2].partition("\n")[0])
    return dict(zip(flags[::2], flags[1::2], strict=True)), err


@pytest.mark.parametrize(
    "value", ["198.51.100.{}", "2001:db8::{}", "[::{}]:80", "{}@shop.example", "Ann {}"]
)
def test_another_name_for_the_user_is_never_the_symbol(crowdgauge, value):
    """A symbol becomes a label of metrics. An address is none even if users share it."""
    owners = 30 if "Ann" in value else 7
    records = (
        {"user": f"u{i % 30}", "from": value.format(i % owners), "ps": "ab"[i // 30 % 2]}
        for i in range(300)
    )
    assert chosen_for(crowdgauge, records)[0]["--symbol"] == "ps"


@pytest.mark.parametrize(
    ("near", "far"),
    [("src_ip", "dest_ip"), ("srcaddr", "dstaddr"), ("id.orig_h", "id.resp_h"), ("remote", "to")],
)
def test_the_user_of_a_connection_is_the_address_that_it_came_from(crowdgauge, near, far):
    records = (
        {far: f"10.0.0.{i % 50}", "ctx": f"conn{i % 90}", near: f"192.0.2.{i % 40}"}
        for i in range(300)
    )
    assert chosen_for(crowdgauge, records)[0]["--user"] == near


@pytest.mark.parametrize("ids", [1200, 1100])
def test_a_user_who_never_recurs_gets_a_warning(crowdgauge, ids):
    _, err = chosen_for(crowdgauge, ({"uid": f"C{i % ids}"} for i in range(1200)))
    assert ('No two sampled records have the same "uid"' in err) == (ids == 1200)


@pytest.mark.parametrize(
    "header",
    [
        "eventdate,productid,customerid,eventname",
        "EVENTTS,ITEMID,ACCOUNTID,ACTIONTYPE",
        "timestamp,itemid,visitorid,event",
        "ts,pageid,sessionid,op",
        "fecha,producto,usuario,accion",
        "start,called,msisdn,calltype",
        "at,order_id,fleet,step",
    ],
)
def test_the_user_is_not_what_they_act_on_however_the_names_are_written(crowdgauge, header):
    rows = (f"{logs.START + i},p{i % 97},u{i % 41},{'abc'[i % 3]}" for i in range(600))
    time, _, user, symbol = header.split(",")
    err = crowdgauge("analyze", saved([header, *rows], "events.csv"))[2]
    assert f"--time {time} --user {user} --symbol {symbol}\n" in err
    assert ("is a guess" in err) == (user == "fleet")


def test_a_sender_is_known_by_their_email(crowdgauge):
    mails = (
        {"to": f"b{i % 70}@shop.example", "from": f"a{i % 41}@shop.example", "subject": i % 90}
        for i in range(600)
    )
    assert chosen_for(crowdgauge, mails)[0]["--user"] == "from"


def test_a_guess_between_two_fields_is_said_to_be_one_and_neither_is_the_symbol(crowdgauge):
    chosen, err = chosen_for(
        crowdgauge, ({"a": f"p{i % 97}", "b": f"u{i % 41}"} for i in range(600))
    )
    assert '"a" is a guess. If it is wrong, name "b" or another' in err
    assert "--symbol" not in chosen


def test_a_scanners_request_for_an_address_leaves_the_path_the_symbol(crowdgauge):
    records = [{"ip": e.ip, "path": e.path, "status": e.status} for e in logs.EVENTS * 3]
    scan = {"ip": "203.0.113.5", "path": "192.0.2.80:443", "status": 400}
    assert chosen_for(crowdgauge, [*records, scan])[0]["--symbol"] == "path"


@pytest.mark.parametrize("stray", ["192.0.2.80", "[2001:db8::1]:443", "login ann@example.com"])
def test_a_field_with_even_one_address_or_email_is_not_the_symbol(crowdgauge, stray):
    records = [{"user": e.ip, "action": e.path[1:3], "status": e.status} for e in logs.EVENTS * 3]
    assert chosen_for(crowdgauge, records)[0]["--symbol"] == "action"
    records.append(records[0] | {"action": stray})
    assert chosen_for(crowdgauge, records)[0]["--symbol"] == "status"


def tabbed(header, cells):
    return [header, *("\t".join([e.at(), *cells(e)]) for e in logs.EVENTS)]


SAVED_BY_USERS = {
    "a table that ends in JSON": tabbed(
        "time\tip\tpath\tprops", lambda e: [e.ip, e.path, '{"status": "ok"}']
    ),
    "a log exported as a table": tabbed(
        "timestamp\tmessage", lambda e: [json.dumps({"ip": e.ip, "path": e.path})]
    ),
    "pairs with commas": [f"time={e.at()}, ip={e.ip}, path={e.path}, a=1" for e in logs.EVENTS],
}


@pytest.mark.parametrize("kind", SAVED_BY_USERS)
def test_lines_that_resemble_another_format_are_read_as_what_they_are(crowdgauge, kind):
    path = saved(SAVED_BY_USERS[kind])
    _, out, err = crowdgauge("analyze", path, "--json")
    assert counts(out) == RIGHT
    flags = shlex.split(err.partition("chosen: ")[2].splitlines()[0])[2:]  # all but the format
    assert counts(crowdgauge("analyze", path, "--json", *flags)[1]) == RIGHT


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--weight=path", "weight field is not a number"), ("--filter=path=/none", "keeps none")],
)
def test_a_setting_that_leaves_no_records_is_named_as_the_cause(crowdgauge, flag, cause):
    path = saved(json.dumps({"user": e.ip, "path": e.path}) for e in logs.EVENTS)
    status, _, err = crowdgauge("analyze", path, flag)
    assert (status, cause in err) == (2, True), err


def test_a_uid_that_never_recurs_is_the_records_own(crowdgauge):
    def records(users):
        return [{"uid": f"C{i % users}", "id.orig_h": f"192.0.2.{i % 30}"} for i in range(100)]

    assert chosen_for(crowdgauge, records(100))[0]["--user"] == "id.orig_h"
    assert chosen_for(crowdgauge, records(40))[0]["--user"] == "uid"


def test_a_time_that_runs_backwards_beats_a_date_that_is_in_no_order(crowdgauge):
    records = [
        {"created_at": logs.START - i * 7919 % 101 * 86400, "ts": logs.START - i, "user": i % 30}
        for i in range(100)
    ]
    assert chosen_for(crowdgauge, records)[0]["--time"] == "ts"
