"""What is posted to Alertmanager, and when."""

import json
import logging
import socket
import threading
from datetime import datetime

import pytest
from crowdgauge.config.model import Serving
from crowdgauge.runtime import alert_ledger, alertmanager
from crowdgauge.runtime.alert_ledger import HOLD_SECONDS, RESEND_SECONDS, AlertLedger
from crowdgauge.runtime.alertmanager import Alertmanager, page_url
from msgspec.structs import replace

from tests.rig.incidents import incident, serving
from tests.rig.reports import INCIDENT, REPORT
from tests.rig.service import free_port, until
from tests.rig.web import JsonService

NOW, REFIT, PAGE = 1.7e9 + 60, 10, "https://usage.example.com"
OPEN, OLD = incident(), [replace(REPORT, old=True)]
CLOSED = replace(OPEN, ended=NOW)


class Told:
    """A ledger, with what it would have an Alertmanager believe."""

    def __init__(self):
        self.ledger, self.alerts = AlertLedger(PAGE, REFIT), None

    def at(self, seconds, status, reachable=True):
        """The seconds that each posted alert has left, by its user or name. None if none is due."""
        if not (posts := self.ledger.due(status, NOW + seconds)):
            return None
        self.alerts = [alert for post in posts for alert in post]
        if reachable:
            self.ledger.delivered(NOW + seconds)
        return {
            a["labels"].get("user", a["labels"]["alertname"]): epoch(a["endsAt"]) - NOW - seconds
            for a in self.alerts
        }


def epoch(text):
    return datetime.fromisoformat(text).timestamp()


def posted(*incidents):
    (told := Told()).at(0, serving(*incidents))
    return told.alerts


def test_an_alert_says_who_how_much_since_when_doing_what_and_where_to_look():
    (alert,) = posted(OPEN)
    link = f"{PAGE}/?stream=shop&incident={OPEN.id}"
    assert alert["labels"] == {
        "alertname": "CrowdgaugeHeavyUser",
        "severity": "warning",
        "stream": "shop",
        "incident": OPEN.id,
        "user": "k17",
    }
    assert alert["annotations"] == {
        "summary": OPEN.summary,
        "kind": "heavy_user",
        "users": "k17",
        "group": "acme",
        "action": "export",
        "rate": "36,000 events an hour",
        "limit": "500 events an hour",
        "began": "2023-11-14 22:13:20 UTC",
        "page": link,
        "runbook": "docs/runbook.md#crowdgaugeheavyuser",
    }
    assert (epoch(alert["startsAt"]), alert["generatorURL"]) == (OPEN.began, link)


def test_labels_hold_nothing_on_which_replicas_or_refits_may_differ():
    other = replace(OPEN, kind="user_surge", began=1, group="eu", rate=3, symbol="view", summary="")
    assert posted(other)[0]["labels"] == posted(OPEN)[0]["labels"]
    swarm = incident(kind="cohort", users=tuple(f"u{n}" for n in range(5000)), user_count=5000)
    (alert,) = posted(swarm)
    assert alert["labels"] == posted(replace(swarm, users=swarm.users[1:]))[0]["labels"]
    assert alert["annotations"]["users"].endswith("u8, u9 and 4,990 more")


def test_only_a_whole_streams_drop_is_critical():
    labels = [a["labels"] for a in posted(INCIDENT, replace(INCIDENT, group=None, id="2"))]
    found = [(each.get("group"), each["severity"]) for each in labels]
    assert found == [("silent", "warning"), (None, "critical")]


def test_users_text_stays_text():
    text = "<!channel> @here [x](http://y) `z`\n\x1b[2J\u202e"
    (alert,) = posted(incident(text, group=text, symbol=text + "a" * 9000))
    for value in (*alert["labels"].values(), *alert["annotations"].values()):
        assert value.isprintable()
        assert not any(markup in value for markup in ("<", "@here", "](", "`"))
        assert len(value) <= 1000
    assert posted(incident("ann@allied.example"))[0]["labels"]["user"] == "ann@allied.example"


def test_it_is_sent_at_once_renewed_and_resolved():
    told = Told()
    assert told.at(0, serving()) == {}
    assert told.at(1, serving(OPEN)) == {"k17": HOLD_SECONDS}
    assert told.at(2, serving(replace(OPEN, rate=11))) is None
    assert told.at(1 + RESEND_SECONDS, serving(OPEN)) == {"k17": HOLD_SECONDS}
    assert told.at(30, serving(CLOSED)) == {}  # Another replica may not have seen it close.
    assert told.at(30 + 2 * REFIT, serving(CLOSED))["k17"] < 0
    assert told.at(90, serving(CLOSED))["k17"] < 0
    assert told.at(300, serving(CLOSED)) == {}


def test_a_resolution_waits_for_however_long_alertmanager_is_down():
    told = Told()
    told.at(0, serving(OPEN))
    for seconds in range(10, 7200, 600):
        told.at(seconds, serving(), reachable=False)
    assert told.at(7200, serving())["k17"] < 0


def test_what_failed_is_due_again_at_once():
    told = Told()
    told.at(0, serving())
    assert told.at(1, serving(OPEN), reachable=False) == told.at(2, serving(OPEN)) != {}


def test_a_new_process_resolves_what_closed_while_it_was_away():
    told, long_ago = Told(), incident("k1", ended=NOW - 3600, began=NOW - 7200)
    assert told.at(0, serving(OPEN, caught_up=False)) == {}
    assert told.at(20, serving(CLOSED, long_ago)) == {}
    assert list(told.at(60, serving(CLOSED, long_ago))) == ["k17"]
    assert epoch(told.alerts[0]["startsAt"]) <= epoch(told.alerts[0]["endsAt"]) < NOW + 60


@pytest.mark.parametrize("state", [{"caught_up": False}, {"reports": OLD}, {"faults": ("stuck",)}])
def test_old_or_doubtful_data_pages_nobody_and_resolves_nothing(state):
    assert Told().at(0, serving(OPEN, **state)) == {}
    told = Told()
    told.at(0, serving(OPEN))
    for seconds in (20, 60, 100):
        left = told.at(seconds, serving(OPEN, incident("k18"), **state))
        assert left == ({"k17": HOLD_SECONDS} if "caught_up" in state else {})
    assert told.at(120, serving(OPEN)) == {"k17": HOLD_SECONDS}


def test_a_storm_is_bounded_and_has_one_alert_of_its_own():
    told, storm = Told(), "CrowdgaugeManyHeavyUsers"
    many = [incident(f"u{n}", rate=n) for n in range(900)]
    assert storm not in told.at(0, serving(*many[-20:]))
    firing = told.at(1, serving(*many))
    assert (len(firing), next(iter(firing))) == (alert_ledger.MOST_FIRING + 1, storm)
    assert firing.keys() >= {each.users[0] for each in many[-20:]}
    assert told.alerts[0]["annotations"]["users"].startswith("u899, u898")
    assert told.at(2, serving(*many[-11:]))[storm] > 0
    told.at(3, serving(*many[-10:]))
    assert told.at(60, serving(*many[-10:]))[storm] < 0


def test_failures_are_counted_and_logged_without_the_login_or_the_reply(caplog, monkeypatch):
    monkeypatch.setattr(alertmanager, "_LOOK_SECONDS", 0.01)
    heard, stop = [], threading.Event()

    def answer(path, login, body):
        heard.append((path, login, json.loads(body)))
        return (400, {"message": body}) if len(heard) < 4 else (200, {})

    with JsonService(answer) as service, caplog.at_level(logging.INFO):
        to = Alertmanager(f"http://on%20call:s3/cr@t%21@{service.address}/am/")
        arguments = AlertLedger(PAGE, REFIT), lambda: serving(OPEN), stop
        (thread := threading.Thread(target=to.run, args=arguments)).start()
        try:
            until(lambda: to.accepted_at)
        finally:
            stop.set()
            thread.join()
    assert (heard[3][:2], to.failures) == (("/am/api/v2/alerts", "on call:s3/cr@t!"), 3)
    assert heard[3][2][0]["labels"]["user"] == "k17"
    name = f"Alertmanager at {service.address}"
    assert caplog.messages == [
        f"cannot send alerts, and will keep trying: {name} answered with status 400",
        f"{name} takes alerts again",
    ]


def test_check_tries_each_alertmanager_and_sends_no_alert(crowdgauge, tmp_path):
    (path := tmp_path / "events.jsonl").write_text('{"u": "k17"}\n')
    bodies = []

    def answer(_, login, body):
        bodies.append(body)
        return 200 if login == "me:s3cret" else 401, {}

    def check(url, *more):
        status, out, err = crowdgauge(
            "check", "--file", path, "--user=u", "--alertmanager", url, *more
        )
        assert "s3cret" not in out + err
        return status, err or out

    with JsonService(answer) as service:
        status, said = check(f"http://me:s3cret@{service.address}", f"--external-url={PAGE}/")
        assert (status, f"will link to {PAGE}/\n" in said, bodies) == (0, True, ["[]"])
        status, said = check(f"http://you:s3cret@{service.address}")
        assert (status, "status 401" in said) == (2, True)
        assert (check(service.url, "--offline")[0], len(bodies)) == (0, 2)
    assert "nothing listens" in check(f"http://127.0.0.1:{free_port()}")[1]
    assert "must be like" in check("me:s3cret@127.0.0.1:1", "--offline")[1]
    assert (
        "--external-url" in check(service.url, "--offline", "--external-url=usage.example.com")[1]
    )


def test_a_link_never_names_the_address_for_all_interfaces():
    assert page_url(Serving(), "http://0.0.0.0:9750") == f"http://{socket.gethostname()}:9750"
    assert page_url(Serving(), "http://10.0.0.0:9750") == "http://10.0.0.0:9750"
