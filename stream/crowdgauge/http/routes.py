"""Finds the route of each request, and answers for the process itself: metrics, probes, page."""

from http import HTTPStatus
from typing import Any

from msgspec.structs import asdict

from crowdgauge.errors import UserError
from crowdgauge.http import openapi, report_routes, user_routes
from crowdgauge.http.access import token_needed
from crowdgauge.http.reply import RenderCache, Reply
from crowdgauge.http.route import JSON, TEXT, OpenQuery, Query, Request, Route, as_json, refusal
from crowdgauge.published import ServiceStatus
from crowdgauge.views import metrics
from crowdgauge.views.api import StatusReply, status_of
from crowdgauge.views.page.document import live_document
from crowdgauge.views.page.feed import live_feed

# These compute nothing, and are answered on the server's event loop. Any other path may be slow.
INSTANT_PATHS = ("/metrics", "/-/healthy", "/-/ready")

_REPORT_METRICS = RenderCache[bytes](lambda rendered: rendered)


def answer(target: str, now: ServiceStatus, with_ids: bool, accept: str = "") -> Reply:
    """Return the reply to `target`, which is a path and perhaps a query. Any thread may call."""
    path, _, query = target.partition("?")
    for route in (*API, *_PAGE):
        if (rest := route.rest_of(path)) is None:
            continue
        if route.needs_token and not with_ids:
            return token_needed(prompt=False)
        if route.needs_health and now.faults:
            return _health("healthy", list(now.faults))
        try:
            return route.answer(Request(now, with_ids, accept, rest), route.parsed(query))
        except UserError as error:
            return refusal(HTTPStatus.BAD_REQUEST, str(error))
    return refusal(HTTPStatus.NOT_FOUND, "not found")


def _status(request: Request, _: Query) -> Reply:
    """How each stream is being read: its lag, its problems and its rejected records."""
    return as_json(status_of(request.now))


def _openapi(_request: Request, _: Query) -> Reply:
    """This description of the API."""
    return as_json(openapi.document(API))


def _metrics(request: Request, _: Query) -> Reply:
    """The metrics, for Prometheus. They hold no user id."""
    reports = _REPORT_METRICS.get(request.now.published.report_metrics)
    process = metrics.render_process(request.now)
    return Reply(HTTPStatus.OK, process, metrics.CONTENT_TYPE, shared=reports)


def _healthy(request: Request, _: Query) -> Reply:
    """Whether the process works. It never needs the token."""
    return _health("healthy", list(request.now.faults))


def _ready(request: Request, _: Query) -> Reply:
    """Whether every stream has caught up. It never needs the token."""
    return _health("ready", request.now.not_ready)


def _health(state: str, reasons: list[str]) -> Reply:
    if reasons:
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"not {state}", *reasons)
    return Reply(HTTPStatus.OK, f"{state}\n".encode())


def _page(_request: Request, _: Query) -> Reply:
    page = live_document()
    headers = (("Content-Security-Policy", page.policy),)
    return Reply(HTTPStatus.OK, page.html, "text/html; charset=utf-8", headers)


class _FeedQuery(OpenQuery, frozen=True):
    stream: str = ""
    window: str = ""
    incident: str = ""
    user: str = ""
    group: str = ""
    span: str = ""  # of the timeline
    search: str = ""  # among the groups


def _feed(request: Request, query: _FeedQuery) -> Reply:
    return Reply(HTTPStatus.OK, live_feed(request.now, asdict(query), request.with_ids), JSON)


API: tuple[Route, ...] = (
    *report_routes.ROUTES,
    *user_routes.ROUTES,
    Route("/api/v1/status", _status, {JSON: StatusReply}),
    Route("/api/v1/openapi.json", _openapi, {JSON: dict[str, Any]}),
    Route("/metrics", _metrics, {metrics.CONTENT_TYPE: str}),
    Route("/-/healthy", _healthy, {TEXT: str}, needs_health=True),
    Route("/-/ready", _ready, {TEXT: str}, refusals={503: "not ready, with the reasons"}),
)
_PAGE = Route("/", _page, {}), Route("/page.json", _feed, {}, _FeedQuery)
