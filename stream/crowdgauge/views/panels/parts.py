"""The parts that a view is made of, and the Subject that it is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec import Struct

from crowdgauge.config.units import Duration
from crowdgauge.printable import printable
from crowdgauge.quantities import Units
from crowdgauge.report import Incident, Report
from crowdgauge.views.wording import ago

_LONGEST_NAME = 200  # characters that are shown
_LONGEST_LINK = 1000  # characters of a name; escaped, a longer one may not fit in a request

Tone: TypeAlias = Literal["", "good", "plain", "warn", "bad"]
Place: TypeAlias = dict[str, str]  # a link's query, with any anchor under "#"


class Span(Struct, frozen=True, omit_defaults=True):
    """A piece of a line. A name is users' text, which is kept from reordering what is around it."""

    text: str
    look: Literal["", "name", "badge", "muted", "bar"] = ""
    tone: Tone = ""
    to: Place | None = None
    share: float = 0  # of a bar that is filled


Line: TypeAlias = str | Span | Sequence[str | Span]


class Figure(Struct, frozen=True, omit_defaults=True):
    label: str
    value: Line
    meaning: Line = ""
    tone: Tone = ""


class Column(Struct, frozen=True, omit_defaults=True):
    """Widths are fixed, in characters, so that nothing moves when a figure changes."""

    title: str
    width: int = 0  # those with none share the room that is left
    number: bool = False
    minor: bool = False  # left out on a narrow screen


class Table(Struct, frozen=True, omit_defaults=True):
    columns: Sequence[Column]
    rows: Sequence[Sequence[Line]]
    title: str = ""  # of several tables in a panel, the reader chooses one by its title
    shown: int = 10  # rows, until the reader asks for all

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.columns)) if any(row[i] for row in self.rows)]
        rows = [[row[i] for i in kept] for row in self.rows]
        return Table([self.columns[i] for i in kept], rows, self.title, self.shown)


class Series(Struct, frozen=True, omit_defaults=True):
    """A point is (x, y), or (x, low, high) in a band. One with only an x is a gap."""

    label: str
    look: Literal["line", "thin", "dashed", "band", "bars"]
    colour: Literal["accent", "second", "muted", "bad"]
    points: Sequence[Sequence[float]]


class Mark(Struct, frozen=True):
    """A stretch of a chart's time that an incident covers."""

    start: float
    end: float
    label: str
    to: Place | None


class Chart(Struct, frozen=True, omit_defaults=True):
    series: Sequence[Series]
    extent: tuple[float, float]  # of x
    ticks: Sequence[tuple[float, str]]
    timezone: str = ""  # if x is a time
    marks: Sequence[Mark] = ()
    logarithmic: bool = False


class Slider(Struct, frozen=True):
    label: str
    readings: Sequence[str]
    start: int


class Panel(Struct, frozen=True, omit_defaults=True):
    id: str  # its anchor
    title: str
    about: Line = ""
    brief: str = ""  # a panel that has one stays folded to this line until it is opened
    choices: Line = ""
    figures: Sequence[Figure] = ()
    chart: Chart | None = None
    tables: Sequence[Table] = ()
    slider: Slider | None = None
    notes: Sequence[Line] = ()
    half: bool = False  # it may stand beside another
    searchable: bool = False


class Notice(Struct, frozen=True):
    tone: Tone
    lead: str
    text: Line


class Verdict(Struct, frozen=True, omit_defaults=True):
    """What a view leads with."""

    tone: Tone
    title: Line
    text: Line = ""
    above: Line = ""
    figures: Sequence[Figure] = ()
    items: Sequence[tuple[Line, Line, Line]] = ()  # a kind, a sentence and a time


class View(Struct, frozen=True):
    verdict: Verdict | None
    notices: Sequence[Notice]
    panels: Sequence[Panel]


@dataclass(frozen=True, slots=True)
class Subject:
    """One window of a stream or of a group, and all that is known around it."""

    report: Report
    units: Units
    incidents: Sequence[Incident]  # of every stream, open and ended, in the order of detection
    now: float | None = None  # the present, as events tell time; None for a report on files

    @property
    def period(self) -> str:
        """The window, as the end of a sentence."""
        window = self.report.window
        if window == "all":
            return "in the whole input"
        if self.report.old and self.report.end:
            return f"in the {window} up to {self.units.time(self.report.end)}"
        return f"in the last {window}"

    @property
    def seconds(self) -> float | None:
        """The time observed. A sliding window is up to a pane short, which is not worth saying."""
        seconds = self.report.activity.duration_seconds if self.report.activity else None
        is_full = self.report.window != "all" and not self.report.partial
        return Duration(self.report.window).seconds if seconds and is_full else seconds

    @property
    def own_incidents(self) -> list[Incident]:
        """A stream's incidents include those of its groups."""
        stream, group = self.report.stream, self.report.group
        return [e for e in self.incidents if e.stream == stream and group in (None, e.group)]

    def about(self, report: Report) -> "Subject":
        return Subject(report, self.units, self.incidents, self.now)

    def clock(self, epoch: float) -> str:
        """Write a time as briefly as is clear: with no date if it is of the service's today."""
        time, day = self.units.time, "%Y-%m-%d"
        today = self.now is not None and time(epoch, day) == time(self.now, day)
        return time(epoch, "%H:%M:%S %Z") if today else time(epoch)

    def ago(self, epoch: float) -> str:
        return "" if self.now is None else ago(self.now - epoch)


def name(text: str, view: Literal["user", "group"] | None = None) -> Span:
    """Make users' text safe to show. With a `view`, it links to that."""
    shown = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 21]}…{text[-20:]}"
    to: Place | None = {view: text} if view and len(text) <= _LONGEST_LINK else None
    return Span(printable(shown), "name", to=to)


def badge(text: str, tone: Tone = "plain") -> Span:
    return Span(text, "badge", tone)


def muted(text: str) -> Span:
    return Span(text, "muted")


def rate(per_second: float, units: Units) -> Line:
    """Write a rate with its number standing out."""
    number, _, unit = units.rate(per_second).partition(" ")
    return number, " ", muted(unit)


def bar(share: float, tone: Tone = "") -> Span:
    return Span("", "bar", tone, share=round(min(share, 1), 3))


def spans_of(line: Line) -> list[Span]:
    pieces = [line] if isinstance(line, str | Span) else line
    return [Span(piece) if isinstance(piece, str) else piece for piece in pieces]


def text_of(line: Line) -> str:
    return "".join(span.text for span in spans_of(line))


def joined(spans: Sequence[Span], separator: str) -> list[str | Span]:
    return [piece for span in spans for piece in (separator, span)][1:]
