"""Which window is judged for incidents, and what was found there in an operator's words."""

import hashlib
import math
from collections.abc import Mapping

from msgspec.structs import replace

from crowdgauge.config.units import SECOND, spell
from crowdgauge.quantities import Units, counted, percent
from crowdgauge.report import Incident
from estimators import history

INCIDENTS_KEPT = 1000  # that have ended, of users and of the audience each
_SINCE = "since %a %H:%M %Z"


def judged_window(lengths: Mapping[str, int]) -> str:
    """Name the window nearest to an hour. No other is judged, so one fault is one incident."""
    return min(lengths, key=lambda name: abs(math.log(lengths[name] / (3600 * SECOND))))


def described(
    found: history.Incident, stream: str, window: str, group: str | None, timezone: str
) -> Incident:
    since = Units(timezone=timezone).time(found.began, _SINCE)
    if found.previous is not None:
        had = f"is {found.observed:.0%} of users' steps"
        what = f"{found.previous} → {found.symbol} {had} against a usual {found.usual:.0%}"
    elif found.kind == "mix_change":
        had = f"is {found.observed:.0%} of the events"
        what = f"{found.symbol} {had} against a usual {found.usual:.0%}"
    else:
        had = f"had {counted(found.observed, 'user')} in {spell(found.span)}"
        what = f"{stream if group is None else group} {had} against a usual {found.usual:,.0f}"
    return Incident(
        kind=found.kind,
        stream=stream,
        window=window,
        group=group,
        symbol=found.symbol,
        began=found.began,
        detected=found.detected,
        ended=found.ended,
        summary=f"{what}, {since}",
        headline=f"{what}, {since}",
    )


def of_users(incident: Incident, symbol_share: float, units: Units) -> Incident:
    """Say who, how much, doing what and since when. `symbol_share` is that of its main symbol."""
    rate = incident.rate or 0
    pace = f"{'spends' if units.weight else 'sends'} {units.rate(rate)}"
    doing = f", mostly {incident.symbol}" if incident.symbol and symbol_share > 0.5 else ""
    if incident.kind == "cohort":
        making = f", and make {percent(incident.share or 0)} of the traffic with {units.rate(rate)}"
        what = f"{'surged' if incident.is_mass_surge else 'arrived'} together" + making * (rate > 0)
        doing = f", repeating {' → '.join(incident.cycle)}" if len(incident.cycle) > 1 else doing
    elif incident.kind == "loop":
        what, doing = (
            f"repeats {' → '.join(incident.cycle)}",
            f", at {units.rate(rate)}" * (rate > 0),
        )
    elif incident.usual_rate == 0:
        what = f"has no usual rate yet, and {pace} more steadily than newcomers do"
    elif incident.usual_rate is not None:
        what = f"{pace} against their usual peak of {units.amount(incident.usual_rate)}"
    else:
        what = f"{pace} against a limit of {units.amount(incident.limit or 0)}"
    where = f" in {incident.group}" if incident.group else ""
    rest = f"{where} {what}{doing}, {units.time(incident.began, _SINCE)}"
    if incident.kind == "cohort":
        who = anyone = counted(incident.user_count, "alike user")
    else:
        who, anyone = incident.users[0], "A user"
    return replace(incident, summary=who + rest, headline=anyone + rest)


def with_id(incident: Incident, subject: object, taken: set[str]) -> Incident:
    """Give a new incident an id that is not `taken`, and add it to those.

    Replicas look at different instants. They agree on the subject, the day, and the incidents that
    it has had before, so the id is made from those alone.
    """
    about = repr((incident.stream, subject, incident.began // 86400)).encode()
    digest, number = hashlib.sha256(about).hexdigest()[:12], 1
    while (name := f"{digest}-{number}") in taken:
        number += 1
    taken.add(name)
    return replace(incident, id=name)
