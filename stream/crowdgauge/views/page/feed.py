"""/page.json: the view that the page's address asks for, made from what the service published."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from crowdgauge.config.units import Duration
from crowdgauge.published import PublishedReports, ServiceStatus
from crowdgauge.quantities import Units
from crowdgauge.report import OF_ONE_USER, Incident, Records, Report
from crowdgauge.simulation.demo import DemoStatus
from crowdgauge.simulation.narration import Narration, narrate
from crowdgauge.views.api import status_of, without_ids
from crowdgauge.views.groups import GroupList
from crowdgauge.views.incident_list import IncidentList
from crowdgauge.views.page.frame import Page, heading_of, trail_of
from crowdgauge.views.panels.groups import groups_panel
from crowdgauge.views.panels.incidents import OF_THE_AUDIENCE
from crowdgauge.views.panels.parts import Notice, Panel, Span, Subject, View, name
from crowdgauge.views.panels.pipeline import (
    elsewhere_notices,
    pipeline_panel,
    source_notices,
    state_of,
)
from crowdgauge.views.panels.timeline import COLUMNS, row_of, timeline_panel
from crowdgauge.views.panels.user import user_panels
from crowdgauge.views.panels.views import incident_view, overview, user_view
from crowdgauge.views.user_figures import UserInWindow
from crowdgauge.views.users import look_up

_SPANS = ("1h", "6h", "1d", "7d", "35d")  # of the timeline
_POINTS, _GROUPS, _REMEMBERED = 360, 100, 32
_KINDS = ("incident", "user", "group")

T = TypeVar("T")


class _UntilNextRefit:
    """Keeps a few slow answers, since a page asks every second. Safe to use from any thread."""

    def __init__(self) -> None:
        self._kept: tuple[tuple[int, float | None], dict[Hashable, Any]] = (0, None), {}

    def get(self, published: PublishedReports, key: Hashable, make: Callable[[], T]) -> T:
        refit, answers = self._kept
        if refit != (id(published), published.made_at) or len(answers) > _REMEMBERED:
            _, answers = self._kept = (id(published), published.made_at), {}
        if key not in answers:
            answers[key] = make()
        return answers[key]  # type: ignore[no-any-return]


_ANSWERS = _UntilNextRefit()


def live_feed(now: ServiceStatus, query: Mapping[str, str], with_ids: bool) -> bytes:
    asked = {key: value for key, value in query.items() if value}
    return msgspec.json.encode(_Request(now, asked, with_ids).page())


class _Request:
    """A link to something that does not exist gets a notice that says so, above the overview."""

    def __init__(self, now: ServiceStatus, asked: Mapping[str, str], with_ids: bool) -> None:
        self._now, self._asked, self._with_ids = now, asked, with_ids
        self._status, self._notices = status_of(now), list[Notice]()
        self._astray = list[Notice]()
        incidents = IncidentList.of(now.published, with_ids)
        self._incident = incidents.with_id(asked.get("incident"))
        stream = self._chosen("stream", list(now.statuses))
        self._source = next(each for each in self._status.streams if each.name == stream)
        self._windows = list(map(str, now.configs[stream].windows))
        window = self._chosen("window", self._windows)
        nothing = Report(stream, window, None, Records.sum([]), None, None, True, None, None)
        report = self._published(stream, window, None) or nothing
        units = Units.of(now.configs[stream])
        # The demo's events are on a clock of their own.
        simulated = report.end if isinstance(now.statuses[stream], DemoStatus) else None
        self._subject = Subject(
            self._shown(report), units, incidents.shown, simulated or self._status.time
        )

    def page(self) -> Page:
        now, subject, whole = self._now, self._subject, self._subject.report
        state, notices = state_of(self._status, self._source, whole.old)
        self._notices += notices + source_notices(self._source, self._recent)
        source, narration = now.statuses[whole.stream], None
        if isinstance(source, DemoStatus):
            narration = narrate(source.story, whole)
        kind = next((each for each in _KINDS if each in self._asked), "")
        view = {"incident": self._of_incident, "user": self._of_user, "group": self._of_group}
        if not (shown := view[kind]() if kind else None):
            kind, shown = "", self._overview(narration)
        title, tone = heading_of(shown, whole.stream)
        has_users = whole.activity is not None
        return Page(
            view=shown,
            title=title,
            tone=tone,
            trail=trail_of(kind, self._asked.get(kind, "")),
            stream=whole.stream,
            window=whole.window,
            streams=list(now.statuses),
            windows=self._windows,
            state=state,
            pulse=self._pulse(),
            time=subject.units.time(self._status.time, "%a %Y-%m-%d %H:%M:%S %Z"),
            has_users=has_users,
            ids_withheld=has_users and not self._with_ids,
            awaits_token=self._awaits_token,
            astray=self._astray,
            narration=narration,
        )

    @property
    def _awaits_token(self) -> bool:
        """Without the token, an alert's id for an incident of users is not known."""
        unknown = "incident" in self._asked and not self._incident
        return not self._with_ids and (unknown or "user" in self._asked)

    @property
    def _recent(self) -> Records | None:
        return self._now.published.recent_records.get(self._source.name)

    def _pulse(self) -> str:
        subject = self._subject
        if (newest := self._now.published.newest.get(subject.report.stream)) is None:
            return "No events yet"
        is_recent = (subject.now or 0) - newest < 3600
        return f"Last event {subject.ago(newest) if is_recent else subject.units.time(newest)}"

    def _chosen(self, key: str, offered: list[str]) -> str:
        """Return the stream or window that is asked for, or the incident's, or else the first."""
        asked = self._asked.get(key, getattr(self._incident, key, offered[0]))
        if asked in offered:
            return asked
        text = "The link names ", name(asked), ". This is ", name(offered[0]), " instead."
        self._astray.append(Notice("warn", f"There is no such {key}.", text))
        return offered[0]

    def _published(self, *place: str | None) -> Report | None:
        reports = self._now.published.reports
        return next((r for r in reports if (r.stream, r.window, r.group) == place), None)

    def _shown(self, report: Report) -> Report:
        return report if self._with_ids else without_ids(report)

    def _overview(self, narration: Narration | None) -> View:
        now, status = self._now, self._status
        elsewhere = elsewhere_notices(status, self._source.name, now.published.recent_records)
        return overview(
            self._subject,
            self._notices + elsewhere,
            timeline=self._timeline(),
            groups=self._groups(),
            source=pipeline_panel(status, self._source, self._recent, now.deliveries),
            truth=narration.truth if narration else None,
        )

    def _of_incident(self) -> View | None:
        if not (incident := self._incident):
            if not self._awaits_token:
                text = "It may be older than those that are kept, or from before a restart."
                self._astray.append(Notice("warn", "That incident is not known.", text))
            return None
        theirs: Iterable[Panel] = ()
        has_one_user = incident.kind in OF_ONE_USER and incident.users
        if has_one_user and (found := self._look_up(incident.users[0])):
            theirs = user_panels(*found, self._subject)
        groups = self._groups() if incident.kind in OF_THE_AUDIENCE else None
        timeline = self._timeline(incident)
        return incident_view(self._subject, self._notices, incident, theirs, timeline, groups)

    def _of_user(self) -> View | None:
        if not self._with_ids:
            return None
        if not (self._subject.report.activity and (found := self._look_up(self._asked["user"]))):
            text = "The stream has no figures on users."
            self._astray.append(Notice("warn", "That user cannot be looked up.", text))
            return None
        return user_view(self._subject, self._notices, *found)

    def _look_up(self, typed: str) -> tuple[str, UserInWindow] | None:
        """Return the id as reports spell it, and what the window holds of that user."""
        now, place = self._now, (self._subject.report.stream, self._subject.report.window)

        reply = _ANSWERS.get(
            now.published, ("user", place, typed), lambda: look_up(now, typed.encode(), *place)
        )
        return (reply.user, reply.windows[0]) if reply else None

    def _of_group(self) -> View | None:
        whole, group = self._subject.report, self._asked["group"]
        if not self._now.configs[whole.stream].group_by:
            self._astray.append(Notice("warn", "There is no such group.", "This stream has none."))
            return None
        place = whole.stream, whole.window, group
        report = self._published(*place)
        if not report or (report.activity and not report.activity.curves):
            fitted = self._now.fit_group(group)
            report = next((r for r in fitted if (r.stream, r.window, r.group) == place), report)
        if not report:
            text = name(group), f" has none {self._subject.period}."
            self._notices.append(Notice("warn", "The group has no events.", text))
            report = replace(whole, group=group, activity=None, symbols=None)
        return overview(self._subject.about(self._shown(report)), self._notices)

    def _groups(self) -> Panel | None:
        published, whole = self._now.published, self._subject.report
        place, search = (whole.stream, whole.window), self._asked.get("search", "")
        census = next((c for c in published.censuses if (c.stream, c.window.window) == place), None)
        is_grouped = self._now.configs[whole.stream].group_by
        if not census or not is_grouped or not (whole.activity or whole.symbols):
            return None
        groups, given = GroupList.of(published, census), (IncidentList.of(published), search)
        by_size, by_change = _ANSWERS.get(
            published,
            ("groups", place, search),
            lambda: [groups.page(*given, order, slice(0, _GROUPS)) for order in (False, True)],
        )
        return groups_panel(self._subject, by_size, by_change)

    def _timeline(self, incident: Incident | None = None) -> Panel | None:
        report, now = self._subject.report, self._now
        if report.end is None or not (report.activity or report.symbols):
            return None
        past = _ANSWERS.get(now.published, "past", now.past).get((report.stream, report.window))
        if past is None:
            return None
        length = Duration(report.window).seconds
        needed = min(24 * length, max(6 * length, 86400))  # a day, within 6 to 24 windows
        if incident:
            needed = max(needed, 1.2 * (report.end - incident.began))
        spans = [each for each in _SPANS if Duration(each).seconds > 2 * length] or [_SPANS[-1]]
        span = self._asked.get("span")
        if span not in spans:
            span = next((each for each in spans if Duration(each).seconds >= needed), spans[-1])
        # A window that is not yet full would look like a drop.
        latest = {} if report.partial else dict(zip(COLUMNS, row_of(report), strict=True))
        order = np.flatnonzero(past["end"] < report.end)
        order = order[past["end"][order].argsort()]
        rows = {key: np.append(past[key][order], latest.get(key, math.nan)) for key in past}
        choices = [Span(each, "badge" if each == span else "", to={"span": each}) for each in spans]
        since = report.end - Duration(span).seconds
        marked = [incident] if incident else self._subject.own_incidents
        return timeline_panel(self._subject, rows, (since, report.end), _POINTS, marked, choices)
