"""The attack benchmark's scoring and rivals, against cases that were worked by hand."""

import numpy as np
import pandas as pd
import pytest

from bench.attacks import rivals
from bench.attacks.attacks import Attack, Attacker
from bench.attacks.crowds import simulated_log
from bench.attacks.logs import Log
from bench.attacks.product import Raised
from bench.attacks.protocol import KINDS
from bench.attacks.scoring import Judge, episodes

WINDOW = 100


def columns(*events):
    """Return the users, the times and any costs of (user, time, cost) triples."""
    users, *others = np.array(events, float).T.copy()
    return users.astype(int), *others


def rows(*events):
    return pd.DataFrame(dict(zip(("user", "time"), columns(*events), strict=True)))


JUDGE = Judge(
    [
        Attack("scraper", 2, rows((1, 1000), (1, 1200))),
        Attack("leaked key", 0.6, rows((2, 2000), (2, 2300))),
        Attack("swarm", 1, rows(*((user, 3000 + user - 10) for user in range(10, 15)))),
    ],
    WINDOW,
)


@pytest.mark.parametrize(
    ("namings", "delays"),
    [
        ([(1, 1250), (1, 1050), (9, 1000)], [0.5, np.inf, np.inf]),
        ([(1, 1301), (2, 1999), (2, 2400)], [np.inf, 4, np.inf]),
        ([(10, 3010), (10, 3015), (11, 3020), (12, 3105)], [np.inf] * 3),
        ([(13, 3090), (10, 3010), (10, 3015), (11, 3020), (12, 3070)], [np.inf, np.inf, 0.7]),
    ],
)
def test_an_attack_is_caught_when_half_of_its_users_are_named_in_time(namings, delays):
    assert JUDGE.delays(*columns(*namings)).tolist() == pytest.approx(delays)


def test_an_incident_that_names_no_attacker_is_a_false_alarm():
    named = {
        "a bystander": [(9, 1050)],
        "an attacker too": [(9, 1050), (1, 1050)],
        "an attacker, late": [(1, 5000)],
        "the key's owner, earlier": [(2, 500)],
        "the key": [(2, 2100)],
    }
    raised = [Raised(name, *columns(*each)) for name, each in named.items()]
    raised.append(Raised("nobody", np.zeros(0, int), np.zeros(0)))
    false = [each.incident for each in JUDGE.false_incidents(raised)]
    assert false == ["a bystander", "the key's owner, earlier", "nobody"]


def test_alarms_are_one_until_a_window_passes_without_any():
    assert episodes(*columns((1, 0), (1, 90), (1, 180), (1, 281), (2, 282)), WINDOW) == 3


def test_the_window_slides_for_each_user():
    events = columns((1, 0, 5), (1, 60, 2), (1, 100, 1), (1, 300, 4), (2, 310, 3))
    assert rivals.window_sums(*events, WINDOW).tolist() == [5, 7, 3, 4, 3]


def test_a_bucket_leaks_and_starts_anew_when_it_overflows():
    # Losing 1 in 10 s, the first user's holds 2, 3, 4.5, then 2, and after a pause 3 and 3.1.
    first = [(1, 0, 2), (1, 10, 2), (1, 15, 2), (1, 16, 2), (1, 500, 3), (1, 509, 1)]
    alarms = rivals.overflows(*columns(*first, (2, 510, 3), (2, 511, 0)), 0.1, 3)
    assert np.flatnonzero(alarms).tolist() == [2, 5]


@pytest.mark.parametrize(("idle", "last"), [(False, 6 / 2**0.5), (True, 7.2 / 3.36**0.5)])
def test_a_z_score_knows_the_crowd_and_then_the_users_own_past(idle, last):
    # The crowd has a mean of 3 and a mean square of 13, and counts as one window. With the user's 2
    # and 4 that is 9/3 and 33/3, and with their two idle windows as well, 9/5 and 33/5.
    events = columns((1, 10, 2), (1, 150, 4), (1, 550, 9), (2, 560, 7))
    scores = rivals.z_scores(*events, events[2], WINDOW, 1.0, 3.0, 13.0, 1.0, idle)
    assert scores.tolist() == pytest.approx([-0.5, 0.5, last, 2])


@pytest.mark.parametrize(("allowed", "delay"), [(0, np.inf), (1, 0.03), (2, 0.01)])
def test_a_rival_is_as_keen_as_our_false_alarms_allow(allowed, delay):
    # The bystanders reach 5, 3 and 1, and the attacker reaches 4, at one event a second.
    counts = {1: 5, 2: 3, 3: 1}
    clean = Log("", WINDOW, rows(*((user, t) for user in counts for t in range(counts[user]))))
    attacks = [Attack("burst", 1, rows(*((9, 500 + t) for t in range(4))))]
    log, judge = clean.with_attacks(attacks), Judge(attacks, WINDOW)
    assert rivals.tuned_delays("threshold", log, clean, judge, allowed) == pytest.approx([delay])


def test_each_attack_lies_on_its_own_side_of_the_limit():
    rng = np.random.default_rng(0)
    clean = simulated_log("visits", rng, days=2)
    attacker = Attacker(clean, rng)
    for name, kind in KINDS.items():
        for strength in kind.strengths:
            attack = attacker.make(name, strength, clean.end)
            events = Log("", clean.window, attack.rows).by_user
            sums = rivals.window_sums(
                *(events[each].to_numpy() for each in ("user", "time", "cost")), clean.window
            )
            assert (sums.max() > clean.limit.cost) == kind.over_limit
            assert clean.rows.user.isin(attack.users).any() == (name == "leaked key")
