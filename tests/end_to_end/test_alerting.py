"""The shipped configs, with real Prometheus, Alertmanager and Chromium."""

import json
import re
import time
from datetime import datetime

import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.simulation.crowd import Crowd
from crowdgauge.simulation.story import RATE, USERS, Story

from tests.rig.browser import Browser
from tests.rig.prometheus import ROOT
from tests.rig.service import Service, fetch, until
from tests.rig.stack import Stack
from tests.rig.streams import append, events, spread
from tests.rig.web import JsonService

HEAVY = "CrowdgaugeHeavyUser"
MINUTE = 60 * SECOND


@pytest.mark.parametrize("directly", [True, False], ids=["sent by us", "raised by the rules"])
def test_a_user_at_100x_is_one_alert_that_leads_to_their_name_and_clears(tmp_path, directly):
    """Events carry their own times, so a slow machine sees the same windows as a fast one."""
    path, crowd = tmp_path / "events.jsonl", Crowd(500, 500, "uniform", seed=1)
    scraper, clock = Crowd(1, 100, "uniform", seed=2), time.time_ns() // 1000 - 2 * MINUTE

    def write(seconds, scraping):
        nonlocal clock
        span = clock, clock + seconds * SECOND
        clock = span[1]
        lines = crowd.events(*span).lines()
        if scraping:
            lines += [x.replace(b'"user-1"', b'"user-417"') for x in scraper.events(*span).lines()]
        with path.open("ab") as file:
            file.write(b"".join(line + b"\n" for line in sorted(lines)))

    def told(status):
        alerts = (a for a in stack.notifications if a["labels"]["alertname"] == HEAVY)
        return [alert for alert in alerts if alert["status"] == status]

    def stream_has(query):
        return until(lambda: stack.prometheus.values(query))

    write(15, scraping=False)
    with Stack(tmp_path) as stack:
        flags = (
            "--user user --symbol action --time ts --window 10s --grace 1h --heavy 10/s "
            "--refit 200ms --listen 0.0.0.0:9750 --token-file /run/token"
        ) + " --alertmanager http://alertmanager:9093" * directly
        stack.start("alertmanager")
        stack.start("crowdgauge", ["run", "--file", str(path), "--name", "a&b c", *flags.split()])
        stack.start("prometheus")
        assert stream_has("window:crowdgauge_users_seen:max")

        write(10, scraping=True)
        (alert,) = until(lambda: told("firing"))
        link = alert["annotations"]["page"]
        assert link.startswith(f"http://{stack.addresses['crowdgauge']}/?stream=a%26b+c")
        assert fetch(link)[0] == 401
        with Browser() as browser:
            browser.driver.execute_cdp_cmd("Network.enable", {})
            headers = {"headers": {"Authorization": f"Bearer {stack.token}"}}
            browser.driver.execute_cdp_cmd("Network.setExtraHTTPHeaders", headers)
            browser.open(link)
            browser.wait_for("body", "user-417")
        # By then the rules have seen the incident several times.
        stream_has("count_over_time(crowdgauge_incident_open[1h]) > 3")
        assert bool(stack.prometheus.query(f'ALERTS{{alertname="{HEAVY}"}}')) != directly
        assert not told("resolved")

        write(30, scraping=False)
        until(lambda: told("resolved"))
        assert len(told("firing")) == 1

        labels = stack.prometheus.query('{__name__=~".+"}')
        logs = [stack.log(name).read_text() for name in stack.addresses]
        assert "user-417" not in json.dumps([labels, logs])
        if directly:
            assert alert["labels"]["user"] == "user-417"
            assert {"rate", "limit", "began", "action"} <= alert["annotations"].keys()
        else:
            assert "user-417" not in json.dumps(stack.notifications)


def test_an_old_attack_pages_nobody_and_a_new_one_keeps_its_alert_through_a_restart(tmp_path):
    path, posts, now = tmp_path / "events.jsonl", [], time.time()
    path.write_text(events(spread(5000, now - 3 * 3600, 60), u="then"))

    def sent():
        return [alert for body in list(posts) for alert in json.loads(body)]

    with JsonService(lambda _, login, body: (200, posts.append(body))) as to:
        flags = "--user=u", "--time=t", "--heavy=500/h", "--grace=1s", "--from-beginning"
        command = "run", "--file", path, *flags, "--state-dir", tmp_path / "state"
        with Service(*command, "--alertmanager", to.url) as service:
            until(lambda: "then" in service.get("/api/v1/incidents")[1])
            until(lambda: service.after(5000)["activity"]["events"] == 0)
            assert service.get("/api/v1/flagged") == (200, '{"flagged":[]}')
            append(path, events(spread(5000, time.time(), 1), u="now"))
            until(lambda: any(alert["labels"]["user"] == "now" for alert in sent()))
            service.process.terminate()
            service.process.wait()
        before = len(sent())
        with Service(*command, "--alertmanager", to.url):
            until(lambda: len(sent()) > before)
    firing = [a for a in sent() if datetime.fromisoformat(a["endsAt"]).timestamp() > time.time()]
    assert {(a["labels"]["user"], a["labels"]["incident"]) for a in firing} == {
        ("now", sent()[-1]["labels"]["incident"])
    }
    assert all(alert in firing for alert in sent() if alert["labels"]["user"] == "now")


@pytest.fixture(scope="module")
def compose_stack(broker, tmp_path_factory):
    """With 15 minutes of the simulator's past in the topic, so that windows are full."""
    topic, now = broker.topic(partitions=4), time.time_ns() // 1000
    story = Story(Crowd(USERS, RATE.per_second, "lognormal", seed=0), now, seed=0)
    past = story.events(now - 15 * MINUTE, now)
    broker.produce(topic, [{"value": line, "partition": 0} for line in past.lines()])
    flags = broker.flags(topic)
    with Stack(tmp_path_factory.mktemp("stack"), [*flags, "--from-beginning"]) as stack:
        stack.start("crowdgauge")
        stack.kafka_flags = flags
        for name in ("simulator", "alertmanager", "prometheus"):
            stack.start(name)
        counted = 'crowdgauge_records_total{outcome="counted"}'
        until(lambda: stack.prometheus.query(f"{counted} > {len(past.times)}"))
        yield stack


def test_the_compose_commands_and_configs_work_together(compose_stack):
    prometheus = compose_stack.prometheus
    assert until(lambda: prometheus.values('window:crowdgauge_users_seen:max{window="1m"} > 1000'))
    assert until(lambda: prometheus.values("crowdgauge_state_saved_timestamp_seconds"))
    groups = json.loads(fetch(f"{prometheus.url}/api/v1/rules")[1])["data"]["groups"]
    assert not [rule for group in groups for rule in group["rules"] if rule["health"] == "err"]
    until(lambda: "/api/v2/alerts" in fetch(f"{prometheus.url}/api/v1/alertmanagers")[1])


@pytest.mark.parametrize("group", ["all", "alder"])
def test_every_query_of_the_dashboard_gets_data(compose_stack, group):
    board = json.loads((ROOT / "deploy/grafana/dashboards/crowdgauge.json").read_text())
    prometheus, chosen = compose_stack.prometheus, {"__rate_interval": "1m"}

    def filled(query):
        return re.sub(r"\$(\w+)", lambda name: chosen[name[1]], query)

    for variable in (v for v in board["templating"]["list"] if v["type"] == "query"):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered = {each["metric"].get(label) for each in prometheus.query(filled(selector))}
        chosen[label] = {"stream": "default", "window": "1m", "group": "alder"}[label]
        assert chosen[label] in offered
        if label == "group" and group == "all":
            chosen[label] = variable["allValue"]

    panels = [panel for panel in board["panels"] if panel["type"] != "row"]
    assert all(panel["targets"] for panel in panels)
    empty = {filled(target["expr"]) for panel in panels for target in panel["targets"]}
    # These take an incident, or a day of history or more, so they need only be valid.
    later = r"crowdgauge_(usual_users|usual_symbol_ratio|incident_open)\{"
    for query in [query for query in empty if re.search(later, query)]:
        prometheus.query(query)
        empty.remove(query)

    def all_have_data():
        empty.difference_update([query for query in empty if prometheus.query(query)])
        return not empty

    try:
        until(all_have_data, seconds=60)
    finally:
        assert not empty
