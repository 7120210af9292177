"""What is raised when chosen users are laid over a simulated crowd, and what is not."""

import numpy as np
import pandas as pd
import pytest

from tests.rig.crowds import ACTIONS, HOUR, START, acting, crowd, hours_in, in_order, replay

SWARM = [f"bot{i}" for i in range(60)]


def found(reports):
    return sorted((each.kind, *each.users) for each in reports.incidents)


def limits(reports, since=0):
    return [
        r.activity.heavy_rate * HOUR for r in reports if hours_in(r.end) > since and not r.group
    ]


@pytest.mark.parametrize("visit", [1, 8])
@pytest.mark.parametrize("limit", [None, "2000/h"])
def test_a_crowd_alone_raises_nothing(visit, limit):
    assert found(replay(crowd(30, 600, visit=visit), every="30m", heavy=limit)) == []


def test_a_scraper_is_one_incident_with_who_since_when_how_much_and_doing_what():
    scraper = acting("k17", 36_000, 2, 2.5, ["export", "export", "export", "view", "export", "buy"])
    reports = replay(crowd(4.5, 300), scraper, every="1m", heavy="500/h")
    (incident,) = reports.incidents
    assert (incident.kind, incident.users, incident.symbol) == ("heavy_user", ("k17",), "export")
    assert hours_in(incident.began) == pytest.approx(2, abs=1 / HOUR)
    assert hours_in(incident.detected) == pytest.approx(2 + 1 / 60)
    assert hours_in(incident.ended) == pytest.approx(3.5, abs=1 / 30)
    assert incident.rate * HOUR == pytest.approx(36_000, rel=0.03)
    words = "events an hour against a limit of 500, mostly export, since Sun 02:00 UTC"
    assert incident.summary.startswith("k17 sends 3")
    assert incident.summary.endswith(words)
    assert "k17" not in repr(incident.without_ids())
    assert incident.id not in repr(incident.without_ids())


def test_a_leaked_key_is_flagged_at_once_and_stays_so():
    customer, leak = acting("key", 60, 0, 3), acting("key", 360_000, 2.85, 3)
    reports = replay(crowd(3, 300), customer, leak, every="1m", heavy="500/h")
    assert found(reports) == [("heavy_user", "key")]
    assert hours_in(reports.incidents[0].began) == pytest.approx(2.85, abs=1 / 60)
    flagged = [[user.user for user in r.activity.flagged] for r in reports]
    assert flagged == [["key"] * (hours_in(r.end) > 2.851) for r in reports]


@pytest.mark.parametrize(("since", "listed"), [(None, 1), (5, 1), (7, 0)])
def test_an_incident_that_is_over_before_the_first_step_is_listed(since, listed):
    period = {"since": str(START + since * HOUR)} if since else {}
    scraper = acting("scraper", 5000, 4.5, 5)
    reports = replay(crowd(12, 100), scraper, every="1d", heavy="500/h", **period)
    assert found(reports) == [("heavy_user", "scraper")] * listed


@pytest.mark.parametrize(("until", "listed"), [(7, 0), (7.75, 1), (11, 1), (40, 1)])
def test_an_incident_between_the_last_step_and_until_is_listed(until, listed):
    scraper, end = acting("scraper", 5000, 7.5, 8), str(int(START + until * HOUR))
    reports = replay(crowd(12, 100), scraper, every="6h", heavy="500/h", until=end)
    assert found(reports) == [("heavy_user", "scraper")] * listed
    assert [hours_in(each.end) for each in reports] == [6, 12][: 1 + (until > 12)]
    assert [each.ended is None for each in reports.incidents] == [until < 9] * listed


def test_bursts_every_twenty_minutes_are_one_incident():
    bursts = [
        acting("batch", 300_000, at, at + 1 / 60, seed=i)
        for i, at in enumerate(np.arange(1, 3, 1 / 3))
    ]
    assert found(replay(crowd(5, 300), *bursts, heavy="500/h")) == [("heavy_user", "batch")]


def test_a_burst_within_what_the_limit_allows_is_not_over_it():
    reports = replay(crowd(2, 300), acting("eager", 9000, 1, 1 + 2 / 60), heavy="500/h")
    assert found(reports) == []


def test_a_burst_is_judged_by_the_limits_own_period_in_a_longer_window():
    burst = acting("burst", 60_000, 3, 3.05)
    reports = replay(crowd(5, 300), burst, heavy="500/h", window="1d", every="1h")
    assert found(reports) == [("heavy_user", "burst")]


@pytest.mark.parametrize("since", [1, 1.4])
def test_a_slow_scraper_is_caught_when_a_bucket_overflows_though_that_outlasts_the_window(since):
    """In a crowd with long visits, no single window shows that so few events are not luck."""
    scraper = acting("slow", 34, since, 5)
    reports = replay(crowd(5, 30, visit=12), scraper, every="1m", heavy="20/h")
    level, overflowed = 0, None
    for time, pause in zip(scraper.time, scraper.time.diff().fillna(0), strict=True):
        level = max(level - pause * 20 / HOUR, 0) + 1
        overflowed = overflowed or (level > 20 and time)
    (incident,) = (each for each in reports.incidents if each.users == ("slow",))
    assert hours_in(overflowed) > since + 1
    assert overflowed - 600 < incident.detected <= overflowed + 60


def test_any_number_are_caught_whatever_top_is():
    scrapers = acting(SWARM, 3000, 0.5, 1)
    reports = replay(crowd(1, 300), scrapers, heavy="500/h", top=3)
    assert found(reports) == sorted(("heavy_user", user) for user in SWARM)
    assert len({each.id for each in reports.incidents}) == len(SWARM)


def test_each_group_is_held_to_its_own_limit():
    gold = (
        acting("paying", 2000, 1, 2, tenant="gold"),
        acting("greedy", 20_000, 1, 2, tenant="gold"),
    )
    others = acting("trial", 400, 1, 2, tenant="free"), acting("plain", 2000, 1, 2, tenant="a")
    heavy = ["500/h", "gold=5000/h", "free=100/h"]
    reports = replay(crowd(2, 300), *gold, *others, group_by="tenant", heavy=heavy)
    named = {(*each.users, each.group, round(each.limit * HOUR)) for each in reports.incidents}
    assert named == {("greedy", "gold", 5000), ("trial", "free", 100), ("plain", "a", 500)}


def test_a_costly_key_is_caught_though_its_requests_are_few():
    costly = acting("llm", 10, 4, 5, cost=5000.0)
    assert found(replay(crowd(5, 300), costly)) == []
    reports = replay(crowd(5, 300), costly, weight="cost")
    assert found(reports) == [("heavy_user", "llm")]
    assert reports.incidents[0].summary.startswith("llm spends ")


@pytest.mark.parametrize(
    ("uneven", "times_the_limit", "events", "incidents"),
    [(True, 2, 1, 0), (True, 2, 6, 1), (True, 20, 1, 1), (False, 2, 1, 1)],
)
def test_one_download_is_luck_where_costs_are_uneven(uneven, times_the_limit, events, incidents):
    usual = crowd(14, 300)
    usual["cost"] = np.random.default_rng(0).lognormal(0, 3 if uneven else 0.3, len(usual))
    limit = limits(replay(usual, every="1h", weight="cost"), 0)[-1]
    times = START + 13.5 * HOUR + np.arange(events)
    cost = times_the_limit * limit / events
    download = pd.DataFrame({"time": times, "user": "new", "action": "view", "cost": cost})
    reports = replay(usual, download, every="1h", weight="cost")
    assert found(reports).count(("heavy_user", "new")) == incidents


def test_patterns_and_ranges_are_exempt_and_do_not_raise_the_limit():
    busy = acting(["probe-eu", "10.1.2.3", "11.1.2.3"], 20_000, 0, 5)
    reports = replay(crowd(5, 300), busy, exempt=["probe-*", "10.0.0.0/8"])
    assert found(reports) == [("heavy_user", "11.1.2.3")]
    assert limits(reports, 3) == pytest.approx(limits(replay(crowd(5, 300)), 3), rel=0.05)


def test_an_attack_does_not_move_the_automatic_limit():
    usual, swarm = crowd(9, 3000), [f"new{i}" for i in range(200)]
    calm = replay(usual, every="30m")
    attacks = acting("scraper", 36_000, 4, 9), acting(swarm, 450, 4.5, 9)
    reports = replay(usual, *attacks, every="30m")
    assert limits(reports, 3) == pytest.approx(limits(calm, 3), rel=0.02)
    assert found(reports) == [("cohort", *sorted(swarm)), ("heavy_user", "scraper")]


def test_a_user_far_above_their_own_rate_is_named_and_a_regular_at_that_rate_is_not():
    regulars = acting("regular", 400, 0, 9), acting("key", 30, 0, 9, seed=2)
    reports = replay(crowd(9, 300), *regulars, acting("key", 370, 6, 7.5, seed=3), heavy="1000/h")
    assert found(reports) == [("user_surge", "key")]
    (incident,) = reports.incidents
    assert hours_in(incident.began) == pytest.approx(6, abs=0.1)
    assert hours_in(incident.detected) < 6.4
    assert 7.5 < hours_in(incident.ended) < 8.6
    assert incident.usual_rate * HOUR == pytest.approx(35, abs=10)


def test_a_surge_that_passes_the_limit_stays_one_incident():
    reports = replay(
        crowd(7, 300), acting("key", 30, 0, 7), acting("key", 2000, 5, 7), heavy="1000/h"
    )
    assert found(reports) == [("heavy_user", "key")]
    assert hours_in(reports.incidents[0].detected) < 5.2


@pytest.mark.parametrize("per_hour", [15, 450])
def test_a_swarm_under_the_limit_is_one_cohort_with_its_members_and_share(per_hour):
    usual, swarm = crowd(8, 1000), acting(SWARM, per_hour, 4.2, 6, ["buy"])
    (incident,) = replay(usual, swarm, heavy="600/h").incidents
    assert (incident.kind, incident.symbol) == ("cohort", "buy")
    assert len(set(incident.users) ^ set(SWARM)) <= 3
    assert hours_in(incident.began) == pytest.approx(4.2, abs=0.05)
    assert 6 < hours_in(incident.ended) < 7.2
    share = 60 * per_hour / (60 * per_hour + len(usual) / 8)
    assert incident.share == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_cohort_is_first_named_at_the_pace_of_all_and_not_of_the_luckiest(seed):
    usual = crowd(6.1, 100, median=20, sigma=0.3)
    swarm = acting([f"bot{i}" for i in range(300)], 15, 6, 6.1, seed=seed)
    (incident,) = replay(usual, swarm, every="6m", since=str(START + 6 * HOUR)).incidents
    assert incident.user_count < 150
    assert incident.rate * HOUR / incident.user_count == pytest.approx(15, rel=0.15)


@pytest.mark.parametrize("limit", [{}, {"heavy": "600/h"}])
def test_ids_that_were_registered_in_advance_are_one_cohort_when_they_wake(limit):
    signing_up = acting(SWARM, 0.2, 2, 26)
    swarm = acting(SWARM, 30, 40.2, 43, seed=2)
    (incident,) = replay(crowd(45, 600, visit=4, seed=3), signing_up, swarm, **limit).incidents
    assert incident.kind == "cohort"
    assert len(set(incident.users) ^ set(SWARM)) <= 3
    assert hours_in(incident.detected) <= 41


def test_regular_accounts_that_are_taken_over_together_are_one_cohort_until_it_stops():
    usual, taken = crowd(47, 1000, visit=4, seed=3), [f"u{i}" for i in range(150)]
    (incident,) = replay(usual, acting(taken, 60, 40, 43), every="1h").incidents
    assert incident.kind == "cohort"
    assert len(set(incident.users) & set(taken)) > max(120, 0.95 * incident.user_count)
    assert incident.rate * HOUR == pytest.approx(60 * incident.user_count, rel=0.2)
    assert 43 < hours_in(incident.ended) < 44.3


def test_a_swarm_of_new_ids_does_not_hide_a_key_that_leaks_meanwhile():
    usual, swarm = crowd(45, 600, visit=4, seed=3), acting(SWARM, 60, 38, 45)
    reports = replay(usual, acting("key", 0.5, 0, 30), swarm, acting("key", 60, 41, 45, seed=2))
    assert [each[:2] for each in found(reports)] == [("cohort", "bot0"), ("user_surge", "key")]


def test_a_costly_stranger_is_no_member_of_a_cohort():
    swarm, costly = acting(SWARM, 30, 4, 5), acting("costly", 30, 4, 5, cost=3000.0)
    reports = replay(crowd(5, 300), swarm, costly, weight="cost", heavy="5000/h")
    assert found(reports) == [("cohort", *sorted(SWARM)), ("heavy_user", "costly")]


def visitors(count, since, until, seed):
    table = crowd(until - since, count, median=0.7, visit=3, seed=seed)
    return table.assign(time=table.time + since * HOUR, user=table.user + f"-{seed}")


def test_a_rush_of_ordinary_newcomers_is_no_cohort():
    hourly = [visitors(300, hour, hour + 1, hour) for hour in range(8)]
    assert found(replay(*hourly, visitors(3000, 6, 7, 99))) == []


@pytest.mark.parametrize(
    ("per_hour", "events", "hours"),
    [(1500, 3, 1), (1500, 3, 6), (400, 9, 6), (1500, 1, 3), (30_000, 1, 3)],
)
def test_ids_that_are_used_once_and_dropped_are_one_cohort_for_as_long_as_they_come(
    per_hour, events, hours
):
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(per_hour * hours), random.integers(1, events + 1, per_hour * hours))
    times = START + (30 + ids / per_hour) * HOUR + random.uniform(0, 5, len(ids))
    attack = pd.DataFrame({"time": times, "user": [f"ip{i}" for i in ids], "action": "buy"})
    hourly = [visitors(300, hour, hour + 1, hour) for hour in range(39)]
    (incident,) = replay(crowd(39, 600, visit=4), *hourly, attack).incidents
    assert incident.kind == "cohort"
    assert hours_in(incident.detected) <= 31
    assert 30 + hours < hours_in(incident.ended) < 31.2 + hours


def test_the_last_members_of_a_cohort_get_no_incidents_as_it_winds_down():
    swarm, last = acting(SWARM[5:], 30, 30, 33), acting(SWARM[:5], 30, 30, 33.8, seed=2)
    hourly = [visitors(300, hour, hour + 1, hour) for hour in range(37)]
    incidents = replay(crowd(37, 600, visit=4), *hourly, swarm, last).incidents
    assert [each.kind for each in incidents] == ["cohort"]


@pytest.mark.parametrize(
    "cycle",
    [["buy"], ["cart", "buy", "view"], ["cart", "cart", "buy"], ["cart", "buy", "cart", "export"]],
)
def test_a_loop_under_the_limit_is_named_with_its_actions(cycle):
    loop, busy = acting("u7", 300, 4, 5, cycle), acting("busy", 600, 0, 7)
    reports = replay(crowd(7, 300).query("user != 'u7'"), loop, busy, heavy="1000/h")
    assert found(reports) == [("loop", "u7")]
    (incident,) = reports.incidents
    assert len(incident.cycle) == len(cycle)
    assert " ".join(cycle) in " ".join(incident.cycle * 2)
    assert hours_in(incident.began) == pytest.approx(4, abs=0.1)
    assert 5 < hours_in(incident.ended) < 6.2


@pytest.mark.parametrize("seed", range(3))
def test_a_routine_with_the_odd_stray_action_is_one_incident_until_it_stops(seed):
    loop = acting("stuck", 200, 4, 8, ["cart", "cart", "buy"], seed=seed)
    loop.loc[np.random.default_rng(seed).random(len(loop)) < 0.02, "action"] = "view"
    (incident,) = replay(crowd(10, 300), loop, heavy="1000/h").incidents
    assert incident.cycle == ("buy", "cart", "cart")
    assert hours_in(incident.detected) < 5
    assert hours_in(incident.ended) > 8


def test_a_retrying_client_is_a_loop_before_there_is_any_history():
    reports = replay(crowd(0.5, 5000), acting("client", 36_000, 0.3, 0.5, ["buy"]))
    assert [(e.users, e.symbol) for e in reports.incidents if e.kind == "loop"] == [
        (("client",), "buy")
    ]


def test_polling_that_many_users_do_is_no_loop():
    pollers = acting([f"tab{i}" for i in range(12)], 120, 0, 6, ["ping"])
    late = acting("tab-late", 200, 4, 6, ["ping"])
    assert found(replay(crowd(6, 300), pollers, late, heavy="1000/h")) == []


@pytest.mark.parametrize(
    ("users", "median", "kept"), [(300, 10, 1), (300, 10, 0.7), (100, 100, 1), (400, 200, 1)]
)
def test_a_new_order_that_everyone_follows_is_no_loop_but_a_stuck_client_still_is(
    users, median, kept
):
    before = crowd(6, users, median, sigma=1 if users < 400 else 0.3)
    after = in_order(before, 0, kept)
    table = pd.concat([before[hours_in(before.time) < 4.3], after[hours_in(after.time) >= 4.3]])
    stuck = acting("stuck", 30 * median, 4.5, 6, ["buy"])
    assert found(replay(table, stuck, heavy="100000/h")) == [("loop", "stuck")]


def test_an_order_that_everyone_reverses_is_no_loop():
    table = in_order(crowd(24 * 6 + 3, 100, 6), 24 * 6 + 0.3, kept=0.85)
    assert found(replay(table, heavy="100000/h", since=str(START + 24 * 6 * HOUR))) == []


def test_clients_that_are_just_becoming_stuck_do_not_excuse_one_that_is():
    stuck = [acting(f"c{i}", 200, 4 + i / 20, 5, ["export"], seed=i) for i in range(6)]
    incidents = replay(crowd(5, 300), *stuck, every="3m", heavy="1000/h").incidents
    assert [(each.kind, *each.users) for each in incidents] == [("loop", f"c{i}") for i in range(6)]
    assert max(each.detected - each.began for each in incidents) < 0.25 * HOUR


def test_a_loop_that_costs_nothing_has_a_start_and_no_rate():
    earlier, loop = acting("k", 20, 0, 3.9), acting("k", 300, 4, 5, ["buy"], cost=0.0)
    (incident,) = replay(crowd(5, 300), earlier, loop, weight="cost", heavy="1000/h").incidents
    assert (incident.kind, incident.rate, incident.share) == ("loop", None, None)
    assert incident.summary.startswith("k repeats buy, since ")
    assert hours_in(incident.began) == pytest.approx(4, abs=0.05)


def test_a_nightly_job_pages_twice_and_again_when_it_grows():
    rates = [5000, 5000, 5000, 5000, 50_000]
    nights = [acting("job", rate, 24 * day + 5, 24 * day + 5.2) for day, rate in enumerate(rates)]
    reports = replay(crowd(24 * 5, 60), *nights, every="6h")
    assert [hours_in(each.began) // 24 for each in reports.incidents] == [0, 1, 4]
    reports = replay(crowd(24 * 5, 60), *nights, every="6h", heavy="500/h")
    assert len(reports.incidents) == 5


def test_a_nightly_job_is_no_news_when_the_limit_tightens_under_it():
    nights = [acting("job", 5000, 24 * day + 2, 24 * day + 2.2, seed=day) for day in range(8)]
    incidents = replay(crowd(24 * 8, 60), *nights, every="6h").incidents
    assert [hours_in(each.began) // 24 for each in incidents] == [0, 1]


def test_a_nightly_job_that_does_not_stop_pages_though_it_is_no_faster():
    nights = [acting("job", 900, 24 * day + 5, 24 * day + 5.5) for day in range(3)]
    incidents = replay(crowd(96, 60), *nights, acting("job", 600, 77, 85), every="20m").incidents
    assert [hours_in(each.began) // 24 for each in incidents] == [0, 1, 3]
    assert hours_in(incidents[-1].detected) < 80.5


def test_a_scraper_that_changes_its_id_every_hour_does_not_raise_the_automatic_limit():
    usual = crowd(84, 400, visit=4, seed=3)
    ids = [acting(f"s{hour}", 450, hour, hour + 1, seed=hour) for hour in range(60, 80)]
    reports = replay(usual, *ids, every="20m")
    assert max(limits(reports, 60)) < 1.1 * max(limits(replay(usual, every="20m"), 60))
    assert {f"s{hour}" for hour in range(60, 80)} <= {each.users[0] for each in reports.incidents}


def test_costs_that_treble_for_everyone_are_learned_within_a_day():
    usual = crowd(120, 400, visit=4, seed=3)
    dearer = usual.assign(cost=np.where(hours_in(usual.time) > 60, 3.0, 1.0))
    incidents = replay(dearer, every="30m", weight="cost").incidents
    assert 60 < max(hours_in(each.detected) for each in incidents) < 84
    assert all(each.ended for each in incidents)


@pytest.mark.parametrize("visit", [1, 4])
def test_a_new_price_for_everyone_opens_few_incidents_and_hides_no_scraper(visit):
    usual = crowd(36, 600, visit=visit, seed=3)
    dearer = usual.assign(cost=np.where(hours_in(usual.time) > 30, 10.0, 1.0))
    scraper = acting("scraper", 5000, 31.5, 32, cost=10.0)
    incidents = replay(dearer, scraper, weight="cost").incidents
    wave = next(each for each in incidents if each.kind == "cohort")
    assert (wave.user_count > 100, "surged together" in wave.summary) == (True, True)
    assert hours_in(wave.began) == pytest.approx(30, abs=0.1)
    assert ("heavy_user", ("scraper",)) in [(each.kind, each.users) for each in incidents]
    assert len(incidents) <= 9


def test_a_bad_release_that_spreads_slowly_is_one_cohort_after_its_first_few_users():
    stuck = {f"u{i}": 30 + i / 30 for i in range(60)}
    loops = (
        acting(user, 120, since, 34, ["login", "call"], seed=i)
        for i, (user, since) in enumerate(stuck.items())
    )
    incidents = replay(crowd(37, 600), *loops).incidents
    (wave,) = (each for each in incidents if each.kind == "cohort")
    assert (set(wave.users), wave.cycle) == (set(stuck), ("call", "login"))
    assert "repeating call → login, since" in wave.summary
    assert 34 < hours_in(wave.ended) < 35.3
    assert max(hours_in(each.detected) for each in incidents) == hours_in(wave.detected) < 31


@pytest.mark.parametrize(("per_hour", "alone"), [(600, range(8)), (20_000, [48])])
def test_a_run_of_new_scrapers_is_a_wave_if_they_are_mild_and_hides_no_leaked_key(per_hour, alone):
    scrapers = (acting(f"s{i}", per_hour, 30 + i / 12, 30.3 + i / 12, seed=i) for i in range(48))
    key = acting("key", 2, 0, 30), acting("key", 100, 32, 34, seed=2)
    incidents = replay(crowd(35, 600), *scrapers, *key).incidents
    assert ("user_surge", ("key",)) in [(each.kind, each.users) for each in incidents]
    assert {f"s{i}" for i in range(48)} <= {user for each in incidents for user in each.users}
    assert sum(each.kind == "heavy_user" for each in incidents) in alone


def test_whoever_goes_on_after_a_wave_is_named_alone():
    together = acting([f"u{i}" for i in range(12)], 300, 30, 31)
    incidents = replay(crowd(36, 600), together, acting("u3", 300, 31, 36, seed=2)).incidents
    assert [(each.kind, each.user_count, each.ended is None) for each in incidents] == [
        ("cohort", 12, False),
        ("heavy_user", 1, True),
    ]
    assert incidents[1].users == ("u3",)


def test_regulars_who_surge_together_are_told_from_when_they_rose():
    stuck = acting([f"u{i}" for i in range(40)], 200, 30, 32, ["login", "call"])
    (incident,) = replay(crowd(34, 600), stuck).incidents
    assert hours_in(incident.began) == pytest.approx(30, abs=0.1)
    assert incident.rate * HOUR == pytest.approx(200 * incident.user_count, rel=0.15)


def test_a_second_swarm_joins_the_first_and_does_not_displace_it():
    others = [f"other{i}" for i in range(61)]
    swarms = acting(SWARM, 20, 30, 36), acting(others, 100, 33, 38)
    (incident,) = replay(crowd(40, 400, visit=4, seed=3), *swarms).incidents
    assert len({*SWARM, *others} ^ set(incident.users)) <= 3


@pytest.mark.parametrize("size", [8000, 30_000])
def test_a_swarm_of_more_users_than_are_watched_is_one_incident_until_it_stops(size):
    random = np.random.default_rng(0)
    ids, times = random.integers(size, size=60 * size), random.uniform(30, 33, 60 * size)
    swarm = pd.DataFrame({"time": START + times * HOUR, "user": ids.astype(str)})
    swarm["action"] = random.choice(["view", "search", "cart"], len(swarm))
    (incident,) = replay(crowd(35, 400, visit=4, seed=3), swarm).incidents
    assert (incident.kind, incident.user_count > 4096) == ("cohort", True)
    assert incident.rate * HOUR == pytest.approx(20 * size, rel=0.15)
    assert incident.share > 0.95
    assert 33 < hours_in(incident.ended) < 34.2


@pytest.mark.parametrize("user", ["newcomer", "u7"])
def test_a_user_in_a_loop_gets_no_second_incident_for_being_busy(user):
    usual = crowd(46, 1000, visit=4, seed=3)
    assert found(replay(usual, acting(user, 100, 40, 44))) == [("user_surge", user)]
    assert found(replay(usual, acting(user, 100, 40, 44, ["cart", "buy"]))) == [("loop", user)]


@pytest.mark.parametrize("since", [40.3, 40.9])
def test_the_part_of_an_hour_in_which_a_poller_began_is_not_its_usual_peak(since):
    def poller(name, hour):
        times = START + np.arange(hour * HOUR, 50 * HOUR, 60)
        actions = np.random.default_rng(0).choice(ACTIONS, len(times))
        return pd.DataFrame({"time": times, "user": name, "action": actions})

    earlier = [poller(f"p{hour}", hour) for hour in range(0, 36, 2)]
    incidents = replay(crowd(50, 400, visit=4, seed=3), *earlier, poller("new", since)).incidents
    assert [each for each in incidents if hours_in(each.detected) > 40] == []


def test_the_same_cohort_pages_on_two_days_and_again_when_strangers_join_it():
    def lesson(day, users):
        return acting(users, 30, 24 * day + 9, 24 * day + 10, seed=day)

    strangers = [f"other{i}" for i in range(60)]
    lessons = [*(lesson(day, SWARM) for day in range(1, 5)), lesson(5, SWARM + strangers)]
    incidents = replay(crowd(132, 300, visit=4, seed=3), *lessons, every="20m").incidents
    cohorts = [each for each in incidents if each.kind == "cohort"]
    assert [hours_in(each.detected) // 24 for each in cohorts] == [1, 2, 5]


def test_a_cohort_stays_open_while_many_of_its_members_go_on():
    swarm = [f"bot{i}" for i in range(200)]
    most, rest = acting(swarm[20:], 60, 30, 33), acting(swarm[:20], 60, 30, 37, seed=2)
    (incident,) = replay(crowd(40, 600, visit=4, seed=3), most, rest).incidents
    assert 37 < hours_in(incident.ended) < 38.2


def test_bursts_on_both_sides_of_midnight_are_no_habit():
    bursts = [acting("k17", 2000, hour, hour + 0.5, seed=hour) for hour in (22, 25, 28, 31)]
    incidents = replay(crowd(33, 300), *bursts, every="20m").incidents
    assert [each.users for each in incidents] == [("k17",)] * 4


def test_a_swarm_that_costs_nothing_has_no_rate_to_tell_of():
    swarm = acting(SWARM, 30, 4, 5, ["buy"], cost=0.0)
    (incident,) = replay(crowd(5, 300), swarm, weight="cost").incidents
    assert "alike users arrived together, mostly buy, since" in incident.summary
