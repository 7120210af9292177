"""What the page says in each state, read from its feed. test_page.py draws it in a browser."""

import dataclasses
import json
import re
from time import time

import numpy as np
import pytest
from crowdgauge.http.routes import answer
from crowdgauge.published import PublishedReports
from crowdgauge.quantities import Units
from crowdgauge.report import Notice, Records, TopUserReport
from crowdgauge.sources.source import Status
from crowdgauge.views.panels.parts import Subject
from crowdgauge.views.panels.timeline import marks_of, time_ticks, timeline_panel
from msgspec.structs import replace

from estimators import Estimate
from tests.rig.pages import SHOP, healthy, incident, publishing
from tests.rig.reports import INCIDENT, REPORT, SYMBOLS


def page(now, query="", with_ids=True):
    return json.loads(answer(f"/page.json?{query}", now, with_ids).body)


def panel(shown, name):
    return next(each for each in shown["view"]["panels"] if each["id"] == name)


def words(part):
    """All that a reader sees of a part of the feed."""
    if isinstance(part, dict):
        unseen = "id", "look", "tone", "to", "colour"
        part = [value for key, value in part.items() if key not in unseen]
    if isinstance(part, list):
        return " ".join(" ".join(map(words, part)).split())
    return part if isinstance(part, str) else ""


def reporting(now, **fields):
    return publishing(now, reports=(replace(now.published.reports[0], **fields),))


def test_a_healthy_stream_says_so_and_nothing_else_in_plain_words():
    shown = page(healthy(), "stream=shop")
    assert (shown["title"], shown["tone"], shown["view"]["notices"]) == (
        "shop · crowdgauge",
        "good",
        [],
    )
    assert "410 users in the last 1h, as usual" in words(shown["view"]["verdict"])
    estimators = panel(shown, "estimators")
    assert {"MLE", "MSBE aa", "Burstiness"} < {
        c["title"] for c in estimators["tables"][0]["columns"]
    }
    shown["view"]["panels"].remove(estimators)
    jargon = "symbol|MLE|MSBE|by order|burstiness|refit|true rate|naive|range held|new users"
    assert not re.search(jargon, words(shown) + estimators["brief"], re.IGNORECASE)


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (incident(), ("k17 is over the limit", "36,000 events an hour", "400 times", "export")),
        (incident("user_surge", rate=0.02, usual_rate=0.001), ("20 times their usual 3.6",)),
        (incident("user_surge", rate=0.02, usual_rate=0.0), ("busy for a newcomer",)),
        (incident("loop", cycle=("login", "view")), ("stuck in a loop", "Doing login → view")),
        (incident("cohort", tuple("abc")), ("3 alike users arrived together", "62%")),
        (replace(INCIDENT, id="drop"), ("silent has far fewer users than usual", "a usual 20")),
        (replace(INCIDENT, id="up", kind="audience_surge", group=None), ("stream has far more",)),
        (replace(INCIDENT, id="mix", kind="mix_change", symbol="buy"), ("Action buy",)),
    ],
)
def test_an_incident_leads_its_own_view_the_overview_and_the_tab(made, said):
    for query in ("", f"incident={made.id}"):
        shown = page(publishing(healthy(), incidents=(made,)), query)
        verdict = shown["view"]["verdict"]
        assert all(each in words(verdict) for each in (*said, "Since")), words(verdict)
        assert (verdict["tone"], shown["tone"]) == ("bad", "bad")
        assert shown["title"].startswith(words(verdict["title"]))


def test_a_long_or_right_to_left_name_within_a_sentence_is_set_apart():
    made = incident(group="\u05d0\u05d1", symbol="x" * 5000)
    sentence = page(publishing(healthy(), incidents=(made,)))["view"]["verdict"]["text"]
    names = [each["text"][:3] for each in sentence if isinstance(each, dict)]
    assert (names, len(words(sentence)) < 350) == (["k17", "\u05d0\u05d1", "xxx"], True)


def test_an_incident_leaves_a_trace_after_it_has_ended():
    shown = page(publishing(healthy(), incidents=(incident(ended=time() - 120),)))
    assert "An incident ended 2m ago : k17 went over the limit" in words(shown["view"]["verdict"])
    assert "closed after 10m" in words(panel(shown, "incidents"))
    (mark,) = panel(shown, "timeline")["chart"]["marks"]
    assert mark["end"] - mark["start"] == pytest.approx(600, abs=5)
    assert mark["to"] == {"stream": "shop", "incident": "heavy_user-12"}


def test_of_many_incidents_the_gravest_lead_and_another_streams_are_not_hidden():
    loops = [incident("loop", (f"u{n}",), n, cycle=("a",)) for n in range(1, 7)]
    now = publishing(healthy(), incidents=(*loops, incident(stream="api")))
    verdict = page(now)["view"]["verdict"]
    assert verdict["title"] == "7 open incidents"
    assert words(verdict["items"][0]).startswith("over the limit In api: k17 sends")
    assert words(verdict["items"][-1]) == "and 2 more"


def test_without_the_token_no_view_has_an_id_and_either_link_of_an_incident_leads_to_it():
    made = incident(users=("key-1",))
    now = publishing(healthy(flagged=(TopUserReport("key-9", 9, 1, True),)), incidents=(made,))
    anonymous = f"incident={made.without_ids().id}"
    for query in ("", f"incident={made.id}", anonymous, "user=key-1", "group=eu"):
        shown = page(now, query, with_ids=False)
        assert "key-" not in json.dumps(shown)
        assert shown["awaits_token"] == (query in (f"incident={made.id}", "user=key-1"))
    assert made.headline in words(page(now, anonymous, with_ids=False)["view"]["verdict"])
    assert "Incident" in words(page(now, anonymous)["trail"])


@pytest.mark.parametrize("key", ["stream", "window", "incident"])
def test_a_link_to_what_does_not_exist_says_which_part_is_wrong(key):
    shown = page(healthy(), f"{key}=mars")
    assert [key in each["lead"] for each in shown["astray"]] == [True]
    assert "group" not in words(shown["astray"] + shown["view"]["notices"])


def test_a_silent_group_shows_its_incident():
    shown = page(publishing(healthy(), incidents=(INCIDENT, incident())), "group=silent")
    assert words(shown["view"]["verdict"]["title"]).startswith("silent has far fewer")
    assert "silent has none in the last 1h" in words(shown["view"]["notices"])


def test_rejections_are_judged_by_their_recent_share():
    since_start = {"shop": Records(10**6, 10**6 - 500, 0, {"no_user": 500})}
    lately = {"shop": Records(500, 0, 0, {"no_user": 500})}
    shown = page(publishing(healthy(), records=since_start, recent_records=lately))
    assert shown["title"].startswith("100% of records were rejected in the last 5m")
    assert shown["view"]["verdict"] is None
    mended = {"shop": Records(1000, 500, 0, {"no_user": 500})}
    assert page(publishing(healthy(), records=mended))["view"]["notices"] == []


def test_old_data_is_dated_and_never_live_or_well():
    end, notice = 1431860400, Notice("old_data", "From 2015.")
    now = reporting(healthy(), old=True, start=end - 3600, end=end)
    shown = page(publishing(now, newest={"shop": end}, notices={"shop": (notice,)}))
    assert (shown["state"]["text"], shown["view"]["verdict"]) == ("Old data", None)
    assert shown["pulse"] == "Last event Sun 2015-05-17 11:00 UTC"
    assert "last 1h" not in words(shown).lower()


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"published": PublishedReports()}, "Catching up"),
        ({"statuses": {"shop": Status(problem="no broker answers")}}, "No figures"),
        ({"statuses": {"shop": Status(ended=True)}}, "Input ended"),
        ({"statuses": {"shop": Status(unread=("a: gone",))}}, "Partly unread"),
        ({"faults": ("the refit is stuck",)}, "No figures"),
    ],
)
def test_a_source_in_trouble_is_never_called_well(change, state):
    shown = page(dataclasses.replace(healthy(), **change))
    assert (shown["state"]["text"], shown["view"]["verdict"]) == (state, None)
    assert shown["view"]["notices"]


def test_a_filling_window_is_calm_and_one_that_lacks_records_is_not():
    filling = page(reporting(healthy(), partial=True, start=time() - 600))
    assert (filling["tone"], "spans only 10m" in words(filling["view"]["notices"])) == (
        "good",
        True,
    )
    assert page(reporting(healthy(), partial=True, coverage=0.5))["tone"] == "warn"


def test_trouble_in_another_stream_is_named():
    statuses = {"shop": Status(), "api": Status(problem="no broker answers")}
    shown = page(dataclasses.replace(healthy(), statuses=statuses))
    assert words(shown["view"]["notices"]) == "Other streams have notices: api"


def test_the_actions_past_the_cap_are_no_action_and_are_not_counted_as_one():
    shares = {"(other)": 0.6, "view": 0.3, "other": 0.1}
    counts = {name: round(1000 * share) for name, share in shares.items()}
    symbols = replace(SYMBOLS, counts=counts, mle=shares, overflow="(other)")
    actions = panel(page(reporting(healthy(), symbols=symbols)), "symbols")
    assert actions["about"] == "The 2 commonest in the last 1h. All the others make 60% of events."
    names = [(row[0]["text"], row[0]["look"]) for row in actions["tables"][0]["rows"]]
    assert names == [("view", "name"), ("other", "name"), ("all other actions", "muted")]


def test_people_are_whole_the_flagged_are_all_counted_and_a_sample_gives_its_rate():
    flagged = tuple(TopUserReport(f"k{n}", 300 - n, 1.0, True, flagged=True) for n in range(285))
    few = Estimate(0.04, 0, 0.1)
    shown = page(healthy(top=flagged[:10], flagged=flagged, new_users=few, sampling_rate=2**-12))
    figures = {each["label"]: words(each) for each in panel(shown, "figures")["figures"]}
    assert figures["Flagged users"].startswith("Flagged users 285 ")
    assert figures["Still to come"].endswith("likely 0")
    assert len(panel(shown, "heavy")["tables"][0]["rows"]) == 210
    assert "75 more are flagged" in words(panel(shown, "heavy"))
    assert "1 user in 4,096 is sampled" in words(shown["view"]["notices"])


def test_one_action_in_many_events_is_not_called_too_few_events():
    symbols = replace(SYMBOLS, counts={"view": 9747}, burstiness=None)
    shown = page(reporting(healthy(), symbols=symbols))
    assert panel(shown, "estimators")["brief"] == "there is only one action"


def test_with_a_weight_every_rate_is_in_its_units():
    now = healthy(weight=81234.5, top=(TopUserReport("k17", 140, 0.0, True, weight=9100.0),))
    shown = page(dataclasses.replace(now, configs={"shop": replace(SHOP, weight="usage.tokens")}))
    assert "Tokens 81,234 in 1,000 events" in words(panel(shown, "figures"))
    assert "User Tokens Events Share k17 9,100 140 11%" in words(panel(shown, "heavy"))
    assert panel(shown, "limits")["brief"] == "90 tokens an hour hits 3 users and refuses 14%"
    assert "events an hour" not in words(shown)


def test_a_long_timeline_keeps_its_spikes_and_breaks_at_an_outage():
    ends = np.delete(300.0 * np.arange(10_000), np.s_[4000:6000])
    users = np.random.default_rng(1).integers(400, 500, len(ends)).astype(float)
    users[[1234, 7000]] = 9000, 0
    rows = {"end": ends, "users": users}
    unknown = "usual_users_low", "usual_users_high", "new_users", "actual_new_users"
    rows |= dict.fromkeys(unknown, np.full(len(ends), np.nan))
    chart = timeline_panel(Subject(REPORT, Units(), ()), rows, (0, 3e6), 100, ()).chart
    (points,) = (each.points for each in chart.series)
    assert len(points) <= 101
    assert {(ends[1234], 9000), (ends[7000], 0)} < set(points)
    assert [5999 * 300 <= each[0] < 6200 * 300 for each in points if len(each) == 1] == [True]


def test_a_series_with_fewer_rows_than_the_others_keeps_them_all():
    ends = 60.0 * np.arange(2000)
    rows = {"end": ends, "users": np.random.default_rng(1).integers(400, 500, 2000).astype(float)}
    rows |= dict.fromkeys(("usual_users_low", "usual_users_high", "new_users"), ends * np.nan)
    rows["actual_new_users"] = np.where(ends % 3600 == 0, ends / 3600, np.nan)
    chart = timeline_panel(Subject(REPORT, Units(), ()), rows, (0, 3e6), 100, ()).chart
    assert [value for _, value in chart.series[1].points] == list(range(34))


def test_ticks_are_round_local_times_through_a_change_of_clocks():
    start = 1792879200  # midnight in Berlin, on the Sunday that has 25 hours
    ticks = time_ticks(start - 60, start + 25 * 3600, Units(timezone="Europe/Berlin"))
    assert [label for _, label in ticks] == ["Sun 25 Oct", "06:00", "12:00", "18:00", "Mon 26 Oct"]
    assert ticks[1][0] - start == 7 * 3600


def test_incidents_past_those_that_are_listed_still_mark_their_time():
    each_hour = [replace(INCIDENT, began=3600 * n, ended=3600 * n + 60) for n in range(5000)]
    marks = marks_of(each_hour, 0, 3600 * 5000)
    assert len(marks) <= 500
    assert all(any(m.start <= e.began and e.ended <= m.end for m in marks) for e in each_hour)
