import io
from dataclasses import replace

import numpy as np
import pytest
from crowdgauge.state import format

from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY, SYMBOLS, TENANT, Weeks
from estimators.history import Groups, History, fullest

LEARNED = MONDAY + 8 * DAY  # a Tuesday


def feed(history, weeks, stop, change=lambda seen: seen):
    """Judge and observe each step. Return the incidents that open, and those that close."""
    incidents = []
    for end in history.instants(history.last_end or MONDAY + HOUR, stop):
        # Without keys there are no forecasts to make, which is quicker.
        seen = change(replace(weeks.observed(end), keys=None))
        incidents += history.judge(seen)
        history.observe(seen)
    return incidents


def stored(state):
    file = io.BytesIO()
    format.write(state, file)
    return file.getvalue()


def restored(state, window=HOUR, **settings):
    history = History(window, **settings)
    history.restore(format.read(stored(state)))
    return history


@pytest.fixture(scope="module")
def weeks():
    return Weeks.of(15, 1500, seed=3)


@pytest.fixture(scope="module")
def learned(weeks):
    history = History(HOUR)
    assert feed(history, weeks, LEARNED) == []
    return history.state()


def test_a_clean_week_with_a_quiet_weekend_raises_nothing(weeks, learned):
    history = restored(learned)
    assert feed(history, weeks, LEARNED + 6.5 * DAY) == []
    table = {name: column[-600:] for name, column in history.table().items()}
    held = (table["usual_users_low"] <= table["users"]) & (
        table["users"] <= table["usual_users_high"]
    )
    assert 0.83 < held.mean() < 0.97


@pytest.mark.parametrize("hour", [0, 3, 9, 15])
def test_an_outage_opens_once_within_half_an_hour_and_closes_once(weeks, learned, hour):
    start = LEARNED + hour * HOUR + 60
    faulty = weeks.with_outage(start, start + 2 * HOUR)
    opened, closed = feed(restored(learned), faulty, start + 5 * HOUR)
    assert (opened.kind, opened.group, opened.ended) == ("audience_drop", None, None)
    assert opened.detected - start <= 1800
    assert opened.began == pytest.approx(start, abs=600)
    assert opened.observed < 0.5 * opened.usual  # The span may begin before the outage.
    assert closed == replace(opened, ended=closed.ended)
    assert 2 * HOUR < closed.ended - start < 3.5 * HOUR


def test_a_fall_to_half_opens_within_an_hour(weeks, learned):
    start = LEARNED + 12 * HOUR
    (opened,) = feed(restored(learned), weeks.with_outage(start, np.inf, 0.5), start + HOUR)
    assert (opened.kind, opened.group) == ("audience_drop", None)


def test_a_silent_first_wednesday_is_missed_when_it_comes_again(weeks):
    history, start = History(HOUR), MONDAY + 9.5 * DAY
    faulty = weeks.with_outage(MONDAY + 2 * DAY, MONDAY + 3 * DAY, 1)
    assert feed(history, faulty, start) == []
    working_days = [weeks.observed(start - days * DAY).users for days in (1, 2, 5, 6, 8, 9)]
    usual = history.outlook(weeks.observed(start)).usual_users
    assert usual.value == pytest.approx(np.median(working_days), rel=0.1)
    (opened,) = feed(history, weeks.with_outage(start, np.inf), start + HOUR / 2)
    assert (opened.kind, opened.group) == ("audience_drop", None)


def test_a_surge_is_one_incident_and_names_no_group(weeks, learned):
    def tripled(seen):
        groups = Groups(seen.groups.keys, 3 * seen.groups.users, 3 * seen.groups.events)
        return replace(seen, users=3 * seen.users, groups=groups)

    (opened,) = feed(restored(learned), weeks, LEARNED + 3 * HOUR, tripled)
    assert (opened.kind, opened.group) == ("audience_surge", None)


def test_a_silent_tenant_is_named_once_though_the_night_is_too_quiet_to_miss_it(weeks, learned):
    start, stop = LEARNED + 12 * HOUR, LEARNED + 34 * HOUR
    opened, closed = feed(restored(learned), weeks.with_silence(start, stop), stop + 3 * HOUR)
    assert (opened.kind, opened.group) == ("audience_drop", TENANT)
    assert opened.detected - start <= HOUR
    assert opened.began == pytest.approx(start, abs=600)
    assert closed.ended > stop


def test_the_usual_users_of_all_groups_include_a_silent_one(weeks, learned):
    history, end = restored(learned), LEARNED + 15 * HOUR
    feed(history, weeks.with_silence(LEARNED, np.inf), end)
    keys, users = history.usual_groups(end)
    assert keys.tolist() == list(range(40))
    assert users[TENANT] == pytest.approx(weeks.observed(end).users / 20, rel=0.25)
    assert [len(each) for each in History(HOUR).usual_groups(end)] == [0, 0]


def test_a_tenant_of_one_user_is_missed_by_its_events():
    def only_groups(seen):
        events = 0 if seen.end > LEARNED else seen.events // 20
        return replace(seen, groups=Groups([2**63 + 1], [events > 0], [events]), symbols=None)

    (opened,) = feed(History(HOUR), Weeks.of(9, 500, seed=4), LEARNED + 2 * HOUR, only_groups)
    assert (opened.kind, opened.group) == ("audience_drop", 2**63 + 1)


def test_a_lasting_drop_is_one_incident_that_ends_when_it_becomes_usual(weeks, learned):
    faulty = weeks.with_outage(LEARNED, np.inf, share=0.7)
    opened, closed = feed(restored(learned), faulty, LEARNED + 6 * DAY)
    assert opened.kind == "audience_drop"
    assert 3.9 * DAY < closed.ended - LEARNED < 5.5 * DAY


def test_the_usual_mix_is_known_and_a_change_names_its_symbol(weeks, learned):
    history, start = restored(learned), LEARNED + 10 * HOUR
    mix = history.outlook(weeks.observed(LEARNED)).usual_mix
    assert all(mix[name].low < share < mix[name].high for name, share in SYMBOLS.items())
    assert mix["view"].high - mix["view"].low < 0.15
    opened, _ = feed(history, weeks.with_exports(start, start + 2 * HOUR), start + 5 * HOUR)
    assert (opened.kind, opened.symbol) == ("mix_change", "export")
    assert opened.began == pytest.approx(start, abs=600)
    assert opened.usual == pytest.approx(0.05, abs=0.02)


def test_a_symbol_never_seen_before_changes_the_mix(weeks, learned):
    def with_errors(seen):
        return replace(seen, symbols={**seen.symbols, "error": seen.events})

    (opened,) = feed(restored(learned), weeks, LEARNED + HOUR, with_errors)
    assert (opened.kind, opened.symbol, opened.usual) == ("mix_change", "error", 0)


@pytest.mark.parametrize("lost", [["view"], ["view", "search"]])
def test_a_new_symbol_is_named_and_not_the_ones_that_it_replaces(weeks, learned, lost):
    def failing(seen):
        left = 1 - (seen.end - LEARNED) / HOUR  # of the window, from before the failure
        kept = seen.symbols | {name: round(left * seen.symbols[name]) for name in lost}
        return replace(seen, symbols=kept | {"error": seen.events - sum(kept.values())})

    (opened,) = feed(restored(learned), weeks, LEARNED + HOUR, failing)
    assert (opened.kind, opened.symbol, opened.usual) == ("mix_change", "error", 0)


def test_the_few_events_of_a_closed_week_do_not_set_the_usual_mix(weeks):
    def closed(seen):
        return replace(seen, users=1, symbols={"export": 1}, groups=None)

    history = History(HOUR)
    feed(history, weeks, LEARNED, closed)
    busy = replace(weeks.observed(LEARNED + HOUR), groups=None)
    assert "mix_change" not in {each.kind for each in history.judge(busy)}


def in_order(seen, forwards=1.0, mix=(1, 1, 1)):
    """Users go round three symbols, or step backwards. Counts have Poisson noise."""
    rng, rates = np.random.default_rng(int(seen.end)), {}
    for n, (a, b) in enumerate(["ab", "bc", "ca"]):
        rate = seen.events / 3 * mix[n] * mix[(n + 1) % 3]
        rates |= {(a, b): rate * forwards, (b, a): rate * (1 - forwards)}
    pairs = {pair: rng.poisson(rate) for pair, rate in rates.items() if rate}
    symbols = {name: rng.poisson(seen.events / 3 * mix[n]) for n, name in enumerate("abc")}
    return replace(seen, symbols=symbols, transitions=pairs, groups=None)


def test_a_change_of_order_alone_is_a_mix_change_that_names_its_transition(weeks):
    history = History(HOUR)
    assert feed(history, weeks, LEARNED + 12 * HOUR, in_order) == []
    usual = history.outlook(in_order(weeks.observed(history.last_end))).usual_transitions
    assert {pair: each.value for pair, each in usual.items()} == pytest.approx(
        dict.fromkeys([("a", "b"), ("b", "c"), ("c", "a")], 1 / 3), abs=0.02
    )
    slight = feed(history, weeks, LEARNED + 13 * HOUR, lambda s: in_order(s, mix=(1.5, 1, 0.5)))
    assert slight == []
    (opened,) = feed(history, weeks, LEARNED + 15 * HOUR, lambda seen: in_order(seen, 0.5))
    assert opened.kind == "mix_change"
    assert opened.previous + opened.symbol in ("ba", "cb", "ac")
    assert (opened.observed, opened.usual) == pytest.approx((1 / 6, 0), abs=0.03)
    (closed,) = feed(restored(history.state()), weeks, LEARNED + 17 * HOUR, in_order)
    assert closed == replace(opened, ended=closed.ended)


def test_a_marked_outage_never_becomes_usual(weeks, learned):
    history, faulty = restored(learned), weeks.with_outage(LEARNED, np.inf)
    feed(history, faulty, LEARNED + 4 * DAY, lambda seen: replace(seen, learn=False))
    saturday = weeks.observed(LEARNED + 4.5 * DAY)
    assert history.outlook(saturday).usual_users.value == pytest.approx(saturday.users, rel=0.25)


def test_a_restart_changes_nothing_and_a_state_stays_as_it_was_taken(weeks, learned):
    faulty, original = weeks.with_outage(LEARNED + 20 * HOUR, np.inf), restored(learned)

    def with_keys(seen):
        return faulty.observed(seen.end)

    feed(original, faulty, LEARNED + 22 * HOUR, with_keys)
    state = original.state()
    copy, saved = restored(state), stored(state)
    assert copy.open_incidents() == original.open_incidents() != []
    for history in (original, copy):
        feed(history, faulty, LEARNED + 30 * HOUR, with_keys)
    assert stored(copy.state()) == stored(original.state())
    assert stored(state) == saved


def test_new_settings_keep_what_still_fits(weeks, learned):
    seen = weeks.observed(LEARNED)
    assert restored(learned, horizon=3).outlook(seen).usual_users
    assert restored(learned, timezone="Asia/Tokyo").outlook(seen).usual_users is None
    assert restored(learned, window=60).last_end is None
    assert sum(map(bool, restored(learned, max_groups=5).usual_users_of(range(40), LEARNED))) == 5


def test_the_copy_that_saw_more_is_chosen_over_one_that_is_only_later(weeks, learned):
    late = History(HOUR)
    late.observe(weeks.observed(LEARNED + DAY))
    assert fullest([late.state(), learned, History(HOUR).state()]) is learned


def test_a_sunday_night_as_quiet_as_the_last_is_no_outage_though_saturdays_are_busier():
    def with_quiet_sunday_nights(weeks):
        into_sunday = (weeks.times - MONDAY) % (7 * DAY) - 6 * DAY
        return weeks.only(~((into_sunday > 0) & (into_sunday < 4 * HOUR) & (weeks.users % 7 > 0)))

    for seed in (0, 1, 7):
        weeks = Weeks.of(14, 300, seed, weekend=0.4, night=0.5, swings=0.1)
        assert feed(History(HOUR), with_quiet_sunday_nights(weeks), MONDAY + 13.3 * DAY) == []
