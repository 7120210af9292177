"""Phrases that several views and commands share."""

from crowdgauge.config.units import spell
from crowdgauge.decode.outcomes import REASONS
from crowdgauge.quantities import about
from crowdgauge.report import Records
from estimators import Estimate

# A z-score this far from 0 comes by chance about once in 16,000 windows.
NOTABLE_Z = 4.0


def people(users: float) -> str:
    """Write an estimate of users, who come whole."""
    return about(round(users))


def span_of(estimate: Estimate) -> str:
    low, high = people(estimate.low), people(estimate.high)
    return low if low == high else f"{low} to {high}"


def chance(probability: float) -> str:
    """Write a probability as a percentage that is never 0% or 100%."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def total(cost: float) -> str:
    """Write a sum of weights, which is exact and may be small."""
    return f"{cost:,.0f}" if cost >= 100 else about(cost)


def ago(seconds: float) -> str:
    return "just now" if seconds < 1 else f"{spell(round(seconds))} ago"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def rejections(records: Records) -> list[str]:
    return [
        f"{n:,} rejected as {reason}: {REASONS[reason]}" for reason, n in records.rejected.items()
    ]
