"""The OpenAPI document is valid, and a running service's replies are just as it says."""

import json
import re
import time
import urllib.error
import urllib.request

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.rig.prometheus import ROOT
from tests.rig.service import Service, until
from tests.rig.streams import events, spread

FLAGS = "--user=u", "--symbol=s", "--time=t", "--group-by=g", "--weight=w", "--heavy=5000/h"
TARGETS = {
    "/api/v1/estimates": {"": 200, "?group=x": 200, "?group=z": 404},
    "/api/v1/incidents": {"": 200, "?id=none": 200},
    "/api/v1/history": {"": 200, "?format=csv": 200, "?since=soon": 400, "?window=2h": 404},
    "/api/v1/groups": {"": 200, "?sort=change&q=w": 200, "?limit=0": 400, "?stream=z": 404},
    "/api/v1/advice": {"?limit=9/h": 200, "?group=x": 200, "?limit=9": 400, "?group=z": 404},
    "/api/v1/flagged": {"": 200, "?kind=loop": 200, "?kind=z": 400, "?stream=z": 404},
    "/api/v1/users/{id}": {"": 200, "?window=1h": 200, "?z=1": 400, "?window=2h": 404},
    "/api/v1/status": {"": 200},
    "/api/v1/openapi.json": {"": 200},
    "/metrics": {"": 200},
    "/-/healthy": {"": 200},
    "/-/ready": {"": 200},
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    path, now = tmp_path_factory.mktemp("openapi") / "events.jsonl", time.time()
    crowd = events(spread(9000, now - 30 * 3600, 30 * 3600), w=2)
    path.write_text(crowd + events(spread(1000, now, 1), u="k17", w=90))
    with Service("run", "--file", path, *FLAGS, "--from-beginning") as service:
        until(lambda: "k17" in service.get("/api/v1/incidents")[1])
        until(lambda: '"usual_users":{' in service.get("/api/v1/history")[1])
        until(lambda: service.get("/-/ready")[0] == 200)
        yield service


@pytest.fixture(scope="module")
def document(service):
    return json.loads(service.get("/api/v1/openapi.json")[1])


def ask(url, headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = direct.open(urllib.request.Request(url, headers=headers), timeout=30)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.headers.get_content_type(), reply.read().decode()


def test_it_is_valid_and_every_path_is_tested_and_in_the_manual(document):
    validate(document)
    assert document["paths"].keys() == TARGETS.keys()
    rows = re.findall(r"(?m)^\| \[?`(\w+)[/ID]*`.*\|(.*)\|$", (ROOT / "docs/api.md").read_text())
    for path in (p for p in TARGETS if p.startswith("/api") and "openapi" not in p):
        named = next(
            re.findall(r"`(\w+)`", cell) for name, cell in rows if name == path.split("/")[3]
        )
        parameters = document["paths"][path]["get"]["parameters"]
        assert set(named) == {each["name"] for each in parameters if each["in"] == "query"}


@pytest.mark.parametrize("path", TARGETS)
def test_replies_are_as_described(service, document, path):
    """Each object must have exactly the fields that are described."""
    operation, seen = document["paths"][path]["get"], set()
    schemas = {
        name: each | {"additionalProperties": False, "required": list(each["properties"])}
        for name, each in document["components"]["schemas"].items()
    }
    token = {"Authorization": f"Bearer {service.token}"}
    for query, expected in TARGETS[path].items():
        for headers in (token, token | {"Accept": "text/plain"}, {}):
            status, kind, body = ask(service.url + path.replace("{id}", "k17") + query, headers)
            assert status == (expected if headers or {} in operation["security"] else 401), body
            assert headers or "k17" not in body
            schema = operation["responses"][str(status)]["content"][kind]["schema"]
            instance = json.loads(body) if kind == "application/json" else body
            whole = schema | {"components": {"schemas": schemas}}
            jsonschema.Draft202012Validator(whole).validate(instance)
            seen.add((status, kind))
    assert seen >= {(200, kind) for kind in operation["responses"]["200"]["content"]}
