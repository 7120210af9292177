"""Keeps one stream's reports: the whole stream's at every refit, and its groups' as time allows."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from crowdgauge.config.units import SECOND
from crowdgauge.published import Census
from crowdgauge.refit.fits import Lenders
from crowdgauge.refit.stages import MOST_TOGETHER
from crowdgauge.report import Notice, Records, Report
from crowdgauge.runtime.freshness import Freshness
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import NEVER
from crowdgauge.store.snapshot import Snapshot, key_array
from crowdgauge.store.summary import Summaries, Summary
from crowdgauge.store.window import Detail
from crowdgauge.tasks.look_up import UserTrace, readings
from crowdgauge.tasks.runner import Runner
from crowdgauge.views.metrics import Rendered, render_report
from estimators import Estimate

# A report's text is held by itself, in the scrape last served, in the one published, and twice
# while the next is joined. Its objects and the replies in JSON take about four times more.
_COPIES = 9
_REPORT_BYTES = 2**15  # besides its text: the report and its warm start
_TURN_SECONDS = 0.05  # for the groups that are fitted together, while all else waits


def report_bytes(text_bytes: int) -> int:
    """Return the memory that a report takes, given the size of its metrics."""
    return _REPORT_BYTES + _COPIES * text_bytes


@dataclass(frozen=True, slots=True)
class Served:
    report: Report
    metrics: Rendered
    refit: int  # the number of the refit that it is from

    @property
    def nbytes(self) -> int:
        return report_bytes(self.metrics.nbytes)


class _Asked(NamedTuple):
    """The last group that was asked for."""

    group: str
    refit: int
    reports: list[Report]
    summaries: dict[str, Summary]  # by window


class Reporter:
    """One thread refits and reads it. Others may call `fit_group`, `summaries_of` and `look_up`."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._freshness = Freshness(runner.config, runner.now())
        self._served: dict[str, dict[str | None, Served]] = {}  # by window and group
        self._due: list[tuple[str, str]] = []  # windows and groups, with the next one last
        self._together = 1  # so many groups are fitted next
        self._lenders = Lenders()
        self._summaries: dict[str, Summaries] = {}
        self._usual: dict[str, dict[int, Estimate]] = {}  # users, by window and group
        self._whole: dict[str, Summary] = {}  # by window
        self._asked = _Asked("", -1, [], {})
        self._refits, self._status = 0, runner.status
        self.records = Records.from_outcomes({})
        self.caught_up = self.replaying = False  # as the runner was when the snapshot was taken
        self._notices: tuple[Notice, ...] = ()
        self.censuses: list[Census] = []
        self.newest: float | None = None  # the time of the newest record, in epoch seconds
        self.nbytes = 0

    @property
    def groups_pending(self) -> int:
        return len(self._due)

    @property
    def reads_backlog(self) -> bool:
        return not (self.caught_up or self._status.problem)

    @property
    def notices(self) -> tuple[Notice, ...]:
        fitting, wanted = self.runner.merger.max_groups, self.runner.config.max_groups
        text = (
            f"Reports for {wanted:,} groups do not fit in memory, so the largest {fitting:,} have "
            "one. Raise --memory, or lower --top, --max-symbols or --max-groups."
        )
        return self._notices + (Notice("few_groups", text),) * (fitting < wanted)

    def served(self) -> list[Served]:
        """Return each window's reports: the whole stream's, and then the groups' by name."""
        return [
            groups[name]
            for groups in self._served.values()
            for name in sorted(groups, key=lambda name: name or "")
        ]

    def refit(self) -> None:
        """Take a snapshot and fit the whole stream. The groups with the oldest reports are next."""
        runner, config, now = self.runner, self.runner.config, self.runner.now()
        self.caught_up, self.replaying = runner.caught_up, runner.replaying
        self._status = runner.status
        snapshot = runner.snapshot(self._status)
        self._note_newest(snapshot)
        snapshot, about_age = self._freshness.current(snapshot, runner.pace, self._status, now)
        self.records, self._refits = snapshot.records, self._refits + 1
        runner.rejections.note(snapshot.records, time.time())
        self._notices = (*runner.notices, *about_age, *runner.rejections.notices)
        self._summaries = {each.window: Summaries(each, config) for each in snapshot.windows}
        self._whole = {window: each[None] for window, each in self._summaries.items()}
        ages = {}
        for each in snapshot.windows:
            window, summaries = each.window, self._summaries[each.window]
            before = self._served.get(window, {})
            kept = summaries.rows.keys() & before.keys()
            if self._status.problem:
                kept = set()  # Their figures must go at once, with the whole stream's.
            self._served[window] = {group: before[group] for group in kept}
            self._serve(runner.refitter.whole_report(snapshot, each, self._whole[window]))
            self._usual[window] = runner.refitter.history.usual_users(each)
            for rank, group in enumerate(filter(None, summaries.rows)):
                ages[window, group] = before[group].refit if group in kept else 0, rank
        self.censuses = [
            Census.of(runner.name, each, runner.refitter.history.usual_groups(each))
            for each in snapshot.windows
        ]
        self._due = sorted(ages, key=ages.__getitem__, reverse=True)
        runner.refitter.keep_only({*ages, *((window, None) for window in self._summaries)})
        self.nbytes = sum(each.nbytes for each in self.served())

    def refit_next_groups(self) -> None:
        """Fit the next few groups. The longer each has been taking, the fewer they are."""
        refitter, began, by_window = self.runner.refitter, time.monotonic(), defaultdict(list)
        for _ in range(count := min(self._together, len(self._due))):
            window, group = self._due.pop()
            by_window[window].append(group)
        for window, groups in by_window.items():
            summaries = [self._summaries[window][group] for group in groups]
            usual, lenders = self._usual[window], self._lenders
            for report in refitter.group_reports(self.records, summaries, usual, lenders=lenders):
                self._serve(report)
        in_time = int(count * _TURN_SECONDS / max(time.monotonic() - began, 1e-6))
        self._together = max(1, min(in_time, self._together + 1, MOST_TOGETHER))
        if not self._due:
            self._summaries = {}

    def fit_in(self, nbytes: int) -> None:
        """Report fewer groups if their reports take more memory than this, or more if they may."""
        merger, most = self.runner.merger, self.runner.config.max_groups
        reported = max(map(len, self._served.values())) - 1
        if self.nbytes > nbytes and reported:
            merger.max_groups = max(1, min(merger.max_groups, reported * nbytes // self.nbytes - 1))
            self._due = [
                (window, group) for window, group in self._due if group in self._served[window]
            ]
        elif not self._due and 4 * self.nbytes < 3 * nbytes:
            merger.max_groups = min(most, merger.max_groups * 5 // 4 + 1)

    def fit_group(self, group: str) -> list[Report]:
        """Fit any group, in each window that has it. An open page does so once for each refit."""
        return self._asked_for(group).reports

    def summaries_of(self, group: str | None) -> dict[str, Summary]:
        """Return what the reports on any group, or on the whole stream, are made of, by window."""
        if group is None:
            return self._whole
        return self._asked_for(group).summaries if self.runner.config.group_by else {}

    def look_up(self, typed: bytes) -> UserTrace:
        """Return what the windows hold of the first user whom this id may mean and they have."""
        runner, traces = self.runner, []
        for key, user in readings(typed, runner.config.ipv6_prefix).items():
            answers, partial = runner.look_up(key)
            now, by_window = runner.now(), defaultdict(list)
            for each in answers:
                if not self._freshness.is_over(each.window, now):
                    by_window[each.window.window].append(each)
            traces.append(UserTrace(runner.name, user, key, dict(by_window), partial))
            if any(len(each.window.watched) for each in answers):
                return traces[-1]
        return traces[0]

    def _note_newest(self, snapshot: Snapshot) -> None:
        """A replica hears only that the others have counted more, so it knows it to a refit."""
        ends = [each.end for each in snapshot.windows if each.end is not None and each.events]
        if (pace := self.runner.pace) and pace.newest > NEVER:
            self.newest = pace.newest / SECOND
        elif ends and 0 < self.records.counted < snapshot.records.counted:
            self.newest = max(ends) / SECOND

    def _asked_for(self, group: str) -> _Asked:
        if (asked := self._asked)[:2] == (group, refit := self._refits):
            return asked
        runner, detail = self.runner, Detail(key_array(group_key(group)), with_other=False)
        status, now = runner.status, runner.now()
        snapshot = runner.snapshot(status, detail)
        windows = tuple(each for each in snapshot.windows if not self._freshness.is_over(each, now))
        reports = runner.refitter.reports(replace(snapshot, windows=windows), keep=False)
        all_ = {each.window: Summaries(each, runner.config) for each in windows}
        summaries = {window: each[group] for window, each in all_.items() if group in each.rows}
        asked = self._asked = _Asked(group, refit, list(map(self._as_served, reports)), summaries)
        return asked

    def _serve(self, report: Report) -> None:
        report = self._as_served(report)
        groups = self._served[report.window]
        served = Served(report, render_report(report), self._refits)
        before = groups.get(report.group)
        groups[report.group] = served
        self.nbytes += served.nbytes - (before.nbytes if before else 0)

    def _as_served(self, report: Report) -> Report:
        old = self._freshness.is_old(report, self.runner.now())
        return replace(withdrawn(report) if self._status.problem else report, old=old)


def withdrawn(report: Report) -> Report:
    return replace(report, partial=True, activity=None, symbols=None)
