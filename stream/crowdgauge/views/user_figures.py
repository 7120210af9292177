"""What snapshots say of one user: their cost, rank, activity, groups and actions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.report import Report
from crowdgauge.store.groups import NO_GROUP
from crowdgauge.store.sampling import in_sample
from crowdgauge.store.snapshot import OTHER, WHOLE, WatchedUsers, WindowSnapshot, key_array

Verdict = Literal[
    "heavy_user", "loop", "user_surge", "cohort", "exempt", "normal", "absent", "unknown"
]


MOST_GROUPS = 100  # of one user's, the costliest
_UNNAMED = "(other)"  # an action whose name was not kept


class UserStep(Struct, frozen=True):
    start: float
    events: int
    weight: float | None


class UserInGroup(Struct, frozen=True):
    group: str
    events: int
    weight: float | None


class UserInWindow(Struct, frozen=True, kw_only=True):
    """Rates are in cost a second, and `share` is of the window's cost. Rank 1 is the costliest."""

    stream: str
    window: str
    start: float | None
    end: float | None
    partial: bool
    old: bool
    verdict: Verdict
    events: int = 0
    weight: float | None = None
    share: float | None = None
    rate: float | None = None
    limit: float | None = None
    heavy_probability: float | None = None
    rank: int | None = None
    rank_is_exact: bool = False
    users_seen: int | None = None
    first_seen: float | None = None
    last_seen: float | None = None
    step_seconds: float | None = None
    activity: Sequence[UserStep] = ()
    groups: Sequence[UserInGroup] = ()
    actions: dict[str, int] | None = None
    transitions: dict[str, dict[str, int]] | None = None


def figures_of(
    parts: Sequence[WindowSnapshot], key: int, whole: Report, config: Counting
) -> UserInWindow:
    """Return what the counts alone say of a user, from snapshots of different partitions."""
    user, end = key_array(key), max((each.end or 0 for each in parts), default=0)
    # As in a merge, a part that ended before the window began is left out.
    parts = [p for p in parts if p.end is not None and p.end > end - p.ring.length]
    # Sampling keeps all the events only of those in the sample.
    short = any(p.groups.sampled[0] and not in_sample(user, p.groups.level[:1])[0] for p in parts)
    found = UserInWindow(
        stream=whole.stream,
        window=whole.window,
        start=whole.start,
        end=whole.end,
        partial=whole.partial or short,
        old=whole.old,
        verdict="unknown" if short else "absent",
        limit=whole.activity.heavy_rate if whole.activity else None,
        users_seen=whole.activity.users_seen if whole.activity else None,
    )
    rows = WatchedUsers.joined([WatchedUsers(), *(p.watched[p.watched.key == user] for p in parts)])
    if not len(own := rows[rows.group == WHOLE]):
        return found
    weighted, ring, cost = parts[0].weighted, parts[0].ring, float(own.cost.sum())
    holding = [each for each in parts if user[0] in each.watched.key]
    start = min(p.start or 0 for p in holding)
    start = min(start, max(min(p.start or 0 for p in parts), ring.start_of(ring.oldest_at(end))))
    dated, total = not any(p.undated for p in parts), sum(float(p.groups.cost[0]) for p in parts)
    groups = _groups(rows[rows.group > OTHER], weighted)
    own_limit = config.limits.get(groups[0].group) if groups else None
    actions, transitions = _steps(holding, key)
    return replace(
        found,
        start=start / SECOND if dated else None,
        end=end / SECOND,
        verdict="normal",
        events=int(own.count.sum()),
        weight=cost if weighted else None,
        share=cost / total if total else None,
        rate=cost * SECOND / (end - start) if dated and end > start else None,
        limit=own_limit.per_second if own_limit else found.limit,
        first_seen=int(own.first.min()) / SECOND,
        last_seen=int(own.last.max()) / SECOND,
        step_seconds=ring.length / ring.panes / SECOND,
        activity=_activity(holding, key, range(ring.pane_of(start), ring.pane_of(end) + 1)),
        groups=groups,
        actions=actions,
        transitions=None if any(each.unordered for each in parts) else transitions,
    )


def _activity(parts: Sequence[WindowSnapshot], key: int, panes: range) -> list[UserStep]:
    events, costs = Counter[int](), defaultdict[int, float](float)
    for rows in (each.user_panes for each in parts):
        rows = rows[(rows.key == np.uint64(key)) & (rows.group == WHOLE)]
        for pane, count, cost in zip(rows.pane.tolist(), rows.count, rows.cost, strict=True):
            events[pane] += int(count)
            costs[pane] += float(cost)
    ring, weighted = parts[0].ring, parts[0].weighted
    return [
        UserStep(ring.start_of(pane) / SECOND, events[pane], costs[pane] if weighted else None)
        for pane in panes
    ]


def _groups(rows: WatchedUsers, weighted: bool) -> list[UserInGroup]:
    rows = rows.reduced(rows.group, count=np.add, cost=np.add)
    rows = rows[np.lexsort((rows.group, -rows.cost))[:MOST_GROUPS]]
    columns = rows.group_name.strings(), rows.count.tolist(), rows.cost.tolist()
    return [
        UserInGroup(name or NO_GROUP, events, cost if weighted else None)
        for name, events, cost in zip(*columns, strict=True)
    ]


def _steps(
    parts: Sequence[WindowSnapshot], key: int
) -> tuple[dict[str, int] | None, dict[str, dict[str, int]] | None]:
    """Return the user's actions and transitions, the commonest first, if they are counted."""
    actions, pairs = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for part in parts:
        names = dict(zip(part.step_names.key.tolist(), part.step_names.name.strings(), strict=True))
        rows = part.user_steps[part.user_steps.user == np.uint64(key)]
        columns = rows.previous.tolist(), rows.symbol.tolist(), rows.by_age.sum(axis=1).tolist()
        for previous, symbol, count in (row for row in zip(*columns, strict=True) if row[2]):
            actions[name := names.get(symbol) or _UNNAMED] += count
            if previous != OTHER:
                pairs[names.get(previous) or _UNNAMED][name] += count
    if not actions:
        return None, None
    return dict(actions.most_common()), {a: dict(after.most_common()) for a, after in pairs.items()}


def ranked(found: UserInWindow, window: WindowSnapshot, key: int, report: Report) -> UserInWindow:
    """Rank a user by a merged window's costliest users, and below those by its histogram."""
    if not found.events:
        return found
    cost, whole = found.events if found.weight is None else found.weight, key_array(WHOLE)
    top, exact = window.top.of_groups(whole), not window.groups.sampled[0]
    costlier = int(np.count_nonzero((top.cost > cost) & (top.key != np.uint64(key))))
    if np.uint64(key) in top.key or cost >= top.cost.min(initial=np.inf):
        return replace(found, rank=1 + costlier, rank_is_exact=exact)
    if window.weighted:
        bins = window.costs.of_groups(whole)
        above, exact = int(bins.users[bins.cost > cost * bins.users].sum()), False
    else:
        profile = report.activity.profile if report.activity else {}
        above = sum(users for count, users in profile.items() if count > cost)
    return replace(found, rank=1 + max(costlier, above), rank_is_exact=exact)
