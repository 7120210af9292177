"""Tells as one the cases of many users that open together, since they have one cause.

A bad release, a rush or a new price would otherwise blame each of hundreds of users in turn. Their
cases are still kept one by one, so a wave changes what is announced and not what is learned.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimators.detection.activity import Activity
from estimators.detection.cases import Case, Cases, Finding
from estimators.detection.cohorts import FEWEST_MEMBERS, MEMBERS_OVER, usual_rate
from estimators.profile import Floats


def gather(seen: Activity, peaks: Floats, cases: Cases, due: Sequence[Case]) -> list[Finding]:
    """Mark which of the cases that are `due` to be announced belong to a wave, and return it.

    `peaks` has each watched user's own peak cost in a window. A member who is still at it a window
    after the wave has ended is announced alone.
    """
    since, in_cohort = seen.end - seen.window, set(cases.users("cohort").tolist())
    latest = next(cases.since("wave", since), None)
    mild = [
        case
        for case in due
        if case.finding.kind != "cohort" and not case.finding.is_set and case.user not in in_cohort
    ]
    joining = _opened_together(mild, since)
    members = joining.union(latest.finding.users if latest else ())
    theirs = [case for case in mild if case.user in members]
    if not theirs:
        return []
    over = [case.finding.strength if case.finding.kind == "heavy_user" else 1 for case in theirs]
    typical = float(np.quantile(over, 0.75, method="lower"))
    strength = max(typical, latest.finding.strength) if latest else typical
    for case, own in zip(theirs, over, strict=True):
        case.in_wave = own < MEMBERS_OVER * strength
    present = {case.user for case in theirs}
    if latest and latest.ended is None and 2 * len(present) >= FEWEST_MEMBERS:
        wave = _described(seen, peaks, members, latest.finding.began, strength)
        worst = max(wave, latest.finding, key=lambda each: each.rate)
        return [replace(wave, rate=worst.rate, share=worst.share)]
    began = float(np.quantile([case.finding.began for case in theirs], 0.25))
    return [_described(seen, peaks, present, began, strength)] if joining else []


def _described(
    seen: Activity, peaks: Floats, users: set[int], began: float, strength: float
) -> Finding:
    rows = np.isin(seen.keys, np.array(list(users), np.uint64))
    rate = seen.cost_since(began, rows) / seen.seconds_since(began)
    share = seen.share(np.array(rate), seen.totals[rows].sum()).item()
    usual = usual_rate(seen, peaks[rows])
    return Finding("wave", tuple(sorted(users)), strength, began, rate, share, usual=usual)


def _opened_together(cases: Sequence[Case], since: float) -> set[int]:
    """Return the users with a case that has opened since then, if enough are of the same sort."""
    recent = [case for case in cases if case.detected > since]
    loops = {case.user for case in recent if case.finding.kind == "loop"}
    rates = {case.user for case in recent if case.finding.kind != "loop"}
    return {user for users in (loops, rates) if len(users) >= FEWEST_MEMBERS for user in users}
