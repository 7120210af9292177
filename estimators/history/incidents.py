"""Turns what is seen of a stream at each instant into incidents that open once and close once."""

from collections.abc import Container, Iterable
from dataclasses import astuple, dataclass, replace
from typing import Literal, TypeAlias

from estimators.history.steps import WEEK, State

Kind: TypeAlias = Literal["audience_drop", "audience_surge", "mix_change"]

LEAST_EVIDENCE = 300  # seconds of traffic that must have been far from usual
LEAST_CALM = 600  # seconds for which it must be usual again, and at least a quarter of the window
MOST_OPEN = 100  # incidents of groups


@dataclass(frozen=True)
class Incident:
    """Times are epoch seconds. `observed` and `usual` are as they were when it was detected.

    They count the users in the last `span` seconds, or, in a mix change, are shares of `symbol`.
    Where only the order has changed, they are shares of the transition to it from `previous`.
    """

    kind: Kind
    group: int | None
    symbol: str | None
    began: float
    detected: float
    ended: float | None
    observed: float
    usual: float
    span: float
    previous: str | None = None


@dataclass
class _Case:
    incident: Incident
    is_open: bool
    last_far: float
    calm_since: float | None = None


class Watch:
    """Holds the incidents that are open, or that wait for more evidence."""

    def __init__(self, window: float) -> None:
        self._calm = max(LEAST_CALM, window / 4)
        self._cases: dict[tuple[Kind, int | None], _Case] = {}

    def open(self) -> list[Incident]:
        return [case.incident for case in self._cases.values() if case.is_open]

    def update(
        self, now: float, far: Iterable[Incident], over: Container[Incident]
    ) -> list[Incident]:
        """Return the incidents that open or close now.

        `far` is what is far from usual, gravest first, and `over` is what is usual again.
        """
        found = {(incident.kind, incident.group): incident for incident in far}
        for key, incident in found.items():
            if key not in self._cases and (key[1] is None or len(self._cases) < MOST_OPEN):
                self._cases[key] = _Case(incident, False, now)
        changed = []
        for key, case in list(self._cases.items()):
            if key in found:
                case.last_far, case.calm_since = now, None
                seen_from = case.incident.detected - case.incident.span
                if not case.is_open and now - seen_from >= LEAST_EVIDENCE:
                    case.incident, case.is_open = (
                        replace(found[key], began=case.incident.began),
                        True,
                    )
                    changed.append(case.incident)
            elif not case.is_open:
                del self._cases[key]
            elif case.incident not in over and now - case.last_far < WEEK:
                case.calm_since = None
            elif case.calm_since is None:
                case.calm_since = now
            elif now - case.calm_since >= self._calm:
                changed.append(replace(self._cases.pop(key).incident, ended=case.calm_since))
        return changed

    def state(self) -> State:
        cases = (astuple(case) for case in self._cases.values())
        return {"cases": [[list(incident), *rest] for incident, *rest in cases]}

    def restore(self, state: State) -> None:
        cases = (_Case(Incident(*incident), *rest) for incident, *rest in state["cases"])
        self._cases = {(case.incident.kind, case.incident.group): case for case in cases}
