"""Incidents: who, since when, how much and doing what."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from crowdgauge.config.units import spell
from crowdgauge.printable import printable
from crowdgauge.quantities import about, counted, percent
from crowdgauge.report import OF_ONE_USER, Incident
from crowdgauge.views.panels.parts import (
    Column,
    Figure,
    Line,
    Panel,
    Place,
    Span,
    Subject,
    Table,
    Verdict,
    badge,
    joined,
    name,
    rate,
)

_LONG_NAME = 40  # characters, past which a name in a sentence may be cut short
MOST_LISTED = 200  # incidents in a table, or members of a cohort

# Each kind's label, and what its subject is doing and did. The most pressing comes first.
KINDS = {
    "heavy_user": ("over the limit", "is over the limit", "went over the limit"),
    "cohort": ("swarm", "arrived together", "arrived together"),
    "audience_drop": ("few users", "has far fewer users than usual", "had far fewer users"),
    "loop": ("loop", "is stuck in a loop", "was stuck in a loop"),
    "user_surge": ("surge", "is far busier than usual", "was far busier than usual"),
    "audience_surge": ("many users", "has far more users than usual", "had far more users"),
    "mix_change": ("mix changed", "has an unusual mix of actions", "had an unusual mix"),
}
OF_THE_AUDIENCE = ("audience_drop", "audience_surge")


def most_pressing_first(incidents: Sequence[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda e: (list(KINDS).index(e.kind), -(e.rate or 0), e.detected))


def place_of(incident: Incident) -> Place | None:
    return {"stream": incident.stream, "incident": incident.id} if incident.id else None


def kind_of(incident: Incident) -> Span:
    label = badge(_words_for(incident)[0], "bad" if incident.ended is None else "plain")
    return replace(label, to=place_of(incident))


def title_of(incident: Incident) -> list[str | Span]:
    who: str | Span = name(incident.group, "group") if incident.group else "The stream"
    if incident.kind == "cohort":
        who = f"{incident.user_count or len(incident.users):,} alike users"
    elif incident.kind in OF_ONE_USER:
        who = name(incident.users[0], "user") if incident.users else "A user"
    _, doing, did = _words_for(incident)
    return [who, f" {doing if incident.ended is None else did}"]


def _words_for(incident: Incident) -> tuple[str, str, str]:
    if incident.is_mass_surge:
        return "mass surge", "surged together", "surged together"
    if incident.kind == "user_surge" and not incident.usual_rate:
        return "surge", "is unusually busy for a newcomer", "was unusually busy for a newcomer"
    return KINDS[incident.kind]


def sentence_of(incident: Incident, linked: bool = True) -> list[str | Span]:
    """Return the summary, with the user or group that it opens with set apart as a name.

    So are the names further on that are long, or that may run from right to left.
    """
    rest, spans = printable(incident.summary), list[str | Span]()
    for text in filter(None, (*incident.users[:1], incident.group)):
        if not spans and rest.startswith(f"{printable(text)} "):
            spans.append(replace(name(text), to=place_of(incident) if linked else None))
            rest = rest.removeprefix(printable(text))
    others = filter(None, (incident.group, incident.symbol, *incident.cycle))
    apart = {
        printable(each): each for each in others if len(each) > _LONG_NAME or not each.isascii()
    }
    pattern = "|".join(map(re.escape, sorted(apart, key=len, reverse=True)))
    pieces = re.split(f"({pattern})", rest) if apart else [rest]
    return spans + [name(apart[each]) if each in apart else each for each in pieces]


def length_of(incident: Incident, subject: Subject) -> str:
    if incident.ended is not None:
        return f"closed after {spell(round(incident.ended - incident.began))}"
    until = max(subject.now or subject.report.end or 0, incident.detected)
    return f"open for {spell(round(until - incident.began))}"


def item_of(incident: Incident, subject: Subject) -> tuple[Line, Line, Line]:
    sentence = sentence_of(incident)
    if incident.stream != subject.report.stream:
        sentence = [f"In {printable(incident.stream)}: ", *sentence]
    return kind_of(incident), sentence, length_of(incident, subject)


def incident_verdict(incident: Incident, subject: Subject, linked: bool = False) -> Verdict:
    state = length_of(incident, subject)
    if incident.ended is not None:
        state = f"ended {subject.ago(incident.ended) or subject.clock(incident.ended)}, {state}"
    where = in_group(None if incident.kind in OF_THE_AUDIENCE else incident.group)
    return Verdict(
        "bad" if incident.ended is None else "plain",
        title_of(incident),
        sentence_of(incident, linked=False),
        [
            kind_of(incident) if linked else replace(kind_of(incident), to=None),
            f" {state}",
            *where,
        ],
        list(_facts(incident, subject)),
    )


def in_group(group: str | None) -> list[str | Span]:
    return [] if group is None else [" in ", name(group, "group")]


def _facts(incident: Incident, subject: Subject) -> Iterator[Figure]:
    units, delay = subject.units, round(incident.detected - incident.began)
    noticed = f"noticed after {spell(delay)}" if delay > 0 else "noticed at once"
    yield Figure("Since", subject.clock(incident.began), noticed)
    if incident.rate is not None:
        against = "all of them together" if incident.kind == "cohort" else ""
        if incident.kind == "user_surge" and incident.usual_rate:
            times = about(incident.rate / incident.usual_rate)
            against = f"{times} times their usual {units.amount(incident.usual_rate)}"
        elif incident.kind == "heavy_user" and incident.limit:
            times = about(incident.rate / incident.limit)
            against = f"{times} times the limit of {units.amount(incident.limit)}"
        yield Figure("How much, at the peak", rate(incident.rate, units), against)
    if incident.cycle:
        steps = joined([name(each) for each in incident.cycle], " → ")
        yield Figure("Doing", steps, "over and over")
    elif incident.symbol is not None:
        changed = incident.kind == "mix_change"
        meaning = "the action that moved most" if changed else "their main action"
        yield Figure("Action" if changed else "Doing", name(incident.symbol), meaning)
    if incident.share is not None:
        yield Figure("Share", percent(incident.share), f"of all {units.cost} at that time")


def incidents_panel(
    incidents: Sequence[Incident], subject: Subject, title: str = "", most: int = MOST_LISTED
) -> Panel | None:
    """List the incidents, the open ones first and then the latest."""
    if not incidents:
        return None
    rows: list[list[Line]] = [
        [kind_of(each), _without_time(each), subject.clock(each.began), length_of(each, subject)]
        for each in sorted(incidents, key=lambda e: (e.ended is not None, -e.detected))[:most]
    ]
    columns = (
        Column("Kind", 16),
        Column("What happened"),
        Column("Began", 25),
        Column("Length", 18, number=True, minor=True),
    )
    more = f"These are the latest {most:,} of {len(incidents):,}."
    return Panel(
        "incidents",
        title or ("Incidents" if subject.now is None else "Recent incidents"),
        tables=[Table(columns, rows, shown=5)],
        notes=[more] * (len(incidents) > most),
    )


def _without_time(incident: Incident) -> Line:
    """The table has a column for the start, with its date."""
    summary = incident.summary.rpartition(", since ")[0] or incident.summary
    return sentence_of(replace(incident, summary=summary))


def members_panel(incident: Incident) -> Panel | None:
    if incident.kind != "cohort" or not incident.users:
        return None
    members = max(incident.user_count, len(incident.users))
    rows = [[name(user, "user")] for user in incident.users[:MOST_LISTED]]
    rest = "The rest are in /api/v1/incidents, or in the output of --json."
    return Panel(
        "members",
        "Members",
        f"{counted(members, 'user')} who began together. Any who stand out are named apart.",
        tables=[Table([Column("User")], rows, shown=18)],
        notes=[rest] * (members > len(rows)),
    )
