"""The routes that name users, and so need the token."""

from http import HTTPStatus
from typing import Annotated, Literal
from urllib.parse import unquote_to_bytes

from msgspec import Meta

from crowdgauge.http.reply import Reply, prefers_text
from crowdgauge.http.report_routes import NO_WINDOW, WindowQuery
from crowdgauge.http.route import JSON, TEXT, Query, Request, Route, as_json, refusal
from crowdgauge.views.flagged import FlaggedReply, flagged_users, one_a_line
from crowdgauge.views.users import UserReply, look_up

USERS_PATH = "/api/v1/users/"
_NO_STREAM = "there is no such stream"
_NO_USER = "no window and no incident has that user"


class _FlaggedQuery(Query, frozen=True):
    stream: Annotated[str | None, Meta(description="a stream's name")] = None
    kind: Annotated[
        tuple[Literal["heavy_user", "user_surge", "cohort", "loop"], ...],
        Meta(description="user_surge, cohort or loop, whose users are added; it may be repeated"),
    ] = ()


def _flagged(request: Request, query: _FlaggedQuery) -> Reply:
    """The users who are flagged now, for a limiter. As plain text, one id on each line."""
    now = request.now
    if not (streams := [name for name in now.statuses if query.stream in (None, name)]):
        return refusal(HTTPStatus.NOT_FOUND, _NO_STREAM)
    old = {each.stream for each in now.published.reports if each.group is None and each.old}
    behind = (name for name in streams if name in old and not now.statuses[name].caught_up)
    # An empty list would let everyone in.
    if reasons := now.not_ready_for(streams) or [f"stream {name}: far behind" for name in behind]:
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "not ready", *reasons)
    flagged = flagged_users(now.published, streams, query.kind)
    if prefers_text(request.accept):
        return Reply(HTTPStatus.OK, one_a_line(flagged))
    return as_json(FlaggedReply(flagged))


def _user(request: Request, query: WindowQuery) -> Reply:
    """Any user: their events, cost, rank, activity, groups, verdict and incidents."""
    typed = unquote_to_bytes(request.rest)
    if not (reply := look_up(request.now, typed, query.stream, query.window)):
        return refusal(HTTPStatus.NOT_FOUND, NO_WINDOW)
    if reply.partial or reply.incidents or any(w.verdict != "absent" for w in reply.windows):
        return as_json(reply)
    return refusal(HTTPStatus.NOT_FOUND, _NO_USER)


ROUTES = (
    Route(
        "/api/v1/flagged",
        _flagged,
        {JSON: FlaggedReply, TEXT: str},
        _FlaggedQuery,
        {404: _NO_STREAM, 503: "it cannot tell now; keep the last list"},
        needs_token=True,
    ),
    Route(
        USERS_PATH + "{id}",
        _user,
        {JSON: UserReply},
        WindowQuery,
        {404: f"{NO_WINDOW}, or {_NO_USER}"},
        needs_token=True,
        needs_health=True,
    ),
)
