"""Runs the streams and the refits, and holds the published reports for the HTTP server."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence

from crowdgauge.config.model import Serving
from crowdgauge.published import Deliveries, Effects, Past, PublishedReports, ServiceStatus
from crowdgauge.refit.advice import limit_effect
from crowdgauge.refit.refitter import FEW_GROUPS
from crowdgauge.report import Notice, Report
from crowdgauge.runtime.alert_ledger import AlertLedger
from crowdgauge.runtime.alertmanager import Alertmanager
from crowdgauge.runtime.reporter import Reporter, withdrawn
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.tasks.look_up import UserTrace
from crowdgauge.tasks.runner import Runner
from crowdgauge.views.metrics import join_rendered
from estimators.compiled import watching_compiles

log = logging.getLogger(__name__)

STALL_SECONDS = 60.0  # a loop that has not come round for this long is stuck
_JOIN_SECONDS = 3.5  # for the last save; a larger state than that allows keeps its previous one
_TOGETHER_SECONDS = 1.0  # for a few groups, which are published with the whole stream
_PUBLISH_SECONDS = 2.0  # while groups are being fitted
# Of the time between refits, for the groups of a stream that is reading its backlog. Their reports
# are out of date at once, and would take a core from the reading.
_BACKLOG_SHARE = 0.05


class Monitor:
    def __init__(self, config: Serving, runners: Sequence[Runner], budget: MemoryBudget) -> None:
        self._period, self._budget = config.refit.seconds, budget
        self.runners = tuple(runners)  # replaced whole, since other threads read it
        self._threads: dict[Runner, threading.Thread] = {}
        self._published = PublishedReports()
        self._reporters: dict[Runner, Reporter] = {}
        self._alertmanagers: list[Alertmanager] = []
        self._refitted = self._compiled = time.monotonic()
        self._backlogs_wait_from = math.inf
        self._refit_due = threading.Event()
        self._failure: BaseException | None = None
        self.stop = threading.Event()
        self.left_running = False  # some thread did not stop in time

    def run(self) -> None:
        """Run until `stop` is set. If any thread fails, all stop and its error is raised here."""
        with watching_compiles(self._note_compile):
            self.adopt(self.runners)
            refits = self.start("refit", self._refit_forever)
            # A signal that reaches another thread does not wake this one, which runs its handler.
            while not self.stop.is_set():
                time.sleep(0.1)
        self._refit_due.set()
        for each in self.runners:
            each.stop.set()
        threads, deadline = [*self._threads.values(), refits], time.monotonic() + _JOIN_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        self.left_running = any(thread.is_alive() for thread in threads)
        if self._failure:
            raise self._failure

    def adopt(self, runners: Sequence[Runner]) -> None:
        """Serve these from now on, starting those that are new."""
        self.runners = tuple(runners)
        self._threads = {
            each: self._threads.get(each)
            or self.start(f"ingest {each.name}", each.run, self._refit_due.set)
            for each in runners
        }
        self._refit_due.set()

    def send_alerts(self, to: Alertmanager, page: str) -> None:
        """Start telling it of incidents, with links to the status page at this address."""
        self._alertmanagers.append(to)
        self.start("alerts", to.run, AlertLedger(page, self._period), self.now, self.stop)

    def halt(self, runner: Runner) -> None:
        runner.stop.set()
        self._threads[runner].join()

    def start(self, name: str, work: Callable[..., None], *args: object) -> threading.Thread:
        """Start a thread whose failure ends the process."""

        def guarded() -> None:
            try:
                work(*args)
            except BaseException as error:
                self._failure = self._failure or error
                self.stop.set()

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def now(self) -> ServiceStatus:
        """Say what may be served, without waiting. Estimates that are overdue are withdrawn."""
        published, clock = self._published, time.monotonic()
        # One step may compile many kernels, or wait for another thread that does.
        overdue = clock - STALL_SECONDS
        stuck = [each.name for each in self.runners if max(each.beat, self._compiled) < overdue]
        faults = [f"stream {name}: ingest is stuck" for name in stuck]
        if max(self._refitted + 3 * self._period, self._compiled) < overdue:
            faults.append("the refit is stuck")
        statuses = {each.name: each.status for each in self.runners}
        saves = {each.name: each.saver.saves for each in self.runners if each.saver}
        accepted = max(filter(None, (e.accepted_at for e in self._alertmanagers)), default=None)
        failures = sum(each.failures for each in self._alertmanagers)
        sent = Deliveries(failures, accepted) if self._alertmanagers else None
        configs = {each.name: each.config for each in self.runners}
        if not faults:
            asks = self._fit_group, self._past, self._look_up, self._try_limit
            return ServiceStatus(published, statuses, (), saves, configs, sent, *asks)
        reports = tuple(map(withdrawn, published.reports))
        published = PublishedReports(reports, b"", published.records, made_at=published.made_at)
        return ServiceStatus(published, statuses, tuple(faults), saves, configs, sent)

    def refit(self) -> None:
        """Fit and publish every whole stream, with the groups if they are few."""
        began, self._backlogs_wait_from = time.monotonic(), math.inf
        self._reporters = {
            each: self._reporters.get(each) or Reporter(each) for each in self.runners
        }
        for reporter in self._reporters.values():
            reporter.refit()
        if sum(each.groups_pending for each in self._reporters.values()) <= FEW_GROUPS:
            self._fit_groups(time.monotonic() + _TOGETHER_SECONDS, lambda: False)
        self._refitted = time.monotonic()
        self._publish(time.time(), self._refitted - began)

    def _note_compile(self, _is_kept: bool) -> None:
        self._compiled = time.monotonic()

    def _refit_forever(self) -> None:
        while not self.stop.is_set():
            self._refit_due.clear()
            self.refit()
            due = time.monotonic() + self._period
            self._backlogs_wait_from = due - self._period * (1 - _BACKLOG_SHARE)
            while not self._refit_due.is_set() and (began := time.monotonic()) < due:
                if self._fit_groups(min(due, began + _PUBLISH_SECONDS), self._refit_due.is_set):
                    last = self._published
                    self._publish(last.made_at, last.seconds + time.monotonic() - began)
                else:
                    self._refit_due.wait(due - began)

    def _fit_groups(self, deadline: float, interrupted: Callable[[], bool]) -> bool:
        """Fit each stream's next groups in turn until the deadline. Return whether any was due."""
        reporters, any_due = self._reporters.values(), False
        histories = sum(each.runner.refitter.history.nbytes for each in reporters)
        room = self._budget.for_reports_beside(histories)
        while pending := [each for each in reporters if self._has_groups_due(each)]:
            for reporter in pending:
                reporter.refit_next_groups()
                others = sum(each.nbytes for each in reporters) - reporter.nbytes
                reporter.fit_in(max(room - others, room // len(reporters)))
            any_due = True
            if time.monotonic() > deadline or interrupted():
                break
        return any_due

    def _has_groups_due(self, reporter: Reporter) -> bool:
        waits = reporter.reads_backlog and time.monotonic() > self._backlogs_wait_from
        return bool(reporter.groups_pending) and not waits

    def _fit_group(self, group: str) -> list[Report]:
        grouped = (each for each in self._reporters.values() if each.runner.config.group_by)
        return [report for each in grouped for report in each.fit_group(group)]

    def _look_up(self, user: bytes, streams: Collection[str]) -> list[UserTrace]:
        return [r.look_up(user) for each, r in self._reporters.items() if each.name in streams]

    def _try_limit(self, limit: float, group: str | None) -> Effects:
        return {
            (runner.name, window): limit_effect(summary, limit, runner.config)
            for runner, reporter in self._reporters.items()
            for window, summary in reporter.summaries_of(group).items()
        }

    def _past(self) -> Past:
        return {
            (runner.name, window): table
            for runner in self.runners
            for window, table in runner.refitter.history.tables().items()
        }

    def _publish(self, made_at: float | None, seconds: float) -> None:
        reporters = {each.name: reporter for each, reporter in self._reporters.items()}
        served = [each for reporter in reporters.values() for each in reporter.served()]
        self._budget.charge(
            self, sum(r.nbytes + r.runner.refitter.history.nbytes for r in reporters.values())
        )
        notices = {name: _notices_of(each) for name, each in reporters.items()}
        for name in reporters:
            # Rejections are logged as they come.
            known = {"rejected", *(each.kind for each in self._published.notices.get(name, ()))}
            for notice in (each for each in notices[name] if each.kind not in known):
                log.warning("stream %s: %s", name, notice.text)
        self._published = PublishedReports(
            tuple(each.report for each in served),
            join_rendered(each.metrics for each in served),
            {name: each.records for name, each in reporters.items() if not each.replaying},
            frozenset(name for name, each in reporters.items() if each.caught_up),
            made_at,
            seconds,
            {name: each.runner.rejections.last_at for name, each in reporters.items()},
            notices,
            {name: each.groups_pending for name, each in reporters.items()},
            tuple(each for r in reporters.values() for each in r.runner.refitter.history.incidents),
            tuple(each for reporter in reporters.values() for each in reporter.censuses),
            {name: each.newest for name, each in reporters.items() if each.newest is not None},
            {name: each.runner.rejections.recent for name, each in reporters.items()},
        )
        for each in self._alertmanagers:
            each.news.set()


def _notices_of(reporter: Reporter) -> tuple[Notice, ...]:
    limits = reporter.runner.refitter.history.unused_limits
    is_due = reporter.caught_up and limits.has_seen_enough
    return reporter.notices + (limits.notices if is_due else ())
