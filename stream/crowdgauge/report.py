"""The estimates for one window and group. The JSON, metrics, page and table are views of this."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.text import Ints
from estimators import Estimate


class Records(Struct, frozen=True):
    """The records read since the stream's start. Each was counted, filtered or rejected."""

    read: int
    counted: int
    filtered: int
    rejected: dict[str, int]

    @staticmethod
    def of(tally: Ints) -> "Records":
        return Records.from_outcomes({outcome.label: int(tally[outcome]) for outcome in Outcome})

    @staticmethod
    def from_outcomes(counts: Mapping[str, int]) -> "Records":
        rejected = {label: n for label, n in counts.items() if n}
        counted, filtered = rejected.pop("counted", 0), rejected.pop("filtered", 0)
        return Records(sum(counts.values()), counted, filtered, rejected)

    @staticmethod
    def sum(parts: Iterable["Records"]) -> "Records":
        counts = Counter[str]()
        for part in parts:
            counts.update(part.by_outcome())
        return Records.from_outcomes(counts)

    def by_outcome(self) -> dict[str, int]:
        return {"counted": self.counted, "filtered": self.filtered, **self.rejected}


class Notice(Struct, frozen=True):
    """Something about a stream's records that its operator should know, and what to do about it."""

    kind: str  # one word from a fixed set, for programs
    text: str


class TopUserReport(Struct, frozen=True):
    user: str | None  # withheld from a reader who may not see ids
    events: int
    heavy_probability: float | None
    sustained: bool | None
    flagged: bool = False  # far over a limit, or steadily over it within the false-discovery rate
    exempt: bool = False
    stopped: bool = False  # absent from the end of the window
    weight: float | None = None


class LimitEffect(Struct, frozen=True):
    """What a rate limit would have done in this window."""

    limit: float  # in cost a second
    users_hit: float
    traffic_shed: float  # the share of all cost that lies above it


class LimitAdvice(Struct, frozen=True):
    curve: tuple[LimitEffect, ...]  # from the lowest limit to the highest
    one_in: dict[str, LimitEffect]  # the limits that hit one user in so many, where data tells
    present: LimitEffect | None = None  # of `heavy_rate`


class ChangedTransition(Struct, frozen=True):
    """A pair of symbols, with its share of all transitions now and at usual times."""

    previous: str
    symbol: str
    share: float
    usual: float


class ForecastRecord(Struct, frozen=True):
    """How the latest forecasts fared. Errors are mean relative errors."""

    checked: int
    error: float
    naive_error: float  # of the best rule of thumb
    coverage: float  # the share of the intervals that held the truth
    widening: float  # the factor now applied to the window's own intervals, for having missed
    rule: str = "as last time"  # which rule of thumb that is


OF_ONE_USER = ("heavy_user", "user_surge", "loop")  # kinds of incident


class Incident(Struct, frozen=True, kw_only=True):
    """Something that opens once and closes once. Times are epoch seconds."""

    kind: str
    stream: str
    window: str
    group: str | None
    users: tuple[str, ...] = ()
    symbol: str | None
    began: float
    detected: float
    ended: float | None
    summary: str  # it names users
    headline: str = ""  # the same with no id, for readers who may see none
    id: str = ""  # the same in every replica, and for as long as it lasts
    user_count: int = 0  # it stays when `users` are withheld
    rate: float | None = None  # the users' cost a second, when it was gravest
    limit: float | None = None  # in cost a second
    usual_rate: float | None = None  # their own earlier peak, in a surge
    share: float | None = None  # their part of the stream's cost at that rate
    cycle: tuple[str, ...] = ()  # the symbols of a loop or of a cohort's, in order

    @property
    def is_mass_surge(self) -> bool:
        """Whether it is a cohort of users who have become busier, and not of newcomers."""
        return self.kind == "cohort" and bool(self.usual_rate)

    def turn(self) -> tuple[float, float, str]:
        """Return its place in a list by detection, which is the same in every run and replica."""
        return self.detected, self.began, self.id

    def without_ids(self) -> "Incident":
        """The `id` of an incident of users is made from theirs, so a guess could be tried on it."""
        own = f"{self.kind}-{self.detected:.0f}-{self.began:.3f}" if self.users else self.id
        return replace(self, users=(), summary=self.headline or self.summary, id=own)


class Curves(Struct, frozen=True):
    """What the page draws. Time is in observed spans from the window's start, so 1 is now."""

    counts: list[tuple[int, int, float, float]]  # from, to, users observed, users fitted
    discovery: list[tuple[float, float]]  # time, users seen by then
    ahead: list[tuple[float, Estimate]]  # time, users expected by then


class ActivityReport(Struct, frozen=True, kw_only=True):
    """What is known of the users. The unknown is None.

    Rates are in cost a second: weight, or events if there is none.
    """

    events: int
    weight: float | None = None
    duration_seconds: float | None
    users_seen: int
    profile: dict[int, int]
    audience: Estimate | None = None
    horizon_windows: float
    new_users: Estimate | None = None
    pml_audience: Estimate | None = None  # the same two from this window alone, without history
    pml_new_users: Estimate | None = None
    usual_users: Estimate | None = None  # at this time of the week, from history alone
    heavy_rate: float | None = None
    heavy_rate_is_automatic: bool = False
    heavy_users: Estimate | None = None
    false_discovery_rate: float | None = None  # that the flagged users are held to
    top: tuple[TopUserReport, ...] = ()
    flagged: tuple[TopUserReport, ...] = ()  # all who are, costliest first, whatever `top` is
    advice: LimitAdvice | None = None
    rate_quantiles: dict[str, float] | None = None  # by percentile
    top_shares: dict[str, float] | None = None  # of all traffic, by percent of users
    active_users: float | None = None  # expected in one slot
    forecast_record: ForecastRecord | None = None  # of new users
    audience_record: ForecastRecord | None = None
    sampling_rate: float = 1.0  # the share of users kept; under 1 past the memory budget
    top_undercount: int = 0  # while sampling, the most by which a top user's events may be short
    curves: Curves | None = None


class SymbolReport(Struct, frozen=True):
    counts: dict[str, int]
    anchor: str | None
    mle: dict[str, float]
    msbe: dict[str, dict[str, float]]
    msbe_fallbacks: dict[str, int]  # symbols whose share is the MLE's for want of the pattern
    burstiness: float | None
    burstiness_by_symbol: dict[str, float]
    overflow: str | None = None  # the name that stands for all symbols past `max_symbols`
    usual: dict[str, Estimate] = {}  # each symbol's share at this time of the week
    # How often one symbol directly follows another within one user's events; None if not known.
    transitions: dict[str, dict[str, int]] | None = None
    changed_transitions: tuple[ChangedTransition, ...] = ()  # from usual, the greatest change first


class Report(Struct, frozen=True):
    stream: str
    window: str
    group: str | None
    records: Records
    start: float | None  # of the time observed, in epoch seconds
    end: float | None
    partial: bool  # the window is not yet full, or some of its records are unread or gone
    activity: ActivityReport | None
    symbols: SymbolReport | None
    coverage: float | None = None  # among replicas: the share of partitions that are up to date
    old: bool = False  # a service's window that ended too long ago to stand for now
    overflow: bool = False  # `group` stands for all groups past `max_groups`
    judged: bool = False  # history knows this time of the week, so incidents can open


class Step(NamedTuple):
    """The reports of one instant, and the incidents as they stood then, open or ended."""

    reports: Sequence[Report]
    incidents: Sequence[Incident] = ()
    listed: Sequence[Incident] = ()  # the same, but a last step has them as its period ends
