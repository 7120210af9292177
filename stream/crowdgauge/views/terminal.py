"""Prints the page's views as text, for a person at a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from crowdgauge.quantities import Units
from crowdgauge.report import Incident, Records, Report, Step
from crowdgauge.views.panels.finished import Finished
from crowdgauge.views.panels.incidents import kind_of, length_of, sentence_of
from crowdgauge.views.panels.parts import (
    Column,
    Figure,
    Line,
    Panel,
    Subject,
    Table,
    View,
    spans_of,
    text_of,
)
from crowdgauge.views.wording import capitalised, people, rejections, span_of, total

_STEPS_SHOWN, _GROUPS_SHOWN = 24, 100
_STYLES = {"": "", "plain": "", "good": "green", "warn": "yellow", "bad": "red"}
_LEFT_OUT = ("estimators", "pipeline")  # panels; the records' outcomes are printed first
_IN_FULL = ("heavy", "groups")  # panels whose tables are as long as the reader asked for


def print_records(records: Records, console: Console) -> None:
    console.print(
        f"{records.read:,} records read: {records.counted:,} counted, {records.filtered:,} "
        f"filtered out, {sum(records.rejected.values()):,} rejected."
    )
    for line in rejections(records):
        console.print(Text(f"  {line}", "yellow"))


def print_reports(finished: Finished, console: Console) -> None:
    print_records(finished.records, console)
    for whole in finished.wholes:
        print_view(finished.overview(whole, _GROUPS_SHOWN), console)
    console.print(Text("\n--html or --json has more, such as the MLE and the MSBE.", "dim"))


def print_view(view: View, console: Console) -> None:
    if verdict := view.verdict:
        console.print(
            Text.assemble("\n", (text_of(verdict.title), f"bold {_STYLES[verdict.tone]}"))
        )
        console.print(Padding(_text(verdict.text), (0, 0, 0, 2), expand=False))
    for each in view.notices:
        text = _text([span for span in spans_of(each.text) if not span.to])  # without the links
        console.print(Text.assemble("\n", (each.lead, _STYLES[each.tone]), " ", text))
    for panel in view.panels:
        if panel.id not in _LEFT_OUT and (panel.figures or panel.tables):
            _print_section(panel.title, _parts(panel), console)


def print_steps(steps: Iterable[Step], count: int, units: Units, console: Console) -> None:
    """Print every incident, and a few of the `count` steps, evenly spaced up to the last."""
    stride = -(-count // _STEPS_SHOWN)
    shown: dict[str, list[Report]] = {}
    judged = False
    for number, step in enumerate(steps, 1):
        judged = judged or any(each.judged for each in step.reports)
        for report in step.reports if (count - number) % stride == 0 else ():
            if report.group is None:
                shown.setdefault(report.window, []).append(report)
    for window, reports in shown.items():
        parts: list[RenderableType] = [_grid(_steps(reports, units), len(reports))]
        if stride > 1:
            parts.append(Text(f"{len(reports)} of {count:,} steps; --csv lists them all.", "dim"))
        _print_section(f"Windows of {window}", parts, console)
    subject = Subject(step.reports[0], units, step.listed)
    parts = [_incidents(step.listed, subject) if step.listed else "None."]
    if not judged:
        parts.append(Text("Changes in the audience or its actions need a week of history.", "dim"))
    _print_section("Incidents", parts, console)


def _print_section(title: str, parts: Iterable[RenderableType], console: Console) -> None:
    console.print(Text(f"\n{title}", "bold cyan"))
    for part in parts:
        console.print(Padding(part, (0, 0, 0, 2), expand=False))


def _parts(panel: Panel) -> Iterator[RenderableType]:
    if panel.about and not panel.chart:
        yield _text(panel.about, "dim")
    if panel.figures:
        yield _figures(panel.figures)
    for table in panel.tables[:1]:
        shown = len(table.rows) if panel.id in _IN_FULL else table.shown
        yield _grid(table, shown)
        if len(table.rows) > shown:
            yield Text("and more; --json lists them all.", "dim")
    yield from (_text(each, "dim") for each in panel.notes)


def _figures(figures: Sequence[Figure]) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(max_width=22)
    grid.add_column(no_wrap=True, justify="right")
    for each in figures:
        value = _text(each.value, f"bold {_STYLES[each.tone]}")
        grid.add_row(Text(each.label), value, _text(each.meaning, "dim"))
    return grid


def _steps(reports: Sequence[Report], units: Units) -> Table:
    titles = "Events", capitalised(units.cost), "Users", "Usual users", "Flagged", "Audience"
    columns = [
        Column(f"Ending ({units.timezone})"),
        *(Column(title, number=True) for title in titles),
        Column(""),
    ]
    rows: list[list[Line]] = []
    for report in reports:
        cells = [f"{sum(report.symbols.counts.values()) if report.symbols else 0:,}", *[""] * 5]
        if activity := report.activity:
            cells = [
                f"{activity.events:,}",
                "" if activity.weight is None else total(activity.weight),
                f"{activity.users_seen:,}",
                span_of(activity.usual_users) if activity.usual_users else "",
                f"{len(activity.flagged):,}" if activity.flagged else "",
                people(activity.audience.value) if activity.audience else "",
            ]
        end = units.time(report.end or 0, "%a %F %T").removesuffix(":00")
        rows.append([end, *cells, "partial" if report.partial else ""])
    return Table(columns, rows).without_empty_columns()


def _incidents(incidents: Sequence[Incident], subject: Subject) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for each in sorted(incidents, key=lambda each: each.began):
        kind = _text(kind_of(each), "bold")
        grid.add_row(
            subject.units.time(each.began, "%a %F %H:%M"),
            Text.assemble(kind, f", {length_of(each, subject)}\n", _text(sentence_of(each))),
        )
    return grid


def _grid(table: Table, shown: int) -> Grid:
    """The first column folds, so that a long name leaves the figures whole."""
    rows = [[_text(cell) for cell in row] for row in table.rows[:shown]]
    kept = [i for i in range(len(table.columns)) if any(row[i] for row in rows)]
    grid = Grid(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
        pad_edge=False,
        header_style="dim",
    )
    for i in kept:
        column, title = table.columns[i], Text(table.columns[i].title)
        if i == kept[0]:
            grid.add_column(title, overflow="fold", max_width=48)
        else:
            width = max(min(len(title), 14), *(len(row[i]) for row in rows))
            grid.add_column(title, justify="right" if column.number else "left", width=width)
    for row in rows:
        grid.add_row(*(row[i] for i in kept))
    return grid


def _text(line: Line, style: str = "") -> Text:
    """Users' text is never read as markup."""
    spans = spans_of(line)
    styled = ((each.text, "dim" if each.look == "muted" else _STYLES[each.tone]) for each in spans)
    return Text.assemble(*styled, style=style)
