"""The overview of input that has ended, which the terminal and the saved report share."""

from collections.abc import Sequence
from dataclasses import dataclass

from crowdgauge.config.model import Counting
from crowdgauge.quantities import Units
from crowdgauge.report import Records, Report, Step
from crowdgauge.store.groups import group_key
from crowdgauge.store.snapshot import Snapshot, WindowSnapshot
from crowdgauge.views.groups import GroupList
from crowdgauge.views.incident_list import IncidentList
from crowdgauge.views.panels.groups import groups_panel
from crowdgauge.views.panels.parts import Panel, Subject, View
from crowdgauge.views.panels.pipeline import input_panel, rejection_notices
from crowdgauge.views.panels.views import overview


@dataclass(frozen=True, slots=True)
class Finished:
    """The last step of an analysis, and the snapshot that it was made from."""

    step: Step
    snapshot: Snapshot
    config: Counting
    records: Records
    files: Sequence[str] = ()

    @property
    def wholes(self) -> list[Report]:
        """The whole stream's report for each window."""
        return [each for each in self.step.reports if each.group is None]

    def window(self, name: str) -> WindowSnapshot:
        return next(each for each in self.snapshot.windows if each.window == name)

    def groups(self, window: str) -> list[Report]:
        """Return the reports of real groups, which the rest taken together are not."""
        reports = self.step.reports
        return [r for r in reports if r.window == window and r.group and not r.overflow]

    def subject(self, report: Report) -> Subject:
        activity = report.activity if report.window == "all" else None
        span = activity.duration_seconds if activity else None
        return Subject(report, Units.of(self.config, span), self.step.listed)

    def overview(self, whole: Report, most_groups: int, timeline: Panel | None = None) -> View:
        subject, groups = self.subject(whole), None
        if self.config.group_by:
            usual = {
                group_key(r.group): (r.group, r.activity.usual_users)
                for r in self.groups(whole.window)
                if r.group and r.activity and r.activity.usual_users
            }
            listed = GroupList(self.window(whole.window), whole, usual)
            by_size, by_change = (
                listed.page(IncidentList(self.step.listed), "", c, slice(0, most_groups))
                for c in (False, True)
            )
            groups = groups_panel(subject, by_size, by_change)
        source, notices = input_panel(self.records, self.files), rejection_notices(self.records)
        return overview(subject, notices, timeline=timeline, groups=groups, source=source)
