"""The runs on one log. Each gives a table with a row for each attack, and delays in windows."""

import numpy as np
import pandas as pd

from bench.attacks import protocol
from bench.attacks.attacks import Attacker
from bench.attacks.product import namings_of, replayed
from bench.attacks.rivals import RIVALS, buckets_at_limit, tuned_delays
from bench.attacks.scoring import Judge


def with_defaults(clean, rng):
    """Return the table, the false alarms, and how many bystanders the other incidents named."""
    first = clean.start + protocol.WARM_UP * (clean.end - clean.start)
    attacks = Attacker(clean, rng).far_apart(first, clean.end)
    log, judge = clean.with_attacks(attacks), Judge(attacks, clean.window)
    raised = replayed(log, protocol.STEPS)
    false = judge.false_incidents(raised)
    table = _table(clean, judge, raised)
    for rival in RIVALS:
        table[rival] = tuned_delays(rival, log, clean, judge, len(false))
    innocent = [judge.innocent(*namings_of(each)).sum() for each in (raised, false)]
    return table, false, innocent[0] - innocent[1]


def with_set_limit(clean, rng):
    """Attacks begin in the second window of a slice, which begins at one of the log's events."""
    window, length = clean.window, protocol.LIMIT_WINDOWS * clean.window
    start = rng.choice(clean.rows.time[clean.rows.time < clean.end - length])
    attacks = Attacker(clean, rng).over_limit(start + window, start + 2 * window)
    log, judge = clean.between(start, start + length).with_attacks(attacks), Judge(attacks, window)
    table = _table(clean, judge, replayed(log, protocol.LIMIT_STEPS, clean.limit.cost))
    table["deep bucket"], table["smallest bucket"] = buckets_at_limit(log, clean, judge)
    return table


def _table(log, judge, raised):
    table = pd.DataFrame(
        [(log.name, a.kind, a.strength, a.start, a.users[0]) for a in judge.attacks],
        columns=["log", "kind", "strength", "start", "user"],
    )
    expected = [protocol.KINDS[attack.kind].incident for attack in judge.attacks]
    by_kind = {
        kind: judge.delays(*namings_of([each for each in raised if each.incident.kind == kind]))
        for kind in set(expected)
    }
    right = [np.isfinite(by_kind[kind][i]) for i, kind in enumerate(expected)]
    return table.assign(ours=judge.delays(*namings_of(raised)), right=right)
