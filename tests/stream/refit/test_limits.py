"""Limits that are set: far over them, by group, by cost, and who is exempt."""

import msgspec
import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.refit.activity import counts_report, with_rates
from crowdgauge.refit.advice import limit_effect
from crowdgauge.refit.heavy import with_flags
from crowdgauge.store.ring import Ring

from tests.rig.columns import Window, batch_of, counting
from tests.rig.reports import fits_of

HOUR = 3600


def sends(user, events, since=0, until=60, group="free", weight=1.0):
    """Evenly spaced events between these minutes."""
    times = np.linspace(60 * since, 60 * until, events, endpoint=False)
    return [(time, user, group, weight) for time in times.tolist()]


def crowd(users=500, events=3000, minutes=60):
    random = np.random.default_rng(0)
    times, ids = random.uniform(0, 60 * minutes, events), random.integers(users, size=events)
    return [(t, f"u{u}", "free", 1.0) for t, u in zip(times.tolist(), ids.tolist(), strict=True)]


def summaries(rows, config, window=HOUR, budget=2**30):
    times, users, groups, weights = zip(*sorted(rows), strict=True)
    texts = {"user": users} | ({"group": groups} if config.group_by else {})
    store = Window(Ring(window * SECOND), config, list(texts), budget)
    store.add(batch_of(np.array(times) * SECOND, None, weights if config.weight else None, **texts))
    return {each.group: each for each in store.summaries()}


def report_on(summary, config, limit=None):
    seen, seconds = summary.activity, (summary.end - summary.start) / SECOND
    fits = fits_of(seen, config, None, True, limit)
    return with_rates(
        counts_report(seen, summary.events, seconds, config), seen, fits, config
    ), fits


def reports(rows, window=HOUR, limit=None, **settings):
    config = counting(**settings)
    return {g: report_on(s, config, limit)[0] for g, s in summaries(rows, config, window).items()}


def flagged(report):
    return [user.user for user in report.flagged]


@pytest.mark.parametrize(
    "attack",
    [
        pytest.param(sends("x", 6000, 59, 60), id="100 a second for the last minute"),
        pytest.param(sends("x", 6000, 5, 6), id="the same, long ago"),
        pytest.param([e for m in (0, 20, 40) for e in sends("x", 5000, m, m + 1)], id="pulses"),
        pytest.param(sends("x", 60) + sends("x", 54_000, 51, 60), id="a customer's leaked key"),
        pytest.param(sends("x", 60) + sends("x", 1000, 59.8, 60), id="its first ten seconds"),
    ],
)
def test_a_user_who_is_far_over_the_limit_is_flagged_however_they_got_there(attack):
    report = reports(crowd() + attack, heavy="500/h")[None]
    assert report.flagged == report.top[:1]
    assert [(user.user, user.heavy_probability) for user in report.flagged] == [("x", 1)]
    assert (report.heavy_users.low, report.heavy_users.high) == (1, pytest.approx(1))


@pytest.mark.parametrize(
    ("heavy", "events", "expected"), [("500/h", 490, []), ("500/h", 510, ["x"]), ("8/m", 40, ["x"])]
)
def test_in_a_young_window_a_user_must_pass_the_limit_s_own_period(heavy, events, expected):
    rows = crowd(events=100, minutes=2) + sends("x", events, 0, 2)
    assert flagged(reports(rows, heavy=heavy)[None]) == expected


@pytest.mark.parametrize(("events", "expected"), [(3, []), (11, ["x"])])
def test_a_short_window_does_not_make_a_few_events_far_over_a_long_limit(events, expected):
    rows = crowd(50_000, 100, minutes=1) + sends("x", events, 0.5, 0.51)
    assert flagged(reports(rows, window=60, heavy="10/h")[None]) == expected


@pytest.mark.parametrize("top", [0, 10])
def test_top_limits_a_table_and_never_detection(top):
    bursts = [event for n in range(10) for event in sends(f"b{n}", 950, 5 * n, 5 * n + 1)]
    report = reports(crowd() + bursts + sends("scraper", 800), heavy="500/h", top=top)[None]
    assert (len(report.top), flagged(report)) == (top, ["scraper"])


def test_a_group_flags_beyond_top_under_the_limit_from_its_own_window():
    rows = crowd(2000, 9000) + [e for n in range(60) for e in sends(f"b{n}", 300, n, n + 1)]
    assert len(reports(rows, group_by="g", top=0)["free"].flagged) == 60


def test_any_number_of_users_can_be_flagged():
    rows = [event for n in range(5000) for event in sends(f"b{n}", 16 + n % 3, 30, 31)]
    report = reports(crowd(5000) + rows, heavy="5/h", top=1)[None]
    assert sorted(flagged(report)) == sorted(f"b{n}" for n in range(5000))
    assert (np.diff([user.events for user in report.flagged]) <= 0).all()


def test_a_limit_from_history_applies_unless_one_is_set():
    rows, settings = crowd() + sends("x", 300, group="paid"), {"group_by": "g", "limit": 100 / HOUR}
    for report in reports(rows, **settings).values():
        assert (report.heavy_rate, report.heavy_rate_is_automatic) == (100 / HOUR, True)
    assert flagged(reports(rows, **settings)["paid"]) == ["x"]
    assert [flagged(each) for each in reports(rows, heavy="500/h", **settings).values()] == [[]] * 3


@pytest.mark.parametrize("plain", [["100/h"], []], ids=["plain", "automatic"])
@pytest.mark.parametrize("max_groups", [10, 1], ids=["named", "pooled"])
def test_what_a_user_does_in_a_group_counts_against_that_group_s_limit(plain, max_groups):
    rows = crowd(events=9000) + sends("premium", 2000, group="gold") + sends("scraper", 900)
    rows += sends("both", 2000, group="gold") + sends("both", 20)
    rows += sends("strays", 2000, group="gold") + sends("strays", 700)
    rows += sends("tries", 40, 3, 4, group="trial")
    heavy = [*plain, "gold=5000/h", "trial=10/h"]
    found = reports(rows, heavy=heavy, group_by="g", max_groups=max_groups, top=3)
    assert flagged(found[None]) == ["strays", "scraper", "tries"]
    assert found[None].heavy_users.value == pytest.approx(3, abs=0.1)
    assert flagged(found["free"]) == ["scraper", "strays"]
    if max_groups == 1:
        assert not {"premium", "both", "strays"} & set(flagged(found["other"]))
    else:
        assert (flagged(found["gold"]), flagged(found["trial"])) == ([], ["tries"])
        assert found["gold"].heavy_rate * HOUR == pytest.approx(5000)
        assert not found["gold"].heavy_rate_is_automatic


def test_exempt_patterns_and_ranges_take_no_place_and_no_flag():
    names = [f"probe-{n}" for n in range(8)] + [f"10.1.2.{n}" for n in range(8)]
    rows = crowd() + [event for name in names for event in sends(name, 400)]
    rows += sends("10.2.0.1", 300) + sends("my-probe-1", 299)
    report = reports(rows, heavy="100/h", top=2, exempt=["probe-*", "10.1.0.0/16"])[None]
    assert sorted(user.user for user in report.top if user.exempt) == sorted(names)
    assert [user.user for user in report.top[16:]] == flagged(report) == ["10.2.0.1", "my-probe-1"]


@pytest.mark.parametrize("heavy", [["5000/h"], []], ids=["set", "automatic"])
def test_ranks_limits_and_shares_follow_the_cost(heavy):
    rows = crowd() + sends("whale", 3, 10, 11, weight=1e6) + sends("chatty", 2000, weight=0.001)
    report = reports(rows, heavy=heavy, weight="w")[None]
    assert report.weight == pytest.approx(3_003_002)
    assert [(u.user, u.events, u.weight, u.heavy_probability) for u in report.flagged] == [
        ("whale", 3, 3e6, 1)
    ]
    assert report.top[0].user == "whale"
    assert report.top_shares["1"] == pytest.approx(3e6 / report.weight, abs=1e-4)
    assert report.rate_quantiles["50"] * HOUR == pytest.approx(6, rel=0.2)


def test_past_the_memory_cap_the_costly_are_still_flagged():
    config = counting(heavy="500/h", weight="w")
    rows = crowd(60_000, 120_000) + sends("whale", 5, 50, 51, weight=900)
    report, _ = report_on(summaries(rows, config, budget=2**21)[None], config)
    assert report.sampling_rate < 1
    assert flagged(report) == ["whale"]
    assert report.heavy_users.low <= 1 <= report.heavy_users.high


def test_limits_are_for_the_whole_stream_when_the_input_is_a_sample():
    rows = crowd() + sends("over", 120, 0, 1) + sends("under", 40)
    report = reports(rows, heavy="500/h", sample_rate=0.1)[None]
    assert flagged(report) == ["over"]
    assert report.advice.present.traffic_shed == pytest.approx(70 / len(rows), rel=0.01)


def test_users_with_an_open_incident_are_flagged_and_counted():
    config = counting(heavy="500/h", top=2, exempt="probe")
    rows = (
        crowd() + sends("far", 3000) + sends("near", 505) + sends("low", 300) + sends("probe", 280)
    )
    summary = summaries(rows, config)[None]
    (before, fits), seen = report_on(summary, config), summary.activity
    keys = batch_of([0] * 5, user=["far", "near", "low", "probe", "absent"]).texts["user"].keys()
    after = with_flags(before, seen, set(keys.tolist()), fits.heavy)
    assert (flagged(before), fits.heavy.keys.tolist()) == (["far"], keys[:1].tolist())
    assert flagged(after) == ["far", "near", "low"]
    assert after.top == after.flagged[:2]
    assert {user.heavy_probability for user in after.flagged} == {1}
    assert (after.heavy_users.low, after.heavy_users.value) == pytest.approx((3, 3), abs=1e-6)


@pytest.mark.parametrize("weight", [None, "w"])
def test_advice_tells_what_each_limit_would_have_done(weight):
    random, config = np.random.default_rng(1), counting(heavy="30/h", weight=weight)
    users = np.arange(2500).repeat(np.ceil(random.lognormal(1, 1.2, 2500)).astype(int))
    weights = random.exponential(1, len(users)) if weight else np.ones(len(users))
    times = np.linspace(0, HOUR - 1e-5, len(users))[random.permutation(len(users))]
    summary = summaries(zip(times, users, users, weights, strict=True), config)[None]
    advice, costs = report_on(summary, config)[0].advice, np.bincount(users, weights)
    asked = limit_effect(summary, 12.5 / HOUR, config)
    for effect in (*advice.curve, *advice.one_in.values(), asked):
        limit = effect.limit * HOUR
        assert effect.users_hit == (costs > limit).sum()
        assert effect.traffic_shed == pytest.approx(
            1 - costs.clip(max=limit).sum() / costs.sum(), abs=1e-6
        )
    assert (advice.present.limit, asked.limit) == (30 / HOUR, 12.5 / HOUR)
    assert advice.present.users_hit == (costs > 30).sum()
    assert list(advice.one_in) == ["100", "1000"]
    assert advice.one_in["100"].limit * HOUR == pytest.approx(np.sort(costs)[-26])
    assert len(advice.curve) > 10
    assert advice.curve[-1].users_hit == 0


@pytest.mark.parametrize("seed", range(60))
def test_any_small_window_gives_a_report_that_agrees_with_itself(seed):
    random = np.random.default_rng(seed)
    size, visit = int(random.choice([1, 2, 12, 60, 400])), int(random.choice([1, 1, 30]))
    users = random.zipf(random.choice([1.1, 2]), size).repeat(visit) % 97
    times = random.uniform(0, random.choice([1, 900, HOUR]), size).repeat(visit)
    weights = random.lognormal(0, random.choice([0, 1, 6]), len(users)).clip(max=1e12)
    weights *= random.random(len(users)) < random.choice([0, 0.3, 1, 1])
    settings = {"weight": random.choice([None, "w"]), "heavy": [[], ["1/d"], ["20/h"]][seed % 3]}
    rows = zip(times.tolist(), users.tolist(), (users % 2).tolist(), weights.tolist(), strict=True)
    for report in reports(rows, top=100, group_by="g", **settings).values():
        assert msgspec.json.decode(msgspec.json.encode(report), type=type(report)) == report
        assert report.flagged == tuple(user for user in report.top if user.flagged)
        assert all(user.heavy_probability > 0.5 for user in report.flagged)
        if count := report.heavy_users:
            seen = sum(user.heavy_probability for user in report.top)
            assert count.low <= count.value <= count.high
            assert count.value >= seen - 1e-6
