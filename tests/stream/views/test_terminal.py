import io
import re

from crowdgauge.quantities import Units
from crowdgauge.report import Curves, Step, TopUserReport
from crowdgauge.views.panels.parts import Subject
from crowdgauge.views.panels.views import overview
from crowdgauge.views.spreadsheet import steps_as_csv
from crowdgauge.views.terminal import print_steps, print_view
from msgspec.structs import replace
from rich.console import Console

from tests.rig.pages import incident
from tests.rig.reports import ACTIVITY, REPORT

SCRAPER = TopUserReport("user-scraper", 140, 0.98, True, flagged=True)


def report_with(**activity):
    return replace(REPORT, activity=replace(ACTIVITY, **activity))


def printed(**activity):
    console = Console(file=io.StringIO(), width=80)
    print_view(overview(Subject(report_with(**activity), Units(), ()), ()), console)
    return console.file.getvalue()


def test_it_leads_with_who_was_flagged_and_gives_each_top_user_a_standing():
    others = TopUserReport("probe", 120, 0.9, True, exempt=True), TopUserReport("k", 85, 0.4, True)
    text = printed(top=(SCRAPER, *others), flagged=(SCRAPER,))
    assert text.lstrip().startswith("user-scraper was flagged as over the limit")
    rows = {row[0]: " ".join(row[1:]) for row in map(str.split, text.splitlines()) if row}
    assert [rows[user] for user in ("user-scraper", "probe", "k")] == [
        "flagged 140 14%",
        "exempt 120 12%",
        "40% likely over 85 8.5%",
    ]


def test_past_forecasts_and_sampling_show_only_when_there_are_any():
    curves = Curves([], [(1, 410)], [])
    text = " ".join(printed(curves=curves).split())
    for words in ("off by 12%", "1.5 times as wide", "1 user in 4 is sampled"):
        assert words in text
    quiet = printed(curves=curves, forecast_record=None, audience_record=None, sampling_rate=1)
    assert not re.search("off by|sampled", quiet)


def test_a_long_id_folds_and_leaves_the_figures_whole():
    text = printed(top=(replace(SCRAPER, user="q" * 120 + "\x1b[2J"),), flagged=())
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(r"flagged +140 +14%", text)
    assert text.count("q") == 120
    assert "\x1b" not in text


def test_a_replay_lists_each_incident_with_its_length():
    ended = incident(began=1.7e9, ended=1.7e9 + 720)
    console = Console(file=io.StringIO(), width=200)
    print_steps([Step([REPORT], listed=[ended])], 1, Units(), console)
    text = " ".join(console.file.getvalue().split())
    assert f"Tue 2023-11-14 22:13 over the limit, closed after 12m {ended.summary}" in text


def test_the_csv_has_the_weight_and_counts_the_flagged_past_the_top():
    report = report_with(weight=81234.5, top=(SCRAPER,), flagged=(SCRAPER,) * 25)
    head, row = b"".join(steps_as_csv([Step([report])])).decode().splitlines()
    cells = dict(zip(head.split(","), row.split(","), strict=True))
    assert (cells["weight"], cells["flagged_users"]) == ("81234.5", "25")
