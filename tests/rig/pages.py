"""A service's state made by hand, served by the real routes, for testing the page."""

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import time

import numpy as np
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Stream
from crowdgauge.http.access import TOKEN_HEADER, token_needed
from crowdgauge.http.routes import answer
from crowdgauge.published import PublishedReports, ServiceStatus
from crowdgauge.quantities import Units
from crowdgauge.refit.incidents import of_users
from crowdgauge.report import ChangedTransition, LimitAdvice, LimitEffect, Records, TopUserReport
from crowdgauge.sources.source import Status
from msgspec.structs import replace as changed

from tests.rig.reports import ACTIVITY, INCIDENT, REPORT, SYMBOLS

TOKEN = "open-sesame"
SHOP = from_flags(
    {"name": "shop", "file": ["a"], "user": "key", "group_by": "team", "heavy": ["90/h"]}, Stream
)


def healthy(**activity):
    """The state of a stream whose window ends now, after two days that were as usual."""
    now, effect = time(), LimitEffect(0.025, 3, 0.14)
    curve = LimitEffect(0.001, 80, 0.6), effect, LimitEffect(0.1, 0, 0)
    calm = {
        "top": tuple(TopUserReport(f"key-{n}", 60 // n, 0.0, True) for n in range(1, 6)),
        "flagged": (),
        "heavy_rate_is_automatic": False,
        "sampling_rate": 1.0,
        "advice": LimitAdvice(curve, {"100": curve[0]}, effect),
    }
    symbols = changed(
        SYMBOLS,
        transitions={"view": {"view": 400, 'b"u\ny': 100}},
        changed_transitions=(ChangedTransition("view", "view", 0.8, 0.5),),
    )
    report = changed(REPORT, start=now - 3600, end=now, symbols=symbols)
    report = changed(report, activity=changed(ACTIVITY, **calm | activity))
    ends = now // 900 * 900 - 900 * np.arange(192)
    usual = 400 + 200 * np.sin((ends - now) * 2 * np.pi / 86400)
    users = usual + np.random.default_rng(1).normal(0, 12, len(ends))
    past = {"end": ends, "users": users, "events": 2 * users, "new_users": 0.47 * usual}
    past |= {"usual_users_low": 0.85 * usual, "usual_users_high": 1.17 * usual}
    past["actual_new_users"] = np.where(ends < now - 3600, 0.47 * users, np.nan)
    published = PublishedReports(
        (report,),
        records={"shop": report.records},
        caught_up=frozenset({"shop"}),
        made_at=now,
        newest={"shop": now},
        recent_records={"shop": Records(100, 100, 0, {})},
    )
    return ServiceStatus(
        published,
        {"shop": Status()},
        (),
        configs={"shop": SHOP},
        past=lambda: {("shop", "1h"): past},
    )


def publishing(now, **fields):
    return replace(now, published=replace(now.published, **fields))


def incident(kind="heavy_user", users=("k17",), minutes=12, **fields):
    """An open incident of users that began so many minutes ago, worded as the service words it."""
    began = time() - 60 * minutes
    facts = {"symbol": "export", "rate": 10.0, "limit": 0.025, "share": 0.62, "group": None}
    facts |= {"began": began, "detected": began + 8, "id": f"{kind}-{minutes}"}
    made = changed(INCIDENT, kind=kind, users=users, user_count=len(users), **facts | fields)
    return of_users(made, 0.9, Units.of(SHOP))


class Staged(ThreadingHTTPServer):
    """The routes behind a path prefix. A test sets `now`, a `failure` status, or a new `token`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.now, self.failure, self.token, self.guarded = healthy(), None, TOKEN, False
        self.url = f"http://127.0.0.1:{self.server_port}/ops/gauge/"
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, with_ids = self.server, self.headers.get(TOKEN_HEADER) == self.server.token
        target = self.path.removeprefix("/ops/gauge") if "/ops/gauge/" in self.path else ""
        reply = answer(target, server.now, with_ids)
        if server.guarded and not with_ids:
            reply = token_needed(prompt=TOKEN_HEADER not in self.headers)
        self.send_response(server.failure or reply.status)
        for header in (("Content-Type", reply.content_type), *reply.headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_):
        pass
