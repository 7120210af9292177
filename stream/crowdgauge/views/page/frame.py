"""A view with what surrounds it on the page. It changes with the page; programs use /api/v1."""

from collections.abc import Sequence

from msgspec import Struct

from crowdgauge.printable import printable
from crowdgauge.simulation.narration import Narration
from crowdgauge.views.panels.parts import Line, Notice, Span, Tone, View, name, spans_of

_LONGEST_TITLE, _LONGEST_NAME = 90, 40


class Page(Struct, frozen=True, kw_only=True):
    view: View
    title: str  # of the tab
    tone: Tone  # of the tab's icon
    trail: Line  # the way back to the stream's overview
    stream: str | None
    window: str | None
    streams: Sequence[str]
    windows: Sequence[str]
    state: Span
    pulse: str  # when the last event came
    time: str = ""  # of the service's answer
    has_users: bool = False
    ids_withheld: bool = False
    awaits_token: bool = False  # what the link leads to cannot be shown without it
    astray: Sequence[Notice] = ()  # on why the view is not the one that the link names
    narration: Narration | None = None


def heading_of(view: View, stream: str) -> tuple[str, Tone]:
    """Return the tab's title and tone, from the worst that the view has to say."""
    verdict, said = view.verdict, list[tuple[str, Tone]]()
    if verdict:
        first = f": {_brief(verdict.items[0][1])}" if verdict.items else ""
        said.append((_brief(verdict.title) + first, verdict.tone))
    said += [(each.lead.removesuffix("."), each.tone) for each in view.notices]
    tones = "bad", "warn", "good", "plain"
    text, tone = min(said, key=lambda each: tones.index(each[1]), default=("", "plain"))
    parts = "" if tone == "good" else clipped(text, _LONGEST_TITLE), printable(stream), "crowdgauge"
    return " · ".join(filter(None, parts)), tone


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _brief(line: Line) -> str:
    spans = spans_of(line)
    return "".join(clipped(s.text, _LONGEST_NAME) if s.look == "name" else s.text for s in spans)


def trail_of(kind: str, subject: str) -> Line:
    """`kind` is "incident", "user" or "group", or empty for the overview itself."""
    here = ["Group ", name(subject)] if kind == "group" else [kind.title()]
    return [Span("Overview", to={}), " / ", *here] if kind else ""
