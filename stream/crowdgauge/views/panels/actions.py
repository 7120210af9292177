"""What users did, and in what order."""

import heapq
from collections.abc import Mapping, Sequence

from crowdgauge.quantities import counted, percent
from crowdgauge.report import ChangedTransition, SymbolReport
from crowdgauge.views.panels.parts import (
    Column,
    Line,
    Panel,
    Span,
    Subject,
    Table,
    bar,
    muted,
    name,
    text_of,
)

_MOST_ACTIONS, _MOST_PAIRS = 100, 30


def action_name(action: str, overflow: str | None) -> Span:
    return muted("all other actions") if action == overflow else name(action)


def commonest_first(counts: Mapping[str, int], overflow: str | None) -> list[str]:
    """The rest together are no action, so they come last."""
    named = sorted(counts.keys() - {overflow}, key=lambda action: (-counts[action], action))
    return named[:_MOST_ACTIONS] + (
        [overflow] if overflow is not None and overflow in counts else []
    )


def actions_panel(subject: Subject) -> Panel | None:
    symbols = subject.report.symbols
    if not symbols or not symbols.counts:
        return None
    named = len(symbols.counts) - (symbols.overflow is not None)
    about = f"{counted(named, 'action')} {subject.period}."
    if symbols.overflow is not None:
        rest = percent(symbols.mle[symbols.overflow])
        about = f"The {named:,} commonest {subject.period}. All the others make {rest} of events."
    usual = {action: each.value for action, each in symbols.usual.items()}
    table = actions_table(symbols.counts, symbols.overflow, "Usual", usual)
    return Panel("symbols", "Actions", about, tables=[table], half=True)


def actions_table(
    counts: Mapping[str, int], overflow: str | None, against: str, shares: Mapping[str, float]
) -> Table:
    """Tabulate the actions, beside other `shares` in a column that is headed `against`."""
    whole, most = sum(counts.values()), max(counts.values())
    rows: list[list[Line]] = [
        [
            action_name(action, overflow),
            bar(counts[action] / most, "plain" if action == overflow else ""),
            f"{counts[action]:,}",
            percent(counts[action] / whole),
            muted(percent(shares[action])) if action in shares else "",
        ]
        for action in commonest_first(counts, overflow)
    ]
    columns = (
        Column("Action"),
        Column("", 14, minor=True),
        Column("Events", 11, number=True),
        Column("Share", 6, number=True),
        Column(against, max(6, len(against)), number=True),
    )
    return Table(columns, rows).without_empty_columns()


def transitions_panel(symbols: SymbolReport | None, has_users: bool) -> Panel | None:
    if not symbols or not symbols.counts or not has_users:
        return None
    title = "What follows what"
    if symbols.transitions is None:
        why = (
            "Each user's events are spread over several partitions, so their order is not known. "
            "Key the topic by user to see it."
        )
        return Panel("transitions", title, why, "not known")
    if not (common := transitions_table(symbols.transitions, symbols.overflow)).rows:
        return None
    changed = symbols.changed_transitions
    return Panel(
        "transitions",
        title,
        "Pairs of actions that one user made in a row, as shares of all such pairs.",
        f"most often {text_of(common.rows[0][0])}",
        tables=[common, _changed_table(changed, symbols.overflow)] if changed else [common],
    )


def transitions_table(transitions: Mapping[str, Mapping[str, int]], overflow: str | None) -> Table:
    pairs = [(n, a, b) for a, following in transitions.items() for b, n in following.items()]
    whole = sum(n for n, _, _ in pairs)
    named = (each for each in pairs if overflow not in each[1:])
    rows = [
        [_pair(a, b, overflow), f"{n:,}", percent(n / whole)]
        for n, a, b in heapq.nlargest(_MOST_PAIRS, named)
    ]
    columns = Column("One, then the next"), Column("Times", 11, True), Column("Share", 6, True)
    return Table(columns, rows, "Commonest")


def _changed_table(changed: Sequence[ChangedTransition], overflow: str | None) -> Table:
    rows = [
        [_pair(each.previous, each.symbol, overflow), percent(each.share), percent(each.usual)]
        for each in changed[:_MOST_PAIRS]
    ]
    columns = Column("One, then the next"), Column("Share", 6, True), Column("Usual", 6, True)
    return Table(columns, rows, "Most changed")


def _pair(previous: str, action: str, overflow: str | None) -> Line:
    return [action_name(previous, overflow), " → ", action_name(action, overflow)]
