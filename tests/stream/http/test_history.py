"""/api/v1/history and /api/v1/incidents."""

import csv
import io
import json
import time

import pytest
from crowdgauge.http.routes import answer
from crowdgauge.published import PublishedReports, ServiceStatus
from msgspec.structs import replace

from tests.rig.reports import INCIDENT, REPORT
from tests.rig.service import Service, until
from tests.rig.streams import events, spread

FLAGS = "--user=u", "--time=t", "--window=1h", "--window=2h"
PATH = "/api/v1/history"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "events.jsonl"
    path.write_text(events(spread(6000, time.time() - 30 * 3600, 30 * 3600)))
    return path


@pytest.fixture(scope="module")
def service(log):
    with Service("run", "--file", log, *FLAGS, "--from-beginning") as service:
        service.after(6000)
        until(lambda: len(history(service, "window=1h")) > 110)
        yield service


def history(service, query):
    status, body = service.get(f"{PATH}?{query}")
    assert status == 200, body
    return json.loads(body)["history"]


def test_it_serves_what_a_replay_prints(service, log, crowdgauge):
    served = list(csv.DictReader(io.StringIO(service.get(f"{PATH}?format=csv&window=1h")[1])))[
        -8:-1
    ]
    period = f"--since={served[0]['time']}", f"--until={served[-1]['time']}"
    out = crowdgauge("analyze", log, *FLAGS[:3], "--every=15m", *period, "--csv")[1]
    for row, replayed in zip(served, csv.DictReader(io.StringIO(out)), strict=True):
        assert row.keys() - replayed.keys() == {"actual_new_users", "actual_audience"}
        for name in ("time", "stream", "window", "events", "users_seen", "usual_users"):
            assert row[name] == replayed[name] != ""
        for name in ("new_users", "audience"):
            assert float(row[name]) == pytest.approx(float(replayed[name]), rel=0.001)


def test_a_forecast_stands_beside_what_then_happened(service, log):
    step = history(service, "window=1h")[60]
    records = list(map(json.loads, log.read_text().splitlines()))
    before, after = (
        {each["u"] for each in records if end - 3600 <= each["t"] < end}
        for end in (step["end"], step["end"] + 3600)
    )
    assert (step["users_seen"], step["actual_new_users"]) == (len(before), len(after - before))
    assert step["new_users"]["low"] <= step["new_users"]["value"] <= step["new_users"]["high"]
    assert history(service, "window=1h")[-1]["actual_audience"] is None


def test_it_is_filtered(service):
    assert {each["window"] for each in history(service, "stream=default")} == {"1h", "2h"}
    steps = history(service, "window=2h")
    since = time.strftime("%FT%T+01:00", time.gmtime(steps[3]["end"] + 3600))
    assert history(service, f"window=2h&since={since}&until={steps[5]['end']}") == steps[3:6]


@pytest.mark.parametrize(
    ("query", "status"),
    [
        *((query, 400) for query in ("since=soon", "until=%ff", "since=", "format=x", "group=eu")),
        ("window=1h&window=2h", 400),
        ("window=3h", 404),
        ("stream=other", 404),
    ],
)
def test_a_mistake_is_refused(service, query, status):
    assert service.get(f"{PATH}?{query}")[0] == status


def test_incidents_are_listed_and_their_users_need_the_token():
    incidents = INCIDENT, replace(INCIDENT, group="eu", users=("k17",))
    published = PublishedReports((REPORT, replace(REPORT, group="eu")), incidents=incidents)

    def listed(path, with_ids):
        body = answer(path, ServiceStatus(published, {}, ()), with_ids).body
        return [(each["group"], each["users"]) for each in json.loads(body)["incidents"]]

    for path in ("/api/v1/incidents", "/api/v1/estimates"):
        assert listed(path, True) == [("silent", []), ("eu", ["k17"])]
        assert listed(path, False) == [("silent", []), ("eu", [])]
    assert listed("/api/v1/estimates?group=eu", False) == [("eu", [])]


def test_a_stuck_service_does_not_say_that_there_is_no_incident():
    stuck = ServiceStatus(PublishedReports(), {}, ("the refit is stuck",))
    assert answer("/api/v1/incidents", stuck, True).status == 503
