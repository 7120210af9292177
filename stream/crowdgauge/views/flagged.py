"""/api/v1/flagged: the users whom a limiter should hold back now."""

import re
from collections.abc import Collection, Iterable

from msgspec import Struct

from crowdgauge.published import PublishedReports

# Whatever some reader takes for the end of a line, and the spaces that it would strip.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]|\A\s|\s\Z")


class FlaggedUser(Struct, frozen=True):
    """`incident` and `since` are null for one who is flagged in a report alone."""

    user: str
    stream: str
    kind: str
    group: str | None
    incident: str | None = None
    since: float | None = None


class FlaggedReply(Struct, frozen=True):
    flagged: list[FlaggedUser]


def flagged_users(
    published: PublishedReports, streams: Collection[str], also: Collection[str]
) -> list[FlaggedUser]:
    """List each stream's heavy users once, and then those in incidents of the kinds in `also`."""
    reports = [each for each in published.reports if each.stream in streams and not each.old]
    current = {(each.stream, each.window) for each in reports if each.group is None}
    incidents = [
        e for e in published.incidents if e.ended is None and (e.stream, e.window) in current
    ]
    incidents.sort(key=lambda each: -(each.rate or 0))

    def in_incidents(kinds: Collection[str]) -> Iterable[FlaggedUser]:
        for each in (each for each in incidents if each.kind in kinds):
            for user in each.users:
                yield FlaggedUser(user, each.stream, each.kind, each.group, each.id, each.began)

    in_reports = (
        FlaggedUser(each.user, report.stream, "heavy_user", report.group)
        for report in reports
        for each in (report.activity.flagged if report.activity else ())
        if each.user is not None
    )
    once: dict[tuple[str, str], FlaggedUser] = {}
    for each in (*in_incidents(["heavy_user"]), *in_reports, *in_incidents(also)):
        once.setdefault((each.stream, each.user), each)
    return list(once.values())


def one_a_line(flagged: Iterable[FlaggedUser]) -> bytes:
    """Spell unsafe characters as the bytes that they are, so that no id can pass for another."""

    def spelt(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in found[0].encode())

    users = dict.fromkeys(each.user for each in flagged)
    return "".join(f"{_UNSAFE.sub(spelt, user)}\n" for user in users).encode()
