"""Incidents of users that are made by hand, and a service that has published them."""

from crowdgauge.published import PublishedReports, ServiceStatus
from crowdgauge.report import Incident
from crowdgauge.sources.source import Status
from msgspec.structs import replace

from tests.rig.reports import REPORT


def incident(user="k17", kind="heavy_user", began=1.7e9, **changes):
    made = Incident(
        kind=kind,
        stream="shop",
        window="1h",
        group="acme",
        users=(user,),
        symbol="export",
        began=began,
        detected=began + 10,
        ended=None,
        summary=f"{user} sends 36,000 an hour against a limit of 500, mostly export",
        id=f"{kind}-{user.encode().hex()[:40]}",
        user_count=1,
        rate=10,
        limit=500 / 3600,
    )
    return replace(made, **changes)


def serving(*incidents, reports=(REPORT,), caught_up=True, status=None, faults=()):
    streams = frozenset({"shop"} if caught_up else ())
    published = PublishedReports(tuple(reports), caught_up=streams, incidents=incidents)
    return ServiceStatus(published, {"shop": status or Status(caught_up=caught_up)}, faults)
