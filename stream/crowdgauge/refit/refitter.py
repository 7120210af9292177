"""Turns one stream's snapshots into Reports, remembering its fits and its history."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.refit.activity import counts_report, forecasts_of, with_forecasts, with_rates
from crowdgauge.refit.fits import NO_LENDERS, Fits, Lenders, refit
from crowdgauge.refit.heavy import with_flags
from crowdgauge.refit.stages import MOST_TOGETHER, Stages, alone, together
from crowdgauge.refit.stream_history import StreamHistory
from crowdgauge.refit.symbols import symbol_report
from crowdgauge.refit.transitions import most_changed
from crowdgauge.report import Records, Report
from crowdgauge.state.format import State
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import Snapshot, WindowSnapshot
from crowdgauge.store.summary import Summaries, Summary
from estimators import Estimate

FEW_GROUPS = 250  # can be fitted in full in a moment


class Refitter:
    """One thread refits. Another may take its state."""

    def __init__(
        self,
        stream: str,
        config: Counting,
        rings: Mapping[str, Ring] | None = None,
        curves_on_demand: bool = False,
    ) -> None:
        """`rings` are the windows that its history observes, if not those of a service.

        Only the page shows curves. With `curves_on_demand`, and many groups, a group has them only
        when it is asked for.
        """
        self._group_curves = not curves_on_demand or config.max_groups <= FEW_GROUPS
        self._stream, self._config = stream, config
        self._fits: dict[tuple[str, str | None], Fits] = {}
        self._limits: dict[str, float | None] = {}  # from history, by window; groups share them
        self.history = StreamHistory(stream, config, rings or Ring.of_windows(config))

    def reports(self, snapshot: Snapshot, keep: bool = True) -> list[Report]:
        """Return all the reports of a merged snapshot, with each window's groups by name.

        Unless it is to `keep` the fits, it gives only the groups', and any thread may call it.
        """
        reports = []
        for window in snapshot.windows:
            summaries, usual = Summaries(window, self._config), self.history.usual_users(window)
            if keep:
                reports.append(self.whole_report(snapshot, window, summaries[None]))
            groups = sorted(filter(None, summaries.rows))
            for start in range(0, len(groups), MOST_TOGETHER):
                some = [summaries[group] for group in groups[start : start + MOST_TOGETHER]]
                reports += self.group_reports(snapshot.records, some, usual, keep)
        return reports

    def whole_report(self, snapshot: Snapshot, window: WindowSnapshot, whole: Summary) -> Report:
        """Fit the whole stream, and add what its history says."""
        for closed in (each for each in snapshot.closed if each.window == window.window):
            self.history.on_close(closed)
        self.history.catch_up()
        self._limits[window.window] = self.history.limit(window)
        report, fits = alone(self._report(snapshot.records, whole, keep=True))
        self.history.judge_users(window, whole, fits)
        report = self._with_open_incidents(report, whole, fits)
        own = forecasts_of(whole.activity, fits) if whole.activity and fits else (None, None)
        outlook, activity, symbols = (
            self.history.outlook(window, whole, own),
            report.activity,
            report.symbols,
        )
        if activity:
            widening = self.history.widening(window.window, own[0])
            new_users, audience = self.history.records(window.window, widening)
            activity = replace(
                activity,
                usual_users=outlook.usual_users,
                forecast_record=new_users,
                audience_record=audience,
            )
            # An empty window says nothing of the next, unless it is known what is usual.
            if activity.users_seen or outlook.usual_users:
                activity = replace(
                    activity,
                    new_users=outlook.new_users or activity.new_users,
                    audience=outlook.audience or activity.audience,
                )
        if symbols:
            changed = most_changed(symbols.transitions or {}, outlook.usual_transitions)
            symbols = replace(symbols, usual=outlook.usual_mix, changed_transitions=changed)
        return replace(report, activity=activity, symbols=symbols, judged=outlook.judged)

    def group_reports(
        self,
        records: Records,
        summaries: Sequence[Summary],
        usual: Mapping[int, Estimate],
        keep: bool = True,
        lenders: Lenders = NO_LENDERS,
    ) -> list[Report]:
        """Fit some groups of one window. `usual` has the usual users of each, by key."""
        made = together([self._report(records, each, keep, lenders) for each in summaries])
        reports = []
        for summary, (report, fits) in zip(summaries, made, strict=True):
            report = self._with_open_incidents(report, summary, fits)
            if report.activity and usual and not summary.overflow:
                users = usual.get(group_key(summary.group or ""))
                report = replace(report, activity=replace(report.activity, usual_users=users))
            reports.append(report)
        return reports

    def keep_only(self, places: Collection[tuple[str, str | None]]) -> None:
        """Forget the fits of all other windows and groups."""
        self._fits = {place: fits for place, fits in self._fits.items() if place in places}

    def state(self) -> State:
        """Leave out groups' warm starts, which would be most of the file to save milliseconds."""
        starts = {w: fits.state() for (w, group), fits in self._fits.copy().items() if not group}
        return {"history": self.history.state(), "warm_starts": starts}

    def restore(self, state: State) -> None:
        if "history" in state:
            self.history.restore(state["history"])
        else:
            self.history.take_over(state["forecasts"])
        starts = {(w, None): Fits.restored(each) for w, each in state["warm_starts"].items()}
        self._fits = {place: fits for place, fits in starts.items() if fits}

    def _with_open_incidents(self, report: Report, summary: Summary, fits: Fits | None) -> Report:
        """Whoever has an incident for being over a limit is flagged for as long as it is open."""
        keys = self.history.heavy_users.get((report.window, report.group))
        if not (keys and fits and report.activity and summary.activity):
            return report
        activity = with_flags(report.activity, summary.activity, keys, fits.heavy)
        return replace(report, activity=activity)

    def _report(
        self, records: Records, summary: Summary, keep: bool, lenders: Lenders = NO_LENDERS
    ) -> Stages[tuple[Report, Fits | None]]:
        """Return what the window alone says, and its fits if it has users."""
        place, config = (summary.window, summary.group), self._config
        start, end = (None if t is None else t / SECOND for t in (summary.start, summary.end))
        activity = symbols = fits = None
        if seen := summary.activity:
            seconds = round(end - start, 6) if start is not None and end is not None else None
            activity = counts_report(seen, summary.events, seconds, config)
            if seen.profile.users:
                with_curves = (
                    self._group_curves or not keep or not summary.group or summary.overflow
                )
                warm = self._fits.get(place) if keep else None
                limit = self._limits.get(summary.window)
                yield
                fits = yield from refit(seen, config, warm, with_curves, limit, lenders)
                if keep:
                    self._fits[place] = fits
                # Only the whole stream's forecasts are checked. Its groups' widen along with them.
                widening = self.history.widening(summary.window, forecasts_of(seen, fits)[0])
                activity = with_rates(
                    with_forecasts(activity, seen, fits, widening), seen, fits, config
                )
        yield
        if mix := summary.symbols:
            symbols = replace(symbol_report(mix, config), overflow=mix.overflow)
        return Report(
            self._stream,
            *place,
            records,
            start,
            end,
            summary.partial,
            activity,
            symbols,
            summary.coverage,
            overflow=summary.overflow,
        ), fits
