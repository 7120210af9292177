"""What a rate limit would do."""

from crowdgauge.quantities import Units, percent
from crowdgauge.report import LimitEffect
from crowdgauge.views.panels.parts import Column, Line, Panel, Slider, Subject, Table
from crowdgauge.views.wording import capitalised, people


def limits_panel(subject: Subject) -> Panel | None:
    activity, units = subject.report.activity, subject.units
    if not activity or not (advice := activity.advice) or not advice.curve:
        return None
    named = [(f"Hits 1 in {int(n):,}", effect) for n, effect in advice.one_in.items()]
    if advice.present:
        named.append(("As now", advice.present))
    rows: list[list[Line]] = [
        [label, units.amount(each.limit), people(each.users_hit), percent(each.traffic_shed)]
        for label, each in sorted(named, key=lambda pair: pair[1].limit)
    ]
    columns = (
        Column("Limit"),
        Column(capitalised(f"{units.cost} {units.per}"), 11, number=True),
        Column("Users hit", 6, number=True),
        Column("Refused", 7, number=True),
    )
    shown = advice.present or next(iter(advice.one_in.values()), advice.curve[-1])
    curve = sorted({*advice.curve, shown}, key=lambda each: each.limit)
    return Panel(
        "limits",
        "What a rate limit would do",
        f"Had each user been held to it {subject.period}, it would have hit so many, and refused "
        f"this share of all {units.cost}.",
        _reading(shown, units),
        tables=[Table(columns, rows)] if rows else [],
        slider=Slider("Try a limit", [_reading(e, units) for e in curve], curve.index(shown)),
    )


def _reading(effect: LimitEffect, units: Units) -> str:
    hit = people(effect.users_hit)
    if not effect.traffic_shed:
        return f"{units.rate(effect.limit)} hits nobody"
    return (
        f"{units.rate(effect.limit)} hits {hit} user{'' if hit == '1' else 's'} and refuses "
        f"{percent(effect.traffic_shed)}"
    )
