"""The table of groups."""

from crowdgauge.quantities import counted, percent
from crowdgauge.views.groups import GroupRow, GroupsReply
from crowdgauge.views.panels.incidents import kind_of
from crowdgauge.views.panels.parts import Column, Line, Panel, Subject, Table, bar, muted, name
from crowdgauge.views.wording import capitalised, span_of, total


def groups_panel(subject: Subject, by_size: GroupsReply, by_change: GroupsReply) -> Panel | None:
    if not by_size.total:
        return None
    tables = [_table(by_size, "Largest", subject)]
    if any(row.usual_users for row in by_change.groups):
        tables.append(_table(by_change, "Furthest from usual", subject))
    listed = len(by_size.groups)
    more = f"The first {listed:,} of {by_size.matching:,} are listed."
    return Panel(
        "groups",
        "Groups",
        f"{counted(by_size.total, 'group')} {subject.period}.",
        tables=tables,
        notes=[more] * (by_size.matching > listed),
        searchable=True,
    )


def _table(groups: GroupsReply, title: str, subject: Subject) -> Table:
    columns = (
        Column("Group"),
        Column("", 15, minor=True),
        Column("", 18, minor=True),
        Column("Users", 9, number=True),
        Column("Usual users", 16, number=True, minor=True),
        Column("Change", 8, number=True),
        Column("Events", 12, number=True, minor=True),
        Column(capitalised(subject.units.cost), 14, number=True, minor=True),
        Column("Share", 6, number=True),
    )
    largest = max((each.share for each in groups.groups), default=0) or 1
    rows = [_row(each, largest, subject) for each in groups.groups]
    return Table(columns, rows, title, shown=6).without_empty_columns()


def _row(group: GroupRow, largest: float, subject: Subject) -> list[Line]:
    own = subject.own_incidents if group.incidents else ()
    incidents = (each for each in own if each.group == group.group and each.ended is None)
    usual, change = group.usual_users, "" if group.change is None else f"{group.change:+.0%}"
    is_usual = usual and usual.low <= group.users <= usual.high
    return [
        name(group.group, "group"),
        next(map(kind_of, incidents), ""),
        bar(group.share / largest),
        f"{group.users:,}" if subject.report.activity else "",
        muted(span_of(usual)) if usual else "",
        muted(change.replace("-0%", "0%").replace("+0%", "0%")) if is_usual else change,
        f"{group.events:,}",
        "" if group.weight is None else total(group.weight),
        percent(group.share),
    ]
