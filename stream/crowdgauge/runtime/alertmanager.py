"""Sends incidents to one Alertmanager, on a thread of its own."""

import logging
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from urllib.parse import unquote

import msgspec

from crowdgauge.config.model import Serving
from crowdgauge.endpoint import Endpoint
from crowdgauge.errors import UnavailableError, UserError
from crowdgauge.published import ServiceStatus
from crowdgauge.runtime.alert_ledger import AlertLedger

log = logging.getLogger(__name__)

_PATH = "/api/v2/alerts"
_LOOK_SECONDS = 2.0  # between tries, and between looks when nothing is published
# Between posts. Alertmanager notifies and inhibits on separate threads, so a cause needs a start.
_APART_SECONDS = 0.25
_ADVICE = {
    HTTPStatus.UNAUTHORIZED: "; give its login as https://USER:PASSWORD@HOST",
    HTTPStatus.FORBIDDEN: "; check the login in its URL",
    HTTPStatus.NOT_FOUND: "; check the path in its URL",
}


class Alertmanager:
    """Making one checks the URL. Any thread may read its counts and set `news`."""

    def __init__(self, url: str) -> None:
        self._login = None
        if found := re.fullmatch(r"(?s)(\w+://|)([^:]*):?(.*)@([^@]*)", url):
            url, self._login = found[1] + found[4], (unquote(found[2]), unquote(found[3]))
        self._endpoint = Endpoint("Alertmanager", url.rstrip("/").removesuffix(_PATH), None)
        self.name = self._endpoint.name
        self.failures = 0
        self.accepted_at: float | None = None
        self.news = threading.Event()

    def post(self, alerts: Sequence[object]) -> None:
        """Raise UserError or UnavailableError unless they are taken. A reply may quote a user."""
        status, _ = self._endpoint.ask(_PATH, self._login, document=msgspec.json.encode(alerts))
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            advice = next((text for code, text in _ADVICE.items() if code == status), "")
            raise UnavailableError(f"{self.name} answered with status {status}{advice}")

    def run(
        self, ledger: AlertLedger, status: Callable[[], ServiceStatus], stop: threading.Event
    ) -> None:
        """Post what is due until `stop` is set. Alerts are left firing, for the next process."""
        trouble = None
        while not stop.is_set():
            self.news.clear()
            if posts := ledger.due(status(), now := time.time()):
                try:
                    for number, alerts in enumerate(posts):
                        time.sleep(_APART_SECONDS * bool(number))
                        self.post(alerts)
                except (UserError, UnavailableError) as error:
                    self.failures += 1
                    if trouble != (trouble := str(error)):
                        log.warning("cannot send alerts, and will keep trying: %s", trouble)
                    stop.wait(_LOOK_SECONDS)
                    continue
                ledger.delivered(now)
                if trouble:
                    log.info("%s takes alerts again", self.name)
                trouble, self.accepted_at = None, now
            self.news.wait(_LOOK_SECONDS)


def page_url(config: Serving, served_at: str) -> str:
    """Return where people reach the status page. An address for all interfaces is no such place."""
    if config.external_url is None:
        return re.sub(r"(?<=//)(0\.0\.0\.0|\[::\])(?=:)", socket.gethostname(), served_at)
    if not re.fullmatch(r"https?://[^\s/@?#]+[^\s@?#]*", config.external_url):
        raise UserError("--external-url must be like https://HOST/PATH, with no login or query")
    return config.external_url.rstrip("/")
