"""/api/v1/users/ID: one user in each window, and the incidents that name them."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.published import PublishedReports
from crowdgauge.report import Incident
from crowdgauge.tasks.look_up import UserTrace

Verdict = Literal[
    "heavy_user", "loop", "user_surge", "cohort", "exempt", "normal", "absent", "unknown"
]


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


class UserReply(Struct, frozen=True):
    """If it is `partial`, some replica did not answer in time, and the figures may be short."""

    user: str
    partial: bool
    windows: list[UserInWindow]
    incidents: list[Incident]


def user_reply(
    traces: Sequence[UserTrace], published: PublishedReports, asked: Callable[[str, str], bool]
) -> UserReply:
    names = {trace.stream: trace.user for trace in traces}
    incidents = [
        replace(each, users=(names[each.stream],))
        for each in published.incidents
        if names.get(each.stream) in each.users
    ]
    windows = [
        UserInWindow(
            stream=r.stream,
            window=r.window,
            start=r.start,
            end=r.end,
            partial=r.partial,
            old=r.old,
            verdict="unknown",
        )
        for r in published.reports
        if r.group is None and asked(r.stream, r.window)
    ]
    return UserReply(traces[0].user, any(each.partial for each in traces), windows, incidents)
