"""Which panels each view has, and in what order."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from crowdgauge.report import Incident
from crowdgauge.simulation.narration import Truth
from crowdgauge.views.panels.actions import actions_panel, transitions_panel
from crowdgauge.views.panels.crowd import busiest_panel, figures_panel
from crowdgauge.views.panels.estimates import estimators_panel, forecast_panel, spread_panel
from crowdgauge.views.panels.incidents import incident_verdict, incidents_panel, members_panel
from crowdgauge.views.panels.limits import limits_panel
from crowdgauge.views.panels.parts import Notice, Panel, Subject, View
from crowdgauge.views.panels.pipeline import window_notices
from crowdgauge.views.panels.user import user_panels, user_verdict
from crowdgauge.views.panels.verdict import verdict_of
from crowdgauge.views.user_figures import UserInWindow


def overview(
    subject: Subject,
    notices: Sequence[Notice],
    *,
    timeline: Panel | None = None,
    groups: Panel | None = None,
    source: Panel | None = None,
    truth: Truth | None = None,
) -> View:
    """Return the view of a stream or a group. `notices` and `source` tell of its records."""
    report = subject.report
    notices = [*notices, *window_notices(subject)]
    trusted = not report.old and all(each.tone == "plain" for each in notices)
    panels = (
        *(figures_panel(subject, truth), timeline, busiest_panel(subject), actions_panel(subject)),
        *(incidents_panel(subject.own_incidents, subject), groups, limits_panel(subject)),
        transitions_panel(report.symbols, has_users=report.activity is not None),
        *(forecast_panel(subject), spread_panel(subject), estimators_panel(report.symbols), source),
    )
    return View(verdict_of(subject, trusted), notices, _present(panels))


def incident_view(
    subject: Subject,
    notices: Sequence[Notice],
    incident: Incident,
    of_its_user: Iterable[Panel],
    timeline: Panel | None,
    groups: Panel | None,
) -> View:
    by_change = groups and replace(groups, tables=groups.tables[::-1])
    panels = [*of_its_user, members_panel(incident)]
    if incident.kind == "mix_change" and incident.ended is None:
        has_users = subject.report.activity is not None
        panels += [actions_panel(subject), transitions_panel(subject.report.symbols, has_users)]
    panels += [by_change, timeline] if incident.group else [timeline, by_change]
    others = [each for each in subject.own_incidents if each.id != incident.id]
    panels.append(incidents_panel(others, subject, "Other incidents", most=20))
    return View(incident_verdict(incident, subject), notices, _present(panels))


def user_view(subject: Subject, notices: Sequence[Notice], user: str, seen: UserInWindow) -> View:
    theirs = [each for each in subject.own_incidents if user in each.users]
    panels = incidents_panel(theirs, subject, "Their incidents"), *user_panels(user, seen, subject)
    return View(user_verdict(user, seen, subject), notices, _present(panels))


def _present(panels: Iterable[Panel | None]) -> list[Panel]:
    return [each for each in panels if each]
