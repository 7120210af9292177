"""The saved report: as many views as fit in one file, each made as the service would make it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from crowdgauge.config.units import Duration
from crowdgauge.report import OF_ONE_USER, Incident, Report
from crowdgauge.views.page.frame import Page, clipped, heading_of, trail_of
from crowdgauge.views.panels.finished import Finished
from crowdgauge.views.panels.incidents import MOST_LISTED
from crowdgauge.views.panels.parts import Panel, View, badge
from crowdgauge.views.panels.timeline import COLUMNS, Rows, row_of, timeline_panel
from crowdgauge.views.panels.user import user_panels
from crowdgauge.views.panels.views import incident_view, overview, user_view
from crowdgauge.views.user_figures import UserInWindow
from crowdgauge.views.users import user_in_window

MOST_BYTES = 4 * 2**20  # of views; the overviews are kept whatever their size
_MOST_STEPS = 20_000  # that are remembered for the timeline
_POINTS, _POINTS_OF_INCIDENT, _GROUPS = 800, 100, 500
_HOLDS = {
    "incident": f"It has at most the latest {MOST_LISTED}.",
    "user": "It has the busiest, the flagged, and those whom an incident names.",
    "group": "It has the largest; --max-groups says how many.",
}


class _Sighting(NamedTuple):
    """An incident's user, in the window in which they cost the most."""

    report: Report
    seen: UserInWindow


class _Entry(NamedTuple):
    window: str
    kind: str
    name: str
    view: View


class SavedReport:
    """Tell it of each of the `steps` in turn, and then ask for its feed."""

    def __init__(self, steps: int) -> None:
        self._stride, self._left = -(-steps // _MOST_STEPS), steps
        self._rows = defaultdict[str, list[tuple[float, ...]]](list)
        self._incidents: dict[str, Incident] = {}
        self._sightings: dict[str, _Sighting] = {}

    def note(self, finished: Finished) -> None:
        self._last, self._left = finished, self._left - 1
        wholes = {each.window: each for each in finished.wholes}
        for report in wholes.values() if self._left % self._stride == 0 else ():
            if not report.partial:  # It would look like a drop.
                self._rows[report.window].append(row_of(report))
        latest = {each.id: each for each in finished.step.listed[-MOST_LISTED:]}
        for each in latest.values():
            if each.kind in OF_ONE_USER and each != self._incidents.get(each.id):
                self._sight(each, wholes[each.window])
        self._incidents = latest
        self._sightings = {id: each for id, each in self._sightings.items() if id in latest}

    def feed(self, past: Mapping[str, Rows]) -> bytes:
        """`past` is each window's history, if the input was replayed."""
        panels: dict[bytes, int] = {}  # Views share many, and refer to them by number.
        pages, size = [], 0
        for entry in self._entries({window: self._joined(window, past) for window in past}):
            own = list(map(msgspec.json.encode, entry.view.panels))
            size += sum(len(each) for each in own if each not in panels)
            if entry.kind and size > MOST_BYTES:
                break
            numbers = [panels.setdefault(each, len(panels)) for each in own]
            key = "" if entry.kind == "incident" else entry.window, entry.kind, entry.name
            pages.append(msgspec.json.encode((key, self._page(entry), numbers)))
            size += len(pages[-1])
        wholes = self._last.wholes
        return msgspec.json.encode(
            {
                "stream": wholes[0].stream,
                "windows": [each.window for each in wholes],
                "holds": _HOLDS,
                "pages": list(map(msgspec.Raw, pages)),
                "panels": list(map(msgspec.Raw, panels)),
            }
        )

    def _sight(self, incident: Incident, report: Report) -> None:
        seen, before = self._look_up(incident.users[0], report), self._sightings.get(incident.id)
        if seen.events and (not before or (seen.rate or 0) >= (before.seen.rate or 0)):
            self._sightings[incident.id] = _Sighting(replace(report, old=True), seen)

    def _look_up(self, user: str, whole: Report) -> UserInWindow:
        last = self._last
        return user_in_window(last.window(whole.window), user, whole, last.step.listed, last.config)

    def _joined(self, window: str, past: Mapping[str, Rows]) -> Rows:
        """Return the steps as columns. Only history knows how their forecasts turned out."""
        columns = np.array(self._rows[window]).reshape(-1, len(COLUMNS)).T
        rows = dict(zip(COLUMNS, columns, strict=True))
        actual = dict(zip(past[window]["end"], past[window]["actual_new_users"], strict=True))
        return rows | {"actual_new_users": np.array([actual.get(t, np.nan) for t in rows["end"]])}

    def _entries(self, rows: Mapping[str, Rows]) -> Iterator[_Entry]:
        """Yield the views, with those that are needed most first."""
        last = self._last
        wholes = {each.window: each for each in last.wholes}
        for window, whole in wholes.items():
            yield _Entry(window, "", "", last.overview(whole, _GROUPS, self._timeline(whole, rows)))
        for each in reversed(self._incidents.values()):
            whole, sighting = wholes[each.window], self._sightings.get(each.id)
            timeline, subject = self._timeline(whole, rows, each), last.subject(whole)
            theirs: Iterable[Panel] = ()
            if sighting:
                theirs = user_panels(each.users[0], sighting.seen, subject.about(sighting.report))
            view = incident_view(subject, (), each, theirs, timeline, None)
            yield _Entry(each.window, "incident", each.id, view)
        for window, whole in wholes.items():
            for user, (report, seen) in self._users(whole):
                yield _Entry(window, "user", user, user_view(last.subject(report), (), user, seen))
        groups = [each for window in wholes for each in last.groups(window)]
        for report in sorted(groups, key=lambda each: -row_of(each)[COLUMNS.index("events")]):
            subject = last.subject(wholes[report.window]).about(report)
            yield _Entry(report.window, "group", report.group or "", overview(subject, ()))

    def _users(self, whole: Report) -> Iterator[tuple[str, _Sighting]]:
        """Yield the listed users as they are at the end, and those of incidents as they were."""
        listed = (*whole.activity.top, *whole.activity.flagged) if whole.activity else ()
        users = dict.fromkeys(each.user for each in listed[:MOST_LISTED] if each.user)
        for user in users:
            if (seen := self._look_up(user, whole)).events:
                yield user, _Sighting(whole, seen)
        sighted = {self._incidents[id].users[0]: each for id, each in self._sightings.items()}
        for user, each in sighted.items():
            if user not in users and each.report.window == whole.window:
                yield user, each

    def _timeline(
        self, whole: Report, rows: Mapping[str, Rows], incident: Incident | None = None
    ) -> Panel | None:
        if whole.window not in rows or whole.end is None:
            return None
        since, until, points = -np.inf, whole.end, _POINTS
        if incident:
            ended = incident.ended or whole.end
            around = max(12 * Duration(whole.window).seconds, ended - incident.began)
            since, until, points = incident.began - around, ended + around, _POINTS_OF_INCIDENT
        subject = self._last.subject(whole)
        marked = [incident] if incident else subject.own_incidents
        return timeline_panel(subject, rows[whole.window], (since, until), points, marked)

    def _page(self, entry: _Entry) -> Page:
        wholes = self._last.wholes
        stream, files = wholes[0].stream, ", ".join(self._last.files)
        title, tone = heading_of(entry.view, files)
        return Page(
            view=replace(entry.view, panels=()),
            title=title,
            tone=tone,
            trail=trail_of(entry.kind, entry.name),
            stream=stream,
            window=entry.window,
            streams=[stream],
            windows=[each.window for each in wholes],
            state=badge("Saved report"),
            pulse=clipped(files, 40),
            has_users=wholes[0].activity is not None,
        )
