"""The heavy threshold, and the verdict on each of the busiest users."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.decode.text import Keys
from crowdgauge.report import ActivityReport, TopUserReport
from crowdgauge.store.snapshot import key_array
from crowdgauge.store.summary import ActivitySummary, TopUser
from estimators import Estimate, Fit, heavy


class HeavyUsers(NamedTuple):
    """The busiest users, and how many users are above the threshold, in events a span."""

    top: tuple[TopUserReport, ...]
    threshold: float | None = None
    estimate: Estimate | None = None
    keys: Keys = key_array()  # of the flagged users, costliest first


def heavy_users(
    seen: ActivitySummary, fit: Fit, limit: float | None, config: Counting
) -> HeavyUsers:
    """Judge the busiest users by a fit whose unit of time is the observed span.

    The threshold is `limit`, or else comes from the crowd. A tiny crowd gives none, and then its
    users are listed but not flagged.
    """
    listed, attendance = _listed(seen.busiest, config), seen.attendance
    by_part = np.array([busy.by_part for busy in listed], np.int64)
    dispersion = heavy.dispersion(seen.sample.profile if seen.sample else seen.profile, attendance)
    conduct = heavy.conduct(by_part.reshape(len(listed), attendance.parts), attendance, dispersion)
    unknown: list[Any] = [None] * len(listed)
    sustained = unknown if conduct.sustained is None else conduct.sustained.tolist()
    stopped, exempt = conduct.stopped.tolist(), [busy.user in config.exempt for busy in listed]

    estimate, chances, flags = None, unknown, [False] * len(listed)
    threshold = heavy.outlier_rate(fit) if limit is None else limit
    if threshold is not None:
        estimate = fit.estimate_users_above(threshold)
        chances = heavy.heavy_probability(fit, conduct.counts, threshold, dispersion).tolist()
        # A burst's count says little about the user's rate, so it cannot put them on the list.
        eligible = [
            0.0 if steady is False or stop or excused else chance
            for chance, steady, stop, excused in zip(
                chances, sustained, stopped, exempt, strict=True
            )
        ]
        flags = heavy.discoveries(eligible, config.false_discovery_rate)
    names, events = [busy.user for busy in listed], [busy.events for busy in listed]
    top = map(TopUserReport, names, events, chances, sustained, flags, exempt, stopped)
    keys = key_array(*[busy.key for busy, flag in zip(listed, flags, strict=True) if flag])
    return HeavyUsers(tuple(top), threshold, estimate, keys)


def with_flags(
    report: ActivityReport, seen: ActivitySummary, keys: Collection[int]
) -> ActivityReport:
    """Flag the users with these keys too, if they are among the busiest and not exempt."""
    held = {busy.user for busy in seen.busiest if busy.key in keys}
    top = tuple(
        replace(user, flagged=True) if user.user in held and not user.exempt else user
        for user in report.top
    )
    return replace(report, top=top, flagged=tuple(user for user in top if user.flagged))


def _listed(busiest: tuple[TopUser, ...], config: Counting) -> list[TopUser]:
    """Choose the users to list. Exempt ones are shown, but use up none of the `top` places."""
    listed, places = [], config.top
    for busy in busiest:
        if not places:
            break
        listed.append(busy)
        places -= busy.user not in config.exempt
    return listed
