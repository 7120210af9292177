"""Prints the results, as Markdown."""

from collections import Counter

import numpy as np
import pandas as pd

from bench.activity.table import print_table
from bench.attacks.protocol import KINDS, LIMIT_STEPS, STEPS
from bench.attacks.rivals import RIVALS

SIDES = ["ours", *RIVALS]


def print_caught(title, attacks):
    def row(name, strength, cases):
        caught = (_caught(cases[side]) for side in SIDES)
        return [name, strength, str(len(cases)), f"{cases.right.mean():.0%}", *caught]

    rows = [
        row(kind, f"{strength:g}", cases)
        for kind in KINDS
        for strength, cases in attacks[attacks.kind == kind].groupby("strength")
    ]
    header = ["Attack", "Strength", "Laid", "Caught as the right kind", *SIDES]
    print_table(
        f"{title}: caught, and the median delay in windows",
        header,
        [*rows, row("all", "", attacks)],
    )
    missed = np.isinf(attacks[SIDES]).groupby([attacks.log, attacks.seed]).sum()
    ours, best = missed.ours.sum(), missed[list(RIVALS)].sum().idxmin()
    by_log = missed[list(RIVALS)].min(axis=1).sum()
    print(
        f"\nOur misses over the best rival's ({best}): {_ratio(ours, missed[best].sum())}. "
        f"With the best chosen for each log: {_ratio(ours, by_log)}."
    )


def print_logs(attacks, false, bystanders):
    rows = [
        [
            log,
            str(len(cases)),
            *(str(np.isinf(cases[side]).sum()) for side in SIDES),
            _kinds(false[log]),
            str(bystanders[log]),
        ]
        for log, cases in attacks.groupby("log", sort=False)
    ]
    header = ["Log", "Laid", *SIDES, "Our false alarms", "Bystanders named with attackers"]
    print_table("Misses in each attacked log", header, rows)


def print_lateness(title, with_defaults, with_limit):
    rows = []
    if len(with_defaults):
        over = with_defaults[[KINDS[kind].over_limit for kind in with_defaults.kind]]
        rows.append(_lateness("defaults", over, "bucket", STEPS))
    for bucket in ("deep bucket", "smallest bucket") if len(with_limit) else ():
        rows.append(_lateness("--heavy", with_limit, bucket, LIMIT_STEPS))
    header = ["Settings", "Against", "Step", "It caught", "We missed", "We were over a step later"]
    header += ["Median lag", "Worst lag"]
    print_table(f"{title}: attacks over the limit, with times in windows", header, rows)


def print_clean(days, raised):
    rows = [
        [log, f"{days[log]:.0f}", f"{len(r) / days[log]:.2f}", _kinds(r)]
        for log, r in raised.items()
    ]
    print_table("Untouched logs", ["Log", "Days", "Incidents a day", "Incidents"], rows)


def print_incidents(title, raised):
    rows = [
        [
            f"{pd.Timestamp(e.incident.detected, unit='s'):%F %R}",
            e.incident.kind,
            e.incident.summary,
        ]
        for e in raised
    ]
    if rows:
        print_table(title, ["Detected (UTC)", "Kind", "Summary"], rows)


def _lateness(settings, attacks, bucket, steps):
    attacks = attacks[np.isfinite(attacks[bucket])]
    lags = (attacks.ours - attacks[bucket])[np.isfinite(attacks.ours)]
    counts = len(attacks), len(attacks) - len(lags), (lags > 1 / steps + 1e-9).sum()
    return [settings, bucket, f"1/{steps}", *map(str, counts), lags.median(), lags.max()]


def _caught(delays):
    caught = delays[np.isfinite(delays)]
    return f"{len(caught) / len(delays):.0%}, {caught.median():.2f}" if len(caught) else "0%"


def _ratio(ours, theirs):
    return f"{ours} / {theirs}" + (f" = {ours / theirs:.2f}" if theirs else "")


def _kinds(raised):
    counts = Counter(each.incident.kind for each in raised)
    return ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "none"
