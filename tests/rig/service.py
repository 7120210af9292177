"""The installed command, run as a user runs it."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

COMMAND = str(Path(sys.executable).with_name("crowdgauge"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(check, seconds=90):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


_PORTS_GIVEN = set()


def free_port():
    """Never the same one twice, since whoever got it first may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _PORTS_GIVEN:
            _PORTS_GIVEN.add(port)
            return port


def fetch(url, headers=None):
    """The status and the text. The status is None if nothing listens."""
    try:
        with _DIRECT.open(urllib.request.Request(url, headers=headers or {}), timeout=10) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


class Service:
    """Its requests hold the token that the service made, if it made one. `fetch` sends none."""

    def __init__(self, *arguments, listen="127.0.0.1:0", refit="100ms", **popen):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        command = [COMMAND, *map(str, arguments)]
        for flag, value in (("--listen", listen), ("--refit", refit)):
            command += [flag, value] * (flag not in command)
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **popen)

    def __enter__(self):
        try:
            self.url = until(lambda: self._alive() and re.search(r"(http\S+)/metrics", self.log))[1]
            self.token = self._token_file and self._token_file.read_text().strip()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self._token_file and self._token_file.name != "token":  # a temporary one
            self._token_file.unlink(missing_ok=True)

    def get(self, path, headers=None):
        self._alive()
        own = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return fetch(self.url + path, own | (headers or {}))

    def reports(self):
        return json.loads(self.get("/api/v1/estimates")[1])["reports"]

    def after(self, records):
        """The whole stream's report, once that many records are accounted for."""

        def done():
            return next((r for r in self.reports()[:1] if r["records"]["read"] >= records), None)

        return until(done)

    def metric(self, name, **labels):
        """The values of the series with this name and these labels."""
        return [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"crowdgauge_{name}" and labels.items() <= sample.labels.items()
        ]

    @property
    def _token_file(self):
        named = re.search(r"need the token in (.+)", self.log)
        return named and Path(named[1])

    def _alive(self):
        assert self.process.poll() is None, self.log
        return True
