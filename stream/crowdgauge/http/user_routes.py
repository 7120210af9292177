"""The routes that name users, and so need the token."""

from http import HTTPStatus
from urllib.parse import unquote_to_bytes

from crowdgauge.http.reply import Reply
from crowdgauge.http.report_routes import NO_WINDOW, WindowQuery
from crowdgauge.http.route import JSON, Request, Route, as_json, refusal
from crowdgauge.views.users import UserReply, user_reply

USERS_PATH = "/api/v1/users/"
_NO_USER = "no window and no incident has that user"


def _user(request: Request, query: WindowQuery) -> Reply:
    """Any user: their events, cost, rank, activity, groups, verdict and incidents."""
    published = request.now.published
    streams = {r.stream for r in published.reports if query.covers(r.stream, r.window)}
    if not streams:
        return refusal(HTTPStatus.NOT_FOUND, NO_WINDOW)
    typed = unquote_to_bytes(request.rest.encode("latin-1", "replace"))  # as the server read it
    reply = user_reply(request.now.look_up(typed, streams), published, query.covers)
    if reply.partial or reply.incidents or any(w.verdict != "absent" for w in reply.windows):
        return as_json(reply)
    return refusal(HTTPStatus.NOT_FOUND, _NO_USER)


ROUTES = (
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
