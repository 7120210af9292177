"""An incident as an alert of Alertmanager's API."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import urlencode

from msgspec import Struct

from crowdgauge.printable import printable
from crowdgauge.quantities import Units, percent
from crowdgauge.report import OF_ONE_USER, Incident

# Causes come before effects. A surge may become a heavy user, and labels must not change,
# so the two have one name.
NAMES = {
    "heavy_user": "CrowdgaugeHeavyUser",
    "user_surge": "CrowdgaugeHeavyUser",
    "loop": "CrowdgaugeLoop",
    "cohort": "CrowdgaugeCohort",
    "audience_drop": "CrowdgaugeAudienceCollapse",
    "audience_surge": "CrowdgaugeAudienceSurge",
    "mix_change": "CrowdgaugeSymbolMixChanged",
}
STORM = "CrowdgaugeManyHeavyUsers"
OF_USERS = (*OF_ONE_USER, "cohort")

_NAMED = 10  # users in one alert; its page has the rest
_LONGEST_NAME, _LONGEST_TEXT = 200, 1000  # characters; PagerDuty's summary takes 1,024
# What chat services take for a tag, a link, code or a call to everyone.
_MARKUP = re.compile(r"[<`]|(?<=\])\(|@(?=(?:all|channel|everyone|here)\b)")


class Alert(Struct, frozen=True):
    """Alertmanager takes alerts with equal labels for one, whoever sends them."""

    labels: dict[str, str]
    annotations: dict[str, str]
    began: float

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(self.labels.values())

    def posted(self, now: float, until: float) -> dict[str, object]:
        """Return it as the API takes it. It is resolved if `until` is not after `now`."""
        return {
            "labels": self.labels,
            "annotations": self.annotations,
            "startsAt": _time(min(self.began, now, until)),
            "endsAt": _time(until),
            "generatorURL": self.annotations["page"],
        }


def alert_of(incident: Incident, page: str, units: Units) -> Alert:
    """Only what every replica agrees on is a label. `page` is the status page's address."""
    kind, group = incident.kind, _text(incident.group or "", _LONGEST_NAME)
    users = _listed(incident.users, max(incident.user_count, len(incident.users)))
    labels = {
        "alertname": NAMES[kind],
        "severity": "critical" if kind == "audience_drop" and not group else "warning",
        "stream": incident.stream,
        "incident": incident.id,
        "user": users if kind in OF_ONE_USER else "",
        "group": "" if kind in OF_USERS else group,
    }
    rates = {"rate": incident.rate, "limit": incident.limit, "usual_rate": incident.usual_rate}
    annotations = {
        "summary": _text(incident.summary),
        "kind": kind,
        "users": users,
        "group": group,
        "action": _text(" → ".join(incident.cycle) or incident.symbol or "", _LONGEST_NAME),
        **{name: units.rate(rate) for name, rate in rates.items() if rate is not None},
        "share": percent(incident.share) if incident.share else "",
        "began": units.time(incident.began, "%Y-%m-%d %H:%M:%S %Z"),
        "page": f"{page}/?{urlencode({'stream': incident.stream, 'incident': incident.id})}",
        "runbook": _runbook(NAMES[kind]),
    }
    return Alert(_given(labels), _given(annotations), incident.began)


def storm_alert(incidents: Sequence[Incident], page: str) -> Alert:
    """Return one alert for many incidents of single users in one stream."""
    costliest = sorted(incidents, key=lambda each: -(each.rate or 0))
    users, stream = list(dict.fromkeys(u for e in costliest for u in e.users)), incidents[0].stream
    annotations = {
        "summary": f"{stream}: {len(users):,} users have an open incident",
        "users": _listed(users, len(users)),
        "page": f"{page}/?{urlencode({'stream': stream})}",
        "runbook": _runbook(STORM),
    }
    labels = {"alertname": STORM, "severity": "warning", "stream": stream}
    return Alert(labels, annotations, min(each.began for each in incidents))


def _text(text: str, longest: int = _LONGEST_TEXT) -> str:
    """Spell out whatever a receiver might act on, and cut what is too long for it."""
    text = _MARKUP.sub(lambda found: f"\\x{ord(found[0]):02x}", printable(text[: longest + 1]))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _listed(users: Sequence[str], count: int) -> str:
    named = ", ".join(_text(each, _LONGEST_NAME) for each in users[:_NAMED])
    return named + f" and {count - _NAMED:,} more" * (count > _NAMED)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _runbook(name: str) -> str:
    return f"docs/runbook.md#{name.lower()}"


def _given(values: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}
