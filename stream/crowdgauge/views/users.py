"""/api/v1/users/ID: one user in each window, and the incidents that name them."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.published import ServiceStatus
from crowdgauge.report import Incident, Report
from crowdgauge.store.snapshot import WindowSnapshot
from crowdgauge.tasks.look_up import UserTrace, readings
from crowdgauge.views.incident_list import IncidentList
from crowdgauge.views.user_figures import UserInWindow, Verdict, figures_of, ranked

_GRAVEST_FIRST: tuple[Verdict, ...] = "heavy_user", "loop", "user_surge", "cohort"


class UserReply(Struct, frozen=True):
    """If it is `partial`, some replica did not answer in time, and the figures may be short."""

    user: str
    partial: bool
    windows: list[UserInWindow]
    incidents: list[Incident]


def look_up(
    now: ServiceStatus, typed: bytes, stream: str | None = None, window: str | None = None
) -> UserReply | None:
    """Look up an id in a service, which may wait. Return None for an unknown stream or window."""
    published = now.published
    censuses = [
        each
        for each in published.censuses
        if stream in (None, each.stream) and window in (None, each.window.window)
    ]
    streams = {
        each.stream for each in censuses
    } & now.configs.keys()  # A reload may have ended one.
    traces = {each.stream: each for each in now.look_up(typed, streams)}
    if not (censuses := [each for each in censuses if each.stream in traces]):
        return None
    incidents = [
        replace(each, users=(trace.user,))
        for trace in traces.values()
        for each in IncidentList.of(published).naming(trace.stream, trace.user)
    ]
    windows = []
    for each in censuses:
        trace, place = traces[each.stream], (each.stream, each.window.window)
        reports = [r for r in published.reports if (r.stream, r.window) == place]
        windows.append(_traced(trace, each.window, reports, incidents, now.configs[each.stream]))
    user = traces[max(windows, key=lambda each: each.events).stream].user
    return UserReply(user, any(each.partial for each in traces.values()), windows, incidents)


def user_in_window(
    window: WindowSnapshot,
    user: str,
    whole: Report,
    incidents: Iterable[Incident],
    config: Counting,
) -> UserInWindow:
    """Describe one of the users that a merged snapshot watches."""
    keys = list(readings(user.encode(), config.ipv6_prefix))
    key = next((key for key in keys if np.uint64(key) in window.watched.key), keys[0])
    found = figures_of([window], key, whole, config)
    return _judged(ranked(found, window, key, whole), user, [whole], incidents, config)


def _traced(
    trace: UserTrace,
    census: WindowSnapshot,
    reports: Sequence[Report],
    incidents: Iterable[Incident],
    config: Counting,
) -> UserInWindow:
    """Add up the tasks' answers. Their ranks add up too, unless some user is in two of them."""
    answers = trace.answers.get(census.window, ())
    found = figures_of([each.window for each in answers], trace.key, reports[0], config)
    costlier = [each.costlier for each in answers]
    spans = census.unordered or sum(len(each.window.watched) > 0 for each in answers) > 1
    if spans or trace.partial or None in costlier:
        found = replace(ranked(found, census, trace.key, reports[0]), rank_is_exact=False)
    elif found.events:
        rank, sampled = 1 + sum(filter(None, costlier)), bool(census.groups.sampled[0])
        found = replace(found, rank=rank, rank_is_exact=True)
        found = ranked(found, census, trace.key, reports[0]) if sampled else found
    if spans:
        found = replace(found, transitions=None)
    if trace.partial:
        found = replace(
            found, partial=True, share=None, verdict=found.verdict if found.events else "unknown"
        )
    return _judged(found, trace.user, reports, incidents, config)


def _judged(
    found: UserInWindow,
    user: str,
    reports: Sequence[Report],
    incidents: Iterable[Incident],
    config: Counting,
) -> UserInWindow:
    """Add the verdict. `reports` are of the window, with the whole stream's first."""
    activities = [each.activity for each in reports if each.activity]
    rows = [row for each in activities for row in (*each.flagged, *each.top) if row.user == user]
    kinds = {
        e.kind for e in incidents if (e.stream, e.ended) == (found.stream, None) and user in e.users
    }
    kinds |= {"heavy_user" for row in rows if row.flagged}
    otherwise = "exempt" if found.events and config.is_exempt(user) else found.verdict
    return replace(
        found,
        verdict=next((kind for kind in _GRAVEST_FIRST if kind in kinds), otherwise),
        heavy_probability=rows[0].heavy_probability if rows else None,
        users_seen=max(found.users_seen or 0, found.rank or 0) or found.users_seen,
    )
