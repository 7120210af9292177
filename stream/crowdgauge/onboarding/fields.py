"""Settles on the format and the fields that were not given, and words the reasons."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from crowdgauge.config.model import LAYOUT_FORMATS, Counting
from crowdgauge.decode.offences import shown_time
from crowdgauge.decode.wrappers.unwrapper import WRAPPER_TIME
from crowdgauge.errors import UserError
from crowdgauge.onboarding.columns import Column
from crowdgauge.onboarding.layout import field_names, format_of_sample, holders_in
from crowdgauge.onboarding.proposal import (
    ENOUGH_FOR_TWO_USERS,
    Candidate,
    clock_beside,
    ranked,
    unread_time,
)
from crowdgauge.onboarding.sample import Sample

_RUNNERS_UP = 3
_WORTH_A_MENTION = 0.3  # of the best score
_NEARLY_ALL = 0.98  # of the records with a user, which a symbol must be in lest they be rejected
_TELLING = 5  # So many values with so many records each show whether users share them.
_USERS_PER_NAME = 1.2  # A few may have the same name or host.
_ENOUGH_FOR_A_REPEAT = 1000
_ABOUT_A_REQUEST = ("path", "operation", "status", "method")
_WITHOUT = {
    "user": "No field looks like a user. Name one to get the audience and heavy users.",
    "symbol": "No field looks like a kind of event. Name one to get their mix and order.",
    "time": "No field looks like the event's time, so {} is used.",
}


@dataclass(slots=True)
class Proposal:
    settings: dict[str, Any]  # the format, and the field for each role that has one
    comments: dict[str, list[str]] = field(default_factory=dict)  # on each setting
    doubts: list[str] = field(default_factory=list)  # sentences that the user should not miss
    filter: str = ""  # for a service, if many records have no user
    user_score: float = 0.0
    names: list[str] = field(default_factory=list)  # of all the fields
    is_filtered_out: bool = False  # The filters keep none of the sample.


def propose(sample: Sample, config: Counting) -> Proposal:
    """Raises UserError if the records are not understood, or no field looks like a role."""
    best = _proposal(sample, config)
    if best.settings["format"] == "json" and not (config.records or config.user):
        for path in holders_in(sample.unwrapped(config, "json")[0]):
            with suppress(UserError):  # What lies there is no record.
                inner = _proposal(sample, replace(config, records=path))
                has_own_user = inner.settings.get("user") != best.settings.get("user")
                if "time" in inner.settings and has_own_user and inner.user_score > best.user_score:
                    best = inner
                    best.settings["records"] = path
                    best.comments["records"] = ["The events lie within this field."]
    if not best.settings.keys() & {"user", "symbol"}:
        if best.is_filtered_out:
            raise UserError(
                f"--filter keeps none of the {len(sample):,} sampled records, so no field can be "
                "chosen; check it, or name the fields with --user, --symbol and --time"
            )
        hint = f"The records have: {', '.join(best.names)[:600] or 'no fields'}"
        if best.settings["format"] == "csv" and not config.columns:  # Its first row may hold an id.
            hint = "If there is no header, name the columns with --columns"
        raise UserError(
            "no field looks like a user or a kind of event; name one with --user or --symbol. "
            + hint
        )
    return best


def _proposal(sample: Sample, config: Counting) -> Proposal:
    format_name = format_of_sample(sample, config)
    chosen: dict[str, Any] = config.roles(format_name)
    chosen.pop("group", None)
    if format_name == "text" and config.capture and not config.symbol:
        chosen.pop("symbol", None)  # The line's parts are proposed, and not the line.
    elif format_name == "text":
        comments = {"symbol": ["Each line is one symbol."]} if "symbol" in chosen else {}
        return Proposal({"format": format_name} | chosen, comments)
    inner, wrappers_have_times = sample.unwrapped(config, format_name)
    config = replace(config, format=format_name, records=None)
    captured = [name for each in config.capture for name in each.groups]
    names = list(dict.fromkeys([*field_names(inner, config), *captured]))
    columns = {name: Column(name, inner, config) for name in names}
    found = Proposal({}, user_score=float(format_name in LAYOUT_FORMATS), names=names)
    found.is_filtered_out = any(each.is_filtered_out for each in columns.values())
    for role in (role for role in ("time", "user", "symbol") if not getattr(config, role)):
        taken = [name for other, name in chosen.items() if other != role]
        offered = [*columns.values()]
        if role == "symbol" and (users := columns.get(chosen.get("user", ""))):
            if 0 < users.share < 1:  # An application also logs what no user did.
                offered = [Column(name, inner, config, users.name) for name in names]
            offered = [each for each in offered if _can_be_symbol(each, users)]
        # An access log has its usual fields. Others are tried only where those will not do.
        is_log_symbol = role == "symbol" and format_name in LAYOUT_FORMATS
        usual = _ABOUT_A_REQUEST if is_log_symbol else (chosen.get(role),)
        candidates = ranked(role, [each for each in offered if each.name in usual], taken)
        if not candidates and not (role == "user" and role in chosen):
            candidates = ranked(role, offered, taken)
        if candidates:
            chosen[role], found.comments[role] = candidates[0].column.name, _reasons(candidates)
        elif role == "time" and role not in chosen and wrappers_have_times:
            chosen[role], found.comments[role] = WRAPPER_TIME, ["When the line was collected."]
        elif role not in chosen:
            fallback = "Kafka's timestamp" if sample.partitions else "its arrival"
            found.comments[role] = [_WITHOUT[role].format(fallback)]
        if role == "user" and candidates:
            found.user_score = max(found.user_score, candidates[0].score)
        if role == "user" and (user := columns.get(chosen.get(role, ""))):
            found.doubts += _doubts_of(user, candidates)
            can_filter = set(user.name).isdisjoint("=!~<>") and not config.filter
            if can_filter and user.often_lacks_users and not config.user_else:
                found.filter = f"{user.name}!="
        if role == "time" and candidates:
            if clock := clock_beside(candidates[0].column, [*columns.values()]):
                chosen["time_of_day"] = config.time_of_day or clock.name
            if candidates[0].column.names_no_zone and config.timezone == "UTC":
                found.comments[role].append("It names no zone. If it is not in UTC, set timezone.")
    if "time" not in chosen and (unread := unread_time([*columns.values()])):
        found.doubts.append(
            f'No time is used, since "{unread.name}" holds none that can be read: one is '
            f"{shown_time(next(iter(unread.values)))}. Write it as ISO 8601 or as an epoch."
        )
    found.settings = {"format": format_name} | chosen
    return found


def _doubts_of(user: Column, candidates: list[Candidate]) -> Iterator[str]:
    """Say why this field may not be the user. An access log has one even with no candidates."""
    rival = "".join(f'"{each.column.name}" or ' for each in candidates[1:2])
    name, remedy = f'"{user.name}"', f"name {rival}another field with --user"
    if user.users == 1 and user.filled >= ENOUGH_FOR_TWO_USERS:
        yield (
            f"Every sampled record has the same {name}. If that is a proxy, name it with --proxy "
            f"and log X-Forwarded-For, or {remedy}."
        )
    elif user.users == user.filled >= _ENOUGH_FOR_A_REPEAT:
        yield f"No two sampled records have the same {name}. If it is their own id, {remedy}."
    elif candidates and not candidates[0].names_user:
        yield f"No field is named like a user, so {name} is a guess. If it is wrong, {remedy}."


def _can_be_symbol(column: Column, users: Column) -> bool:
    """It must cost few users their records, and give none away, as a name or /users/ann would."""
    segments = {part for value in column.values if "/" in value for part in value.split("/")}
    if not column.is_utf8 or column.share < _NEARLY_ALL or segments & users.values.keys():
        return False
    can_tell = _TELLING <= column.distinct <= column.filled / _TELLING and users.distinct > 1
    return not can_tell or column.users_per_value(users.name) > _USERS_PER_NAME


def _reasons(candidates: list[Candidate]) -> list[str]:
    best, *rest = candidates
    rest = [each for each in rest if each.score > _WORTH_A_MENTION * best.score]
    others = ", ".join(each.column.name for each in rest[:_RUNNERS_UP])
    return [f"{best.reason.capitalize()}.", *[f"Also possible: {others}"] * bool(others)]
