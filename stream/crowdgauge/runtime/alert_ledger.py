"""Decides which alerts one Alertmanager is told of, and when. It has no clock and sends nothing."""

import math
from collections import defaultdict
from dataclasses import dataclass

from crowdgauge.published import ServiceStatus
from crowdgauge.quantities import Units
from crowdgauge.report import OF_ONE_USER, Incident
from crowdgauge.views.alerts import NAMES, STORM, Alert, alert_of, storm_alert

RESEND_SECONDS = 15.0  # Alertmanager forgets its alerts at a restart, and has them again this soon.
# An alert lasts so long unless it is renewed. Longer would bridge a slower restart of ours, and
# leave an alert firing for longer after we are gone for good.
HOLD_SECONDS = 600.0
_RESOLVED_SECONDS = 120.0  # for which a resolution is repeated, in case Alertmanager restarts first
MOST_FIRING = 200  # for single users, in one stream
MOST_RESOLVED = 1000  # that wait for an Alertmanager that is down
STORM_BEGINS, STORM_ENDS = 20, 10  # users with an open incident; the gap keeps it from flapping

_Key = tuple[str, ...]


@dataclass(slots=True)
class _Resolved:
    alert: Alert
    at: float
    told_at: float = math.inf


class AlertLedger:
    def __init__(self, page: str, refit_seconds: float) -> None:
        self._page = page
        # Until every replica has seen an incident close, one of them could fire its alert again.
        self._settle = min(2 * refit_seconds, HOLD_SECONDS / 2)
        self._units: dict[str, Units] = {}  # by stream
        self._firing: dict[_Key, Alert] = {}
        self._resolved: dict[_Key, _Resolved] = {}
        self._followed: set[str] = set()  # streams that have been current at some time
        self._told: tuple[list[_Key], list[_Key]] = [], []
        self._offered, self._told_at = self._told, -math.inf

    def due(self, status: ServiceStatus, now: float) -> list[list[dict[str, object]]]:
        """Return the posts to make now, in order. An empty one shows that posting works.

        Each kind has its own post, with causes first, so that they can inhibit their effects.
        """
        renewed = [] if status.faults else self._update(status, now)
        kept = [
            each for each in self._resolved.items() if now < each[1].told_at + _RESOLVED_SECONDS
        ]
        self._resolved = dict(kept[-MOST_RESOLVED:])
        resolved = {key: each for key, each in self._resolved.items() if each.at <= now}
        self._offered = sorted(each.key for each in renewed), list(resolved)
        if self._offered == self._told and 0 <= now - self._told_at < RESEND_SECONDS:
            return []
        posts = {name: list[dict[str, object]]() for name in (STORM, *NAMES.values())}
        for alert in renewed:
            posts[alert.labels["alertname"]].append(alert.posted(now, now + HOLD_SECONDS))
        over = [each.alert.posted(now, each.at - self._settle) for each in resolved.values()]
        return list(filter(None, [*posts.values(), over])) or [[]]

    def delivered(self, now: float) -> None:
        """Note that Alertmanager has taken what `due` last returned."""
        self._told, self._told_at = self._offered, now
        for each in map(self._resolved.__getitem__, self._told[1]):
            each.told_at = min(each.told_at, now)

    def _update(self, status: ServiceStatus, now: float) -> list[Alert]:
        """Follow the incidents, and return the alerts to renew."""
        published, by_stream = status.published, defaultdict(list)
        self._units |= {name: Units.of(config) for name, config in status.configs.items()}
        for incident in published.incidents:
            by_stream[incident.stream].append(incident)
        old = {(r.stream, r.window) for r in published.reports if r.group is None and r.old}
        firing, renewed = dict[_Key, Alert](), []
        for stream, incidents in by_stream.items():
            current = stream in published.caught_up
            if current and stream not in self._followed:
                self._resolve_from_before(incidents, now)
            still_open = [each for each in incidents if each.ended is None]
            fresh = [each for each in still_open if (stream, each.window) not in old]
            # While the source is away, what fires goes on firing, and nothing new begins.
            alerts = [a for a in self._alerts(stream, fresh) if current or a.key in self._firing]
            renewed += alerts
            firing |= {alert.key: alert for alert in alerts}
            # Old data neither renews an alert nor resolves it.
            stale = {each.id for each in still_open if (stream, each.window) in old}
            firing |= {k: a for k, a in self._firing.items() if a.labels.get("incident") in stale}
        self._followed |= published.caught_up
        for key, alert in self._firing.items():
            if key not in firing:
                self._resolved[key] = _Resolved(alert, now + self._settle)
        self._resolved = {key: each for key, each in self._resolved.items() if key not in firing}
        self._firing = firing
        return renewed

    def _alerts(self, stream: str, incidents: list[Incident]) -> list[Alert]:
        """Return the alerts of a stream's open incidents. One that fires keeps its place."""
        of_one = [each for each in incidents if each.kind in OF_ONE_USER]
        labels = [a.labels for a in self._firing.values() if a.labels["stream"] == stream]
        storming, ids = (
            STORM in (e["alertname"] for e in labels),
            {e.get("incident") for e in labels},
        )
        users = len({each.users for each in of_one})
        is_storm = users > (STORM_ENDS if storming else STORM_BEGINS)
        of_one.sort(key=lambda each: (each.id not in ids, each.began, each.id))
        chosen = [*of_one[:MOST_FIRING], *(e for e in incidents if e.kind not in OF_ONE_USER)]
        storm = [storm_alert(of_one, self._page)] if is_storm else []
        return storm + [self._alert(each) for each in chosen]

    def _alert(self, incident: Incident) -> Alert:
        return alert_of(incident, self._page, self._units.get(incident.stream, Units()))

    def _resolve_from_before(self, incidents: list[Incident], now: float) -> None:
        """The process before this one may have fired for those that closed as we caught up."""
        for each in incidents:
            if each.ended is not None and each.ended > now - HOLD_SECONDS:
                alert = self._alert(each)
                self._resolved[alert.key] = _Resolved(alert, now + self._settle)
