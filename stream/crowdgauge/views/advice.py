"""/api/v1/advice: what a rate limit would have done."""

from msgspec import Struct

from crowdgauge.report import LimitEffect, Report


class Advice(Struct, frozen=True):
    """`asked` is for the request's limit, and `present` for the one that is in force."""

    stream: str
    window: str
    group: str | None
    users_seen: int | None = None
    asked: LimitEffect | None = None
    present: LimitEffect | None = None
    one_in: dict[str, LimitEffect] = {}
    curve: tuple[LimitEffect, ...] = ()


class AdviceReply(Struct, frozen=True):
    advice: list[Advice]


def advice_of(report: Report, asked: LimitEffect | None = None) -> Advice:
    place, activity = (report.stream, report.window, report.group), report.activity
    if not (activity and (advice := activity.advice)):
        return Advice(*place, activity.users_seen if activity else None)
    return Advice(*place, activity.users_seen, asked, advice.present, advice.one_in, advice.curve)
