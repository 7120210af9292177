"""The routes that tell of streams and groups: estimates, incidents, history, groups and advice."""

import math
import re
from functools import partial
from http import HTTPStatus
from typing import Annotated, Literal

from msgspec import Meta

from crowdgauge.config.units import SECOND, Rate
from crowdgauge.decode.typed_time import typed_time
from crowdgauge.errors import UserError
from crowdgauge.http.reply import RenderCache, Reply
from crowdgauge.http.route import JSON, OpenQuery, Query, Request, Route, as_json, refusal
from crowdgauge.published import PublishedReports
from crowdgauge.views import spreadsheet
from crowdgauge.views.advice import AdviceReply, advice_of
from crowdgauge.views.api import EstimatesReply, render_json
from crowdgauge.views.groups import GroupList, GroupsReply
from crowdgauge.views.incident_list import IncidentList, IncidentsReply
from crowdgauge.views.past import HistoryReply, history_of, past_as_csv

MOST_GROUPS = 1000  # on one page
NO_WINDOW = "there is no such stream or window"
_NO_GROUP = "no window has events of that group"
_TIME = "epoch seconds or an ISO 8601 time"


class WindowQuery(Query, frozen=True):
    stream: Annotated[str | None, Meta(description="a stream's name")] = None
    window: Annotated[str | None, Meta(description="a window, as the settings spell it")] = None

    def covers(self, stream: str, window: str) -> bool:
        return self.stream in (None, stream) and self.window in (None, window)


def _shown_to(request: Request) -> IncidentList:
    """An incident's `id` is made from its user's, so without the token it cannot even be tried."""
    return IncidentList.of(request.now.published, request.with_ids)


def _all_estimates(published: PublishedReports, with_ids: bool) -> bytes:
    return render_json(published.reports, with_ids, published.incidents)


_ESTIMATES = {ids: RenderCache(partial(_all_estimates, with_ids=ids)) for ids in (False, True)}


class _EstimatesQuery(OpenQuery, frozen=True):
    group: Annotated[str | None, Meta(description="any group, whose reports alone are given")] = (
        None
    )


def _estimates(request: Request, query: _EstimatesQuery) -> Reply:
    """The report of each stream, window and large group, and the incidents."""
    now, with_ids = request.now, request.with_ids
    if query.group is None:
        return Reply(HTTPStatus.OK, b"", JSON, shared=_ESTIMATES[with_ids].get(now.published))
    if not (reports := now.reports_on(query.group)):
        return refusal(HTTPStatus.NOT_FOUND, _NO_GROUP)
    incidents = (each for each in _shown_to(request).shown if each.group == query.group)
    return Reply(HTTPStatus.OK, render_json(reports, with_ids, incidents), JSON)


class _IncidentsQuery(OpenQuery, frozen=True):
    id: Annotated[str | None, Meta(description="the id of the one incident to give")] = None


def _incidents(request: Request, query: _IncidentsQuery) -> Reply:
    """The incidents, open and recent."""
    shown = _shown_to(request)
    if query.id is None:
        return Reply(HTTPStatus.OK, shown.json, JSON)
    found = shown.with_id(query.id)
    return as_json(IncidentsReply([found] if found else []))


class _HistoryQuery(WindowQuery, frozen=True):
    since: Annotated[str | None, Meta(description=_TIME)] = None
    until: Annotated[str | None, Meta(description=_TIME)] = None
    format: Annotated[Literal["json", "csv"], Meta(description="json or csv")] = "json"


def _history(request: Request, query: _HistoryQuery) -> Reply:
    """Each window's past figures, with what was usual and what was forecast."""
    since, until = _time("since", query.since, -math.inf), _time("until", query.until, math.inf)
    past = {place: table for place, table in request.now.past().items() if query.covers(*place)}
    if not past:
        return refusal(HTTPStatus.NOT_FOUND, NO_WINDOW)
    if query.format == "csv":
        return Reply(HTTPStatus.OK, past_as_csv(past, since, until), spreadsheet.CONTENT_TYPE)
    return as_json(history_of(past, since, until))


def _time(name: str, text: str | None, unbounded: float) -> float:
    if text is None:
        return unbounded
    # A query turns the + of a zone into a space, unless the client has escaped it.
    return typed_time(name, re.sub(r"(:\d\d) (?=\d)", r"\1+", text)) / SECOND


class _GroupsQuery(WindowQuery, frozen=True):
    q: Annotated[str, Meta(description="a part of the name, in any case")] = ""
    sort: Annotated[Literal["size", "change"], Meta(description="size or change")] = "size"
    limit: Annotated[
        int, Meta(description=f"the length of a page, 1 to {MOST_GROUPS}", ge=1, le=MOST_GROUPS)
    ] = 50
    offset: Annotated[int, Meta(description="how many groups to skip", ge=0, le=2**31)] = 0


def _groups(request: Request, query: _GroupsQuery) -> Reply:
    """One window's groups, ranked by their cost, or by how far their users are from usual."""
    published = request.now.published
    asked = [each for each in published.censuses if query.covers(each.stream, each.window.window)]
    if not asked:
        return refusal(HTTPStatus.NOT_FOUND, NO_WINDOW)
    census = max(asked, key=lambda each: bool(len(each.window.sizes) or each.usual))
    groups, page = GroupList.of(published, census), slice(query.offset, query.offset + query.limit)
    return as_json(groups.page(_shown_to(request), query.q, query.sort == "change", page))


class _AdviceQuery(WindowQuery, frozen=True):
    limit: Annotated[str | None, Meta(description="a limit to try, such as 500/h")] = None
    group: Annotated[str | None, Meta(description="any group, in place of the stream")] = None


def _advice(request: Request, query: _AdviceQuery) -> Reply:
    """What a rate limit would have done in each window: the users hit and the traffic shed."""
    try:
        limit = None if query.limit is None else Rate(query.limit).per_second
    except ValueError as error:
        raise UserError(f"limit: {error}") from None
    now, group = request.now, query.group
    reports = now.published.reports if group is None else now.reports_on(group)
    if not (asked := [r for r in reports if r.group == group and query.covers(r.stream, r.window)]):
        return refusal(HTTPStatus.NOT_FOUND, NO_WINDOW if reports else _NO_GROUP)
    effects = {} if limit is None else now.try_limit(limit, group)
    return as_json(AdviceReply([advice_of(r, effects.get((r.stream, r.window))) for r in asked]))


ROUTES = (
    Route(
        "/api/v1/estimates", _estimates, {JSON: EstimatesReply}, _EstimatesQuery, {404: _NO_GROUP}
    ),
    Route(
        "/api/v1/incidents", _incidents, {JSON: IncidentsReply}, _IncidentsQuery, needs_health=True
    ),
    Route(
        "/api/v1/history",
        _history,
        {JSON: HistoryReply, spreadsheet.CONTENT_TYPE: str},
        _HistoryQuery,
        {404: NO_WINDOW},
        needs_health=True,
    ),
    Route(
        "/api/v1/groups",
        _groups,
        {JSON: GroupsReply},
        _GroupsQuery,
        {404: NO_WINDOW},
        needs_health=True,
    ),
    Route(
        "/api/v1/advice",
        _advice,
        {JSON: AdviceReply},
        _AdviceQuery,
        {404: "there is no such stream, window or group"},
        needs_health=True,
    ),
)
