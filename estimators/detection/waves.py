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
    known = set(seen.keys[peaks > 0].tolist()) if mild else set()
    joining = _opened_together(mild, since, known)
    members = joining.union(latest.finding.users if latest else ())
    theirs = _of(mild, members)
    if not theirs:
        return []
    # A common cause can take regulars far over the limit. Newcomers who go that far are scrapers.
    strength, regulars = latest.finding.strength if latest else 1.0, _of(theirs, known)
    if len(regulars) >= FEWEST_MEMBERS:
        typical = np.quantile([_times_over(case) for case in regulars], 0.75, method="lower")
        strength = max(strength, float(typical))
    for case in theirs:
        case.in_wave = _times_over(case) < MEMBERS_OVER * strength
    present = {case.user for case in theirs}
    if latest and latest.ended is None and 2 * len(present) >= FEWEST_MEMBERS:
        wave = _described(seen, peaks, members, latest.finding.began, strength)
        worst = max(wave, latest.finding, key=lambda each: each.rate)
        return [replace(wave, rate=worst.rate, share=worst.share)]
    began = float(np.quantile([case.finding.began for case in theirs], 0.25))
    speaks_for_any = joining and any(case.in_wave and not case.announced for case in theirs)
    return [_described(seen, peaks, present, began, strength)] if speaks_for_any else []


def _of(cases: Sequence[Case], users: set[int]) -> list[Case]:
    return [case for case in cases if case.user in users]


def _times_over(case: Case) -> float:
    return case.finding.strength if case.finding.kind == "heavy_user" else 1.0


def _described(
    seen: Activity, peaks: Floats, users: set[int], began: float, strength: float
) -> Finding:
    rows = np.isin(seen.keys, np.array(list(users), np.uint64))
    rate = seen.cost_since(began, rows) / seen.seconds_since(began)
    share = seen.share(rate, seen.totals[rows].sum()).item()
    usual = usual_rate(seen, peaks[rows])
    return Finding("wave", tuple(sorted(users)), strength, began, rate, share, usual=usual)


def _opened_together(cases: Sequence[Case], since: float, known: set[int]) -> set[int]:
    """Return the users with a case that has opened since then, if enough are of the same sort.

    The `known` must be enough by themselves, so that a run of new ids cannot hide a leaked key.
    """
    recent, together = [case for case in cases if case.detected > since], set()
    for of_loops in (True, False):
        users = {case.user for case in recent if (case.finding.kind == "loop") == of_loops}
        users = users if len(users & known) >= FEWEST_MEMBERS else users - known
        together |= users if len(users) >= FEWEST_MEMBERS else set()
    return together
