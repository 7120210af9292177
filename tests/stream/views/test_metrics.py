"""After a deliberate change to the metrics, run with UPDATE_GOLDEN=1 and read the diff."""

import math
import os
import re
import subprocess
from pathlib import Path

import pytest
from crowdgauge.published import Deliveries, PublishedReports, ServiceStatus
from crowdgauge.report import ActivityReport, LimitAdvice, LimitEffect
from crowdgauge.sources.source import Stall, Status
from crowdgauge.state.saver import Saves
from crowdgauge.views.catalogue import CATALOGUE, PREFIX
from crowdgauge.views.metrics import join_rendered, render_report
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.prometheus import ROOT, program
from tests.rig.reports import ACTIVITY, INCIDENT, RECORDS, REPORT, metrics_of, scrape_of

NOBODY = ActivityReport(
    events=0, duration_seconds=3600, users_seen=0, profile={}, horizon_windows=10
)


def scrape(*reports, incidents=(INCIDENT,)):
    edition = PublishedReports(
        reports,
        incidents=incidents,
        report_metrics=metrics_of(reports),
        records={"shop": RECORDS},
        made_at=1.7e9,
        seconds=0.25,
    )
    stalls = (Stall("events", 1, "offline", "it has no leader"),)
    status = Status(caught_up=True, lag={("events", 0): 7}, stalls=stalls)
    return scrape_of(
        ServiceStatus(
            edition, {"shop": status}, (), {"shop": Saves(1.7e9, 1)}, {}, Deliveries(2, 1.7e9)
        )
    ).decode()


def assert_golden(path, text):
    if os.getenv("UPDATE_GOLDEN"):
        path.write_text(text)
    assert path.read_text() == text, "if this is meant, run again with UPDATE_GOLDEN=1"


def test_the_golden_scrape():
    text = scrape(REPORT, replace(REPORT, group="eu", partial=True, activity=NOBODY, symbols=None))
    command = [program("promtool"), "check", "metrics"]
    lint = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
    assert lint.returncode == 0, lint.stdout + lint.stderr
    ours = "".join(line for line in text.splitlines(True) if PREFIX in line)
    assert_golden(Path(__file__).with_name("scrape.txt"), re.sub(r'(version=")[^"]+', r"\1X", ours))


def test_no_user_id_is_in_a_scrape():
    assert "user-" not in scrape(REPORT)


def test_control_characters_are_spelt_out_and_no_two_labels_merge():
    groups = ["\x1b[2J", "␛001b[2J", "\r\x00\x9b"]
    text = scrape(*(replace(REPORT, group=group) for group in groups))
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    assert len(set(re.findall(r'group="([^"]*)"', text))) == len(groups)


def test_a_withdrawn_report_has_no_series():
    assert metrics_of([replace(REPORT, activity=None, symbols=None)]) == b""


def test_an_incident_has_a_series_only_while_it_is_open_and_the_data_is_current():
    assert 'incident_open{group="silent",kind="audience_drop"' in scrape(REPORT)
    assert "incident_open" not in scrape(REPORT, incidents=[replace(INCIDENT, ended=1.8e9)])
    assert "incident_open" not in scrape(replace(REPORT, old=True))
    assert "incident_open" not in scrape(replace(REPORT, activity=None, symbols=None))


def test_incidents_of_users_are_counted_in_one_series_for_each_kind():
    heavy = [
        replace(INCIDENT, kind="heavy_user", users=(f"user-{n}",), group=f"g{n}") for n in range(3)
    ]
    text = scrape(REPORT, incidents=[*heavy, replace(heavy[0], kind="loop")])
    found = re.findall(r'incident_open\{kind="(\w+)",stream="shop",window="1h"\} (.*)', text)
    assert (found, "user-" in text) == ([("heavy_user", "3.0"), ("loop", "1.0")], False)


def test_with_a_weight_no_metric_that_is_named_for_events_holds_cost():
    effect, top = LimitEffect(7.5, 2, 0.25), replace(ACTIVITY.top[0], weight=900.0)
    advised = replace(
        ACTIVITY, advice=LimitAdvice((), {"100": effect}, effect), flagged=(top,) * 12
    )

    def values(activity):
        families = text_string_to_metric_families(scrape(replace(REPORT, activity=activity)))
        return {each.name.removeprefix(PREFIX): each.samples[0].value for each in families}

    plain, weighted = values(advised), values(replace(advised, weight=5000.0, top=(top,)))
    rates = {name for name in CATALOGUE if name.endswith("_events_per_second")}
    assert plain.keys() - weighted.keys() == rates
    for name in rates:
        assert weighted[name.replace("events", "weight")] == plain[name]
    assert (weighted["window_events"], weighted["window_weight"]) == (1000, 5000)
    assert (weighted["top_user_events"], weighted["top_user_weight"]) == (150, 900)
    assert (plain["limit_hit_users"], plain["limit_shed_ratio"]) == (2, 0.25)
    assert (plain["flagged_users"], plain["advised_limit_events_per_second"]) == (12, 7.5)


def test_the_reference_lists_the_catalogue():
    path, head = ROOT / "docs/metrics.md", "| Metric | Meaning |\n|---|---|\n"
    of_windows, of_service = [], []
    for name, metric in CATALOGUE.items():
        is_of_window = "window" in metric.labels
        labels = ",".join(metric.labels).removeprefix("stream,window,group").lstrip(",")
        series = PREFIX + name + (f"{{{labels}}}" if labels else "")
        (of_windows if is_of_window else of_service).append(f"| `{series}` | {metric.help} |\n")
    tables = [head, *of_windows, "\n## For the service\n\n", head, *of_service]
    assert_golden(path, path.read_text().split(head)[0] + "".join(tables))


def test_reports_rendered_apart_join_with_each_family_in_one_piece():
    odd = ['a"b\\c\n', "{x},", ""]
    reports = [replace(REPORT, group=group, window=group + "h") for group in odd]
    reports.insert(1, replace(REPORT, activity=NOBODY, symbols=None))
    text = join_rendered([render_report(report) for report in reports]).decode()
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    (seen,) = (family.samples for family in families if family.name == PREFIX + "users_seen")
    found = {(each.labels.get("group"), each.labels["window"], each.value) for each in seen}
    assert found == {(r.group, r.window, r.activity.users_seen) for r in reports}


@pytest.mark.parametrize("number", [0, 1e-7, 1 / 3, 2.0**70, math.inf, -math.inf, math.nan])
def test_any_number_is_read_back_exactly_under_labels_that_look_like_placeholders(number):
    label = "%b 100%"
    symbols = replace(REPORT.symbols, mle={label: number, "\1\0": 0.5})
    text = join_rendered([render_report(replace(REPORT, group=label, symbols=symbols))]).decode()
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    first, second = families[PREFIX + "mle_ratio"]
    assert (first.labels["group"], first.labels["symbol"]) == (label, label)
    assert repr(float(first.value)) == repr(float(number))
    assert (second.labels["symbol"], second.value) == ("␛0001␛0000", 0.5)
