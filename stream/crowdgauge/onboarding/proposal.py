"""Ranks a sample's fields as the user, the time and the symbol, by their names and values."""

import math
import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from crowdgauge.config.units import SECOND
from crowdgauge.decode.addresses import is_address
from crowdgauge.decode.proxies import holds_addresses
from crowdgauge.decode.routes import holds_paths
from crowdgauge.onboarding.columns import Column
from crowdgauge.onboarding.names import (
    BYSTANDERS,
    NUMBERS,
    THINGS,
    WHAT,
    WHEN,
    WHO,
    WORK,
    named,
    words_of,
)

_ROUTES = 0.8  # the weight of URL paths as symbols, once their ids are taken out
_UNNAMED = 0.15
ENOUGH_FOR_TWO_USERS = 20  # records; a field with one value in so many does not tell users apart
_CROWD = 20  # distinct values, which a field needs to be taken for users without their name
_DEPTH_COST = 0.97  # of like fields, the envelope's is about the event, and a nested one may not be
_WORTH_PROPOSING = 0.05
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M| ?Z| ?[+-]\d\d:?\d\d)?", re.IGNORECASE)
_PLACE_IN_CODE = re.compile(r"\S+\.[a-z]{1,5}:\d+")  # a logger's `caller`, such as main.go:21
_EMAIL = re.compile(r"[^\s@/]+@[^\s@/]+\.[a-z]+")
_YEAR_1990, _DAY = 631_152_000 * SECOND, 86_400 * SECOND


@dataclass(frozen=True, slots=True)
class Candidate:
    column: Column
    score: float
    names_user: bool  # It is offered as the user, and not merely because its values recur.
    reason: str  # never holds a value of the field, which may be a user id


def ranked(role: str, columns: Sequence[Column], taken: Collection[str]) -> list[Candidate]:
    """The best first; empty if no field is plausible."""
    found = []
    for column in (each for each in columns if each.filled and each.name not in taken):
        words = words_of(column.name)
        score, reason = (0, "") if words[-1] in NUMBERS else _JUDGES[role](column)
        score *= column.share * _DEPTH_COST ** column.name.count(".")
        if BYSTANDERS & set(words) or ".0" in column.name:
            score /= 2
        # A record that lacks a chosen field is rejected, so gaps count double against it. But
        # the few lines of an application's log that name a user beat a guess at all of them.
        names_user = role == "user" and _like_a_user(column) > 0
        if score * (1 if names_user else column.share) >= _WORTH_PROPOSING:
            share = f"{math.floor(100 * column.share)}%" if column.share < 1 else "all"
            reason = f"{reason}; in {share} of the records"
            found.append(Candidate(column, score * column.share, names_user, reason))
    return sorted(found, key=lambda each: (not each.names_user, -each.score))


def clock_beside(date: Column, columns: Sequence[Column]) -> Column | None:
    """Return the column that has the time of day, if this one has only dates."""
    clocks = (each for each in columns if each.filled and all(map(_CLOCK.fullmatch, each.values)))
    by_name = sorted(clocks, key=lambda each: -named(each.name, WHEN))
    return by_name[0] if by_name and _has_only_dates(date) else None


def unread_time(columns: Sequence[Column]) -> Column | None:
    """Return a column that is surely named like a time, for when none reads as one."""
    return next((each for each in columns if each.filled and named(each.name, WHEN) >= 0.8), None)


def _has_only_dates(column: Column) -> bool:
    return not ((column.times - column.times[:1]) % _DAY).any() and not any(
        ":" in v for v in column.values
    )


def _like_a_user(column: Column) -> float:
    """Go by its name, or else by its holding many emails or addresses."""
    if words_of(column.name) == ["uid"] and column.distinct == column.filled >= _CROWD:
        return WHO["key"]  # It may stand for "unique id", as in Zeek's logs.
    if (weight := named(column.name, WHO)) or column.distinct < _CROWD:
        return weight
    if all(map(_EMAIL.fullmatch, column.values)):
        return WHO["email"]
    return WHO["ip"] if all(map(is_address, column.values)) else 0


def _as_user(column: Column) -> tuple[float, str]:
    weight, filled = _like_a_user(column), column.filled
    distinct = column.users if weight else column.distinct
    if (
        _is_flag(column)
        or all(map(_PLACE_IN_CODE.fullmatch, column.values))
        or (_is_measure(column) and weight < 0.7)
        or (distinct == 1 and filled >= ENOUGH_FOR_TWO_USERS)
    ):
        return 0, ""
    spread = f"{distinct:,} distinct in {filled:,}"
    repeats = distinct < 0.98 * filled
    if weight:
        variety = min(1.0, 0.5 + distinct / 40) / (1 + (distinct == 1))
        # Of two addresses, a CDN's is the one with fewer values.
        variety += holds_addresses(column.name) * distinct / filled / 100
        lead = "named like a user" if named(column.name, WHO) else "holds addresses"
        return weight * variety * (1 if repeats else 0.8), f"{lead}; {spread}"
    if not repeats or distinct < _CROWD or named(column.name, WHAT) or _as_time(column)[0]:
        return 0, ""
    words = words_of(column.name)
    like_id, are_numbers = words[-1] in ("id", "uuid", "guid"), _are_integers(column)
    if (WORK | THINGS) & set(words[-2:]) or (are_numbers and not like_id):
        return 0, ""
    return _UNNAMED * (1 + like_id), f"a guess, since many values recur: {spread}"


def _as_symbol(column: Column) -> tuple[float, str]:
    """Symbols become metric labels, so nothing that may identify a user is proposed."""
    distinct, filled, weight = column.distinct, column.filled, named(column.name, WHAT)
    if holds_paths(column.name) and any(value.startswith("/") for value in column.values):
        weight = max(weight, _ROUTES)
    personal = not weight and not WHO.keys().isdisjoint(words_of(column.name))
    few = distinct <= max(filled / 5, 20 if weight >= 0.7 else min(filled / 2, 5) if weight else 0)
    # Prose is long in many records. A scanner's odd URL is long in one.
    prose = sum(count for value, count in column.values.items() if len(value) > 200) > filled / 100
    if personal or prose or _is_measure(column) or not few:
        return 0, ""
    if any(is_address(value) or _EMAIL.search(value) for value in column.values):
        return 0, ""
    if not weight and (not 1 < distinct < _CROWD or words_of(column.name)[-1] == "id"):
        return 0, ""
    shares = np.array(list(column.values.values())) / filled
    balance = min(1.0, 0.5 + float(-(shares * np.log2(shares)).sum()) / 2)
    score = (weight or _UNNAMED) * balance * min(1.0, 100 / distinct) / (1 + _is_flag(column))
    lead = "named like a kind of event" if weight else "a guess, since it has few values"
    return score, f"{lead}; {distinct:,} distinct"


def _as_time(column: Column) -> tuple[float, str]:
    if len(column.times) < 0.9 * column.filled:
        return 0, ""
    if not _YEAR_1990 < np.median(column.times) < time.time() * SECOND + _DAY:
        return 0, ""
    weight = named(column.name, WHEN)
    if not weight and (column.in_order < 0.9 or column.distinct < 10):
        return 0, ""
    order = "in order" if column.in_order > 0.9 else "not in order"
    resolution = 0.5 if _has_only_dates(column) else 1.0
    # Times that are shuffled step forward half the time, as a sign-up date would.
    score = (weight or 0.4) * resolution * max(column.in_order, 0.3)
    return score, f"reads as a time, {order}"


_JUDGES: dict[str, Callable[[Column], tuple[float, str]]] = {
    "user": _as_user,
    "time": _as_time,
    "symbol": _as_symbol,
}


def _is_flag(column: Column) -> bool:
    return {value.lower() for value in column.values} <= {"true", "false"}


def _are_integers(column: Column) -> bool:
    return all(value.lstrip("-").isdigit() for value in column.values)


def _is_measure(column: Column) -> bool:
    decimals = sum(bool(re.fullmatch(r"-?\d+\.\d+", value)) for value in column.values)
    return 2 * decimals > column.distinct
