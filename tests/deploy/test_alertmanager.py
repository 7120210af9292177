"""Real Alertmanager with the shipped config, told of incidents that are made by hand."""

import json
import threading
import time
from contextlib import ExitStack

import pytest
from crowdgauge.runtime import alert_ledger, alertmanager
from crowdgauge.runtime.alert_ledger import AlertLedger
from crowdgauge.runtime.alertmanager import Alertmanager
from msgspec.structs import replace

from tests.rig.incidents import incident, serving
from tests.rig.service import fetch, until
from tests.rig.stack import Stack


@pytest.fixture
def stack(tmp_path, monkeypatch):
    monkeypatch.setattr(alertmanager, "_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(alert_ledger, "RESEND_SECONDS", 0.2)
    with Stack(tmp_path) as stack:
        stack.start("alertmanager")
        stack.url, stack.incidents = f"http://{stack.addresses['alertmanager']}", []
        yield stack


def sending(stack, change=lambda each: each):
    """A replica that sends the stack's incidents until it is closed."""
    to, stop, replica = Alertmanager(stack.url), threading.Event(), stack.enter_context(ExitStack())
    arguments = (
        AlertLedger("http://page", 0.1),
        lambda: serving(*map(change, stack.incidents)),
        stop,
    )
    (thread := threading.Thread(target=to.run, args=arguments)).start()
    replica.callback(thread.join)
    replica.callback(stop.set)
    replica.to = to
    return replica


def held(stack):
    return json.loads(fetch(f"{stack.url}/api/v2/alerts")[1])


def told(stack):
    names = (
        (a["labels"]["alertname"], a["labels"].get("user"), a["status"])
        for a in stack.notifications
    )
    return [(name.removeprefix("Crowdgauge"), *rest) for name, *rest in names]


def test_one_culprit_is_one_page_through_replicas_restarts_and_an_outage(stack):
    began = time.time() - 5
    heavy, loop = incident(began=began), incident(kind="loop", began=began)
    mix = incident(kind="mix_change", users=(), group=None, began=time.time() + 60)
    stack.incidents = [mix, loop, replace(heavy, kind="user_surge")]
    first, second = (
        sending(stack),
        sending(stack, lambda e: replace(e, began=e.began + 1, group=e.group and "eu")),
    )
    until(lambda: told(stack))
    stack.incidents = [mix, loop, heavy]
    until(lambda: "heavy_user" in [each["annotations"]["kind"] for each in held(stack)])

    first.close()
    second.close()
    assert len(held(stack)) == 3
    restarted = sending(stack)
    stack.incidents = [mix, loop, heavy, incident("k18", began=began)]
    until(lambda: len(told(stack)) > 1)
    assert told(stack) == [("HeavyUser", "k17", "firing"), ("HeavyUser", "k18", "firing")]

    stack.stop("alertmanager")
    stack.incidents = [replace(heavy, ended=time.time()), incident("k18", began=began)]
    until(lambda: restarted.to.failures > 10)
    stack.start("alertmanager")
    until(lambda: ("HeavyUser", "k17", "resolved") in told(stack))
    assert [each["labels"]["user"] for each in until(lambda: held(stack))] == ["k18"]
    assert [status for *_, status in told(stack)].count("firing") == 2


def test_hundreds_of_culprits_are_one_page(stack):
    stack.incidents = [incident(f"k{n}", began=time.time() - 60) for n in range(500)]
    sending(stack)
    until(lambda: len(held(stack)) == alert_ledger.MOST_FIRING + 1)
    stack.incidents.append(incident(kind="cohort", began=time.time() + 60))  # It is told last.
    until(lambda: ("Cohort", None, "firing") in told(stack))
    assert told(stack) == [("ManyHeavyUsers", None, "firing"), ("Cohort", None, "firing")]


def test_a_swarm_explains_an_audience_surge_and_one_heavy_user_does_not(stack):
    def surge_is():
        (surge,) = (each for each in held(stack) if each["annotations"]["kind"] == "audience_surge")
        return surge["status"]["state"]

    stack.incidents = [incident(), incident(kind="audience_surge", users=(), group=None)]
    sending(stack)
    until(lambda: len(held(stack)) == 2)
    assert surge_is() == "active"
    stack.incidents.append(incident(kind="cohort"))
    until(lambda: surge_is() == "suppressed")
