import re
import subprocess

import pytest
import yaml
from crowdgauge.config.units import SECOND
from crowdgauge.simulation.crowd import Crowd
from crowdgauge.views.alerts import NAMES, STORM
from crowdgauge.views.catalogue import CATALOGUE, PREFIX

from bench.alert_replay import LOGS, alerts, simulated
from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY, TENANT, Weeks
from tests.rig.prometheus import ROOT, RULES, program

CASES = sorted((ROOT / "deploy/prometheus/tests").glob("*.yml"))
ALL_RULES = [
    rule
    for path in RULES
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
]
ALERTS = {rule["alert"]: rule for rule in ALL_RULES if "alert" in rule}
START = 1_700_000_000


def promtool(*arguments):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_config_and_its_rules_are_valid():
    promtool("check", "config", ROOT / "deploy/prometheus/prometheus.yml")


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_rules_pass_their_cases(path):
    promtool("test", "rules", path)


def test_every_alert_has_a_case_that_fires_and_one_that_stays_quiet():
    tested = {
        (check["alertname"], bool(check["exp_alerts"]))
        for path in CASES
        for case in yaml.safe_load(path.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    assert tested == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_alert_links_to_its_entry_in_the_runbook():
    entries = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sorted(entries) == sorted({*ALERTS, STORM})
    assert set(NAMES.values()) <= set(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_the_rules_read_only_series_that_exist():
    known = {PREFIX + name for name in CATALOGUE} | {rule.get("record") for rule in ALL_RULES}
    read = re.findall(r"[\w:]*crowdgauge_[\w:]+", " ".join(rule["expr"] for rule in ALL_RULES))
    assert set(read) <= known


@pytest.mark.parametrize(("log", "step", "days"), [("Wikipedia", 600, 1), ("Web", 1800, 3.5)])
def test_a_real_log_raises_no_flood(real_logs, log, step, days):
    """In coarser steps than bench/alert_replay.py, which takes minutes."""
    name, *flags = LOGS[log]
    assert len(alerts(real_logs / name, flags, step)) <= 12 * days


def test_a_first_days_scraper_and_outage_raise_their_alerts_and_no_others(tmp_path):
    def between(crowd, first, last):
        made = crowd.events(*((START + hours * HOUR) * SECOND for hours in (first, last)))
        return made.lines()

    crowd, scraper = Crowd(2000, 1, "uniform", 0), Crowd(1, 0.1, "uniform", 1)
    lines = between(crowd, 0, 7) + between(scraper, 2, 4) + between(crowd, 9, 9.1)
    (path := tmp_path / "events.jsonl").write_bytes(b"\n".join(lines))
    raised = alerts(path, ["--user=user", "--symbol=action", "--time=ts"], step=300)
    assert [each.name for each in raised] == ["HeavyUser", "AudienceCollapse"]


def test_a_weekend_at_half_is_quiet_and_an_outage_and_a_silent_tenant_are_not():
    outage, silence = MONDAY + 8 * DAY + 3 * HOUR, MONDAY + 8 * DAY + 10 * HOUR
    weeks = Weeks.of(9, 1000, seed=1, weekend=0.5)
    weeks = weeks.with_outage(outage, outage + HOUR).with_silence(silence, silence + 3 * HOUR)
    first, second = simulated(weeks, since=MONDAY + 4.7 * DAY, step=900)
    assert (first.name, first.group) == ("AudienceCollapse", None)
    assert outage < first.began <= outage + HOUR / 2 < first.ended < outage + 3 * HOUR
    assert (second.name, second.group) == ("AudienceCollapse", f"t{TENANT}")
    assert silence < second.began <= silence + 1.5 * HOUR
