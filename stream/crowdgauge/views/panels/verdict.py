"""What a stream's or a group's view leads with: what is wrong, by name, or that nothing is."""

from collections.abc import Sequence

from crowdgauge.quantities import counted
from crowdgauge.report import ActivityReport, Incident
from crowdgauge.views.panels.incidents import (
    incident_verdict,
    item_of,
    most_pressing_first,
    place_of,
    title_of,
)
from crowdgauge.views.panels.parts import Line, Span, Subject, Verdict, joined, name

_LISTED = 5  # which fit on a laptop's first screen
_JUST_ENDED = 3600  # seconds for which an incident that has ended is still mentioned


def verdict_of(subject: Subject, trusted: bool) -> Verdict | None:
    """All is said to be well only if the figures are `trusted` to be current and whole."""
    report, own = subject.report, subject.own_incidents
    still_open = [e for e in (own if report.group else subject.incidents) if e.ended is None]
    if len(still_open) == 1 and still_open[0] in own:
        return incident_verdict(still_open[0], subject, linked=True)
    if still_open:
        title = counted(len(still_open), "open incident")
        text = f"Of {len(own):,} in this replay." if subject.now is None else ""
        return Verdict("bad", title, text, items=_items(most_pressing_first(still_open), subject))
    if own and subject.now is None:
        title = f"{counted(len(own), 'incident')} in this replay"
        return Verdict("warn", title, items=_items(most_pressing_first(own), subject))
    if report.activity and report.activity.flagged:
        return _over_the_limit(report.activity, subject)
    if not trusted:
        return None
    return Verdict("good", "Nothing needs attention", _reassurance(subject))


def _items(incidents: Sequence[Incident], subject: Subject) -> list[tuple[Line, Line, Line]]:
    items = [item_of(each, subject) for each in incidents[:_LISTED]]
    if more := len(incidents) - len(items):
        items.append(("", Span(f"and {more:,} more", to={"#": "incidents"}), ""))
    return items


def _over_the_limit(activity: ActivityReport, subject: Subject) -> Verdict:
    """Users can be flagged with no incident: in a report on files, or in a window not judged."""
    flagged, current = activity.flagged, subject.now is not None and not subject.report.old
    who: str | Span = counted(len(flagged), "user")
    if len(flagged) == 1 and flagged[0].user is not None:
        who = name(flagged[0].user, "user")
    verb = (("was", "were"), ("is", "are"))[current][len(flagged) > 1]
    text: list[str | Span] = []
    if activity.heavy_rate:
        text.append(f"The limit is {subject.units.rate(activity.heavy_rate)}. ")
    names = [name(each.user, "user") for each in flagged[:3] if each.user is not None]
    if len(names) > 1:
        text += ["The busiest: ", *joined(names, ", "), "."]
    return Verdict(
        "plain" if subject.report.old else "bad", [who, f" {verb} flagged as over the limit"], text
    )


def _reassurance(subject: Subject) -> list[str | Span]:
    activity, text = subject.report.activity, list[str | Span]()
    if activity:
        seen, usual, against = activity.users_seen, activity.usual_users, ""
        if usual and not subject.report.partial:
            against = ", as usual for this time"
            if not usual.low <= seen <= usual.high:
                against = f", {'fewer' if seen < usual.low else 'more'} than usual for this time"
        text.append(f"{counted(seen, 'user')} {subject.period}{against}. ")
        text += ["Nobody is flagged as over the limit. "] * bool(activity.heavy_rate)
        if activity.heavy_rate and subject.report.window == "all":
            text.append("That is on average; --window 1h --every 10m also finds bursts. ")
    last = max(subject.own_incidents, key=lambda each: each.ended or 0, default=None)
    if last and last.ended and subject.now and subject.now - last.ended < _JUST_ENDED:
        link = Span(f"An incident ended {subject.ago(last.ended)}", to=place_of(last))
        text += [link, ": ", *title_of(last), "."]
    return text
