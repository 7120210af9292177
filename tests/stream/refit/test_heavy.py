"""Who is flagged, on crowds whose true rates are known."""

import json

import numpy as np
import pytest
from crowdgauge.config.units import Limit
from crowdgauge.refit.refitter import Refitter
from crowdgauge.simulation.crowd import Crowd
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.tasks.stream_task import StreamTask
from scipy.stats import binom

from bench.heavy_users import HOUR, judged, named, plain_false_alarms, score, simulated
from tests.rig.columns import chunk_of, merged, stream, summaries_of
from tests.rig.reports import fits_of

START = 1_700_000_000
FIELDS = "--user", "u", "--time", "t"


def events(**users):
    """A quiet crowd over an hour, and users with (events, first minute, last minute)."""
    random = np.random.default_rng(0)
    rows = list(zip(random.uniform(0, HOUR, 1500), random.integers(500, size=1500), strict=True))
    for user, (count, first, last) in users.items():
        rows += [(time, user) for time in np.linspace(first * 60 + 9, last * 60 - 9, count)]
    rows.sort(key=lambda row: row[0])
    return "".join(json.dumps({"t": START + time, "u": str(user)}) + "\n" for time, user in rows)


def top_of(reports):
    return {user["user"]: user for user in reports[0]["activity"]["top"]}


def test_near_a_limit_only_a_user_who_keeps_going_is_flagged(analyze):
    log = events(steady=(170, 0, 60), late=(170, 15, 60), burst=(170, 55, 58), gone=(170, 0, 45))
    top = top_of(analyze(log, *FIELDS, "--heavy", "100/h"))
    assert {name for name, user in top.items() if user["flagged"]} == {"steady", "late"}
    assert (top["burst"]["sustained"], top["burst"]["stopped"]) == (False, False)
    assert (top["gone"]["sustained"], top["gone"]["stopped"]) == (True, True)
    assert top["steady"]["heavy_probability"] > 0.99
    assert all(user["heavy_probability"] < 0.01 for name, user in top.items() if name.isdigit())


def test_exempt_users_are_shown_but_take_no_place_and_no_flag(analyze):
    log = events(probe=(900, 0, 60), scraper=(300, 0, 60))
    top = top_of(analyze(log, *FIELDS, "--top", 1, "--exempt", "probe", "--exempt", "absent"))
    verdicts = {name: (user["exempt"], user["flagged"]) for name, user in top.items()}
    assert verdicts == {"probe": (True, False), "scraper": (False, True)}


def test_a_looser_false_discovery_rate_flags_a_doubtful_user(analyze):
    def flagged(rate):
        flags = "--heavy", "500/h", "--false-discovery-rate", rate
        return top_of(analyze(events(near=(520, 0, 60)), *FIELDS, *flags))["near"]["flagged"]

    assert (flagged(0.05), flagged(0.4)) == (False, True)


def test_without_a_threshold_one_comes_from_the_crowd(analyze):
    activity = analyze(events(scraper=(300, 0, 60)), *FIELDS)[0]["activity"]
    assert activity["heavy_rate_is_automatic"]
    assert 10 < activity["heavy_rate"] * HOUR < 100
    assert activity["heavy_users"]["value"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("log", "flags"),
    [
        pytest.param(events(), ("--user", "u"), id="no times"),
        pytest.param('{"t": 1700000000, "u": 1}\n{"t": 1700000900, "u": 2}\n', FIELDS, id="tiny"),
    ],
)
def test_nobody_is_judged_without_a_threshold(analyze, log, flags):
    activity = analyze(log, *flags)[0]["activity"]
    assert activity["heavy_rate"] is None
    assert {(user["heavy_probability"], user["flagged"]) for user in activity["top"]} == {
        (None, False)
    }


def test_an_empty_list_of_top_users_is_no_error(analyze):
    assert top_of(analyze(events(), *FIELDS, "--top", 0)) == {}


@pytest.mark.parametrize(("visit", "threshold", "fewest"), [(1, 20, 1000), (5, 40, 80)])
def test_the_flagged_list_holds_its_false_discovery_rate(visit, threshold, fewest):
    log = simulated(seed=7, visit=visit, hours=6)
    reports = (judged(log, h * HOUR, HOUR, heavy=(Limit(f"{threshold}/h"),)) for h in range(6))
    rates = log.rates[[user for report in reports for user in named(report)]]
    assert len(rates) > fewest
    assert np.sum(rates <= threshold) <= binom.ppf(0.99, len(rates), 0.05)


def test_a_regular_user_s_one_burst_does_not_make_them_heavy():
    total = score(simulated(1, bursts=50, hours=6), HOUR, 95)
    assert total.not_truly_heavy < 0.08 * (total.caught + total.false_alarms)


@pytest.mark.parametrize("per_user", [0.3, 2, 20])
@pytest.mark.parametrize("shape", ["uniform", "lognormal"])
def test_the_automatic_threshold_names_scrapers_and_no_one_else(shape, per_user):
    rates = Crowd(3000, 3000 * per_user, shape, seed=0).rates
    calm = simulated(seed=1, hours=3, rates=rates)
    reports = [judged(calm, h * HOUR, HOUR) for h in range(3)]
    assert [named(report) for report in reports] == [[], [], []]

    scrapers = np.full(20, max(100, 20 * rates.max()))
    report = judged(simulated(seed=1, hours=1, rates=np.append(rates, scrapers)), 0, HOUR)
    assert sorted(named(report)) == list(range(3000, 3020))
    assert report.heavy_rate < 2 * reports[0].heavy_rate


def test_hours_in_which_nobody_acts_make_nobody_a_burst():
    office_hours = simulated(seed=2, hours=12, rates=np.append(np.full(100, 1.0), 100))
    assert named(judged(office_hours, 0, 24 * HOUR)) == [100]


def test_in_a_sliding_window_a_user_who_has_left_does_not_seem_to_come_back():
    config = stream(user="u", time="t", window=["20m"], heavy="5/m")
    task = StreamTask(config, "json")
    lines, flags = events(scraper=(230, 15, 40)).splitlines(), []
    times = np.array([json.loads(line)["t"] for line in lines])
    for end in range(START + 20, START + HOUR, 20):
        since, until = np.searchsorted(times, [end - 20, end])
        task.feed(chunk_of(lines[since:until]), end * 10**6)
        if end > START + 20 * 60:
            (summary,) = summaries_of(merged(task), config)
            flags.append(bool(fits_of(summary.activity, config, None, False).heavy.flagged))
    *rises, clears = 20 + np.flatnonzero(np.diff(flags)) / 3
    assert 25 < min(rises) <= max(rises) < 30
    assert 40 < clears < 45


def test_a_sampled_crowd_is_not_mistaken_for_one_that_comes_in_visits():
    config = stream(user="u", time="t", heavy="1000/h")
    task = StreamTask(config, "json", MemoryBudget(3 * 2**20))
    log = simulated(seed=4, hours=1, rates=np.append(np.full(40_000, 2.0), 1200))
    rows = sorted(zip((START + log.times).tolist(), log.users.tolist(), strict=True))
    for at in range(0, len(rows), 2000):
        lines = [json.dumps({"t": time, "u": user}) for time, user in rows[at : at + 2000]]
        task.feed(chunk_of(lines), (START + HOUR) * 10**6)
    seen = merged(task)
    (report,) = Refitter("s", config).reports(seen)
    assert report.activity.sampling_rate < 0.5
    assert named(report.activity) == [40_000]
    assert report.activity.top[0].heavy_probability > 0.99


def test_the_plain_threshold_is_charged_only_for_what_it_needs():
    counts, heavy_next = np.array([9, 8, 7, 7, 7, 7, 1]), np.array([0, 1, 1, 1, 0, 0, 0], bool)
    assert [plain_false_alarms(counts, heavy_next, n) for n in (0, 1, 2, 3)] == [0, 1, 2, 3]


def test_among_bursts_there_are_half_the_false_alarms_of_a_plain_threshold():
    result = score(simulated(seed=5, bursts=50, hours=6), HOUR, 99)
    assert result.caught > 30
    assert result.false_alarms < result.plain_false_alarms / 2
