"""An application logs several lines for each request, and only one of them names the client."""

import json

import pytest
import yaml

from tests.rig import logs
from tests.stream.onboarding.test_no_flags import RIGHT, counts


def pairs(fields):
    return " ".join(f"{key}={value}" for key, value in fields.items())


def fastify(e, message, fields):
    request = {"url": fields.get("path"), "remoteAddress": fields.get("client_ip")}
    line = {"time": int(e.time * 1000), "reqId": fields["trace_id"], "msg": message}
    return json.dumps(line | ({"req": request} if "path" in fields else {}))


def caller(message):
    return f"shop/main.go:{len(message)}"


LOGGERS = {
    "fastify": fastify,
    "zap": lambda e, m, f: json.dumps({"ts": e.time, "caller": caller(m), "msg": m} | f),
    "go-kit": lambda e, m, f: f"ts={e.at()} caller={caller(m)} {pairs(f)} msg={m}",
    "slog": lambda e, m, f: f"{e.at('%Y/%m/%d %T')} INFO {m} {pairs(f)}",
    "hclog": lambda e, m, f: f"{e.at()} [INFO]  {m}: {pairs(f)}",
    "structlog": lambda e, m, f: f"{e.at('%F %T')} [info     ] {m:<30} {pairs(f)}",
    "logging": lambda e, m, f: f"{e.at('%F %T,000')} - shop - INFO - {m} {pairs(f)}",
    "logging of JSON": lambda e, m, f: f"{e.at('%F %T,000')} INFO {m} {json.dumps(f)}",
    "ruby": lambda e, _, f: f"I, [{e.at('%FT%T.%f')} #7]  INFO -- : [a1b2] {pairs(f)}",
    "brackets and a zone": lambda e, m, f: f"[{e.at('%F %T+00:00')}] {m} {pairs(f)}",
    "in docker": lambda e, m, f: logs.docker(f"{e.at('%F %T')} INFO {m} {pairs(f)}", e),
}


def log_of(write, other_lines):
    for number, e in enumerate(logs.EVENTS):
        trace = {"trace_id": f"{number * 7919:08x}x"}
        for step in range(other_lines):
            yield write(e, "query" + "s" * step, trace | {"table": "items"})
        yield write(e, "request", trace | {"path": e.path, "client_ip": e.ip})


@pytest.mark.parametrize("other_lines", [0, 1, 4])
@pytest.mark.parametrize("name", LOGGERS)
def test_the_clients_and_their_routes_are_counted(crowdgauge, tmp_path, name, other_lines):
    (path := tmp_path / "app.log").write_text("\n".join(log_of(LOGGERS[name], other_lines)))
    assert counts(crowdgauge("analyze", path, "--json")[1]) == RIGHT


@pytest.mark.parametrize("name", ["trace_id", "reqId", "http.request.id", "thread_name", "caller"])
def test_what_only_joins_the_lines_of_a_request_is_never_the_user(crowdgauge, tmp_path, name):
    records = ({name: f"a.go:{i // 3}" if name == "caller" else f"x{i // 3}"} for i in range(150))
    (path := tmp_path / "app.log").write_text("\n".join(map(json.dumps, records)))
    status, _, err = crowdgauge("analyze", path)
    assert (status, "no field looks like a user" in err) == (2, True)


def test_an_unknown_access_log_that_ends_in_pairs_is_not_taken_for_logfmt(crowdgauge, tmp_path):
    lines = (f"{e.at('%F %T')} 192.0.2.{e.status % 7} {e.path} cache=HIT rt=1" for e in logs.EVENTS)
    (path := tmp_path / "access.log").write_text("\n".join(lines))
    status, _, err = crowdgauge("analyze", path)
    assert (status, "--layout" in err) == (2, True)


def initialised(crowdgauge, tmp_path, lines):
    """Return the stream that `init` writes, and the records of an analysis with it."""
    (path := tmp_path / "app.log").write_text("".join(f"{line}\n" for line in lines))
    config = tmp_path / "a.yml"
    assert crowdgauge("init", "--file", path, "--output", config, "--force")[0] == 0
    (report,) = json.loads(crowdgauge("analyze", "-c", config, path, "--json")[1])["reports"]
    return yaml.safe_load(config.read_text())["streams"][0], report["records"]


@pytest.mark.parametrize("name", ["fastify", "slog"])
def test_a_service_filters_the_other_lines_so_that_they_raise_no_alert(crowdgauge, tmp_path, name):
    _, records = initialised(crowdgauge, tmp_path, log_of(LOGGERS[name], 2))
    assert records == {"read": 90, "counted": 30, "filtered": 60, "rejected": {}}


def test_no_filter_drops_the_clients_who_came_through_no_proxy(crowdgauge, tmp_path):
    direct = [{"remote_addr": "192.0.2.9"}] * 10
    proxied = [{"remote_addr": "10.0.0.1", "xff": f"192.0.2.{i % 30}"} for i in range(200)]
    stream, records = initialised(crowdgauge, tmp_path, map(json.dumps, direct + proxied))
    assert ("filter" in stream, records["counted"]) == (False, 210)
    xff_only = ({"xff": each.get("xff", "")} for each in direct + proxied)
    assert initialised(crowdgauge, tmp_path, map(json.dumps, xff_only))[0]["filter"] == "xff!="
