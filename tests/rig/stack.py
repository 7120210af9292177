"""The services of docker-compose.yml, run natively from its commands and its config files.

Three things are changed: addresses become free ports on loopback, mounts become folders under
one temporary folder, and every wait in the config files becomes a second.
"""

import json
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from tests.rig.prometheus import ROOT, Prometheus, program
from tests.rig.service import COMMAND, fetch, free_port, until

_WAITS = r"\b(for|scrape_interval|evaluation_interval|group_wait|group_interval): \w+"
_PORTS = {"crowdgauge": 9750, "prometheus": 9090, "alertmanager": 9093}
COMPOSE = ROOT / "docker-compose.yml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


class Stack(ExitStack):
    """Use it in a `with`. `notifications` are the alerts that reached Alertmanager's webhook."""

    def __init__(self, folder, kafka_flags=(), real_waits=False):
        super().__init__()
        self._wait = r"\g<0>" if real_waits else r"\1: 1s"
        self._folder, self.kafka_flags = folder, kafka_flags
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in _PORTS}
        self.prometheus = Prometheus(f"http://{self.addresses['prometheus']}")
        self.token = (ROOT / "deploy/prometheus/demo-token").read_text().strip()
        self.notifications, self._started = [], {}

    def start(self, name, arguments=None):
        """With the service's own command, or else these arguments. Waits for its health check.

        One that has been stopped starts again as it was.
        """
        if name in self._started:
            return self._run(name, self._started[name].args)
        service, mounts = SERVICES[name], self._mount(name)
        if name == "alertmanager":
            self._add_webhook(mounts["/etc/alertmanager"] / "alertmanager.yml")
        words = service["command"] if arguments is None else arguments
        words = [self._local(w) for w in (words.split() if isinstance(words, str) else words)]
        for inside, outside in mounts.items():
            words = [re.sub(f"(^|=){inside}", rf"\g<1>{outside}", word) for word in words]
        if "--kafka" in words:
            at = words.index("--kafka")
            words[at : at + 4] = self.kafka_flags  # in place of --kafka HOST --topic NAME
        executable = COMMAND if "build" in service else program(name)
        return self._run(name, [executable, *words])

    def stop(self, name):
        self._started[name].terminate()
        self._started[name].wait()

    def _run(self, name, command):
        log = self.enter_context(self.log(name).open("a"))
        process = self._started[name] = subprocess.Popen(command, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        if check := SERVICES[name].get("healthcheck"):
            url = self._local(re.search(r'http://[^"]+', check["test"][-1])[0])
            until(lambda: process.poll() is not None or fetch(url)[0] == 200)
        assert process.poll() is None, self.log(name).read_text()

    def log(self, name):
        return self._folder / f"{name}.log"

    def _local(self, text):
        for name, port in _PORTS.items():
            hosts = rf"({name}|localhost|0\.0\.0\.0|127\.0\.0\.1)"
            text = re.sub(rf"{hosts}:{port}\b", self.addresses[name], text)
        return text

    def _mount(self, name):
        mounts = {}
        for number, volume in enumerate(SERVICES[name].get("volumes", ())):
            source, inside, *_ = volume.split(":")
            outside = mounts[inside] = self._folder / f"{name}-{number}"
            if not source.startswith("./"):
                outside.mkdir()
            elif (ROOT / source).is_file():
                shutil.copy(ROOT / source, outside)
            else:
                for path in shutil.copytree(ROOT / source, outside).rglob("*.yml"):
                    path.write_text(re.sub(_WAITS, self._wait, self._local(path.read_text())))
        return mounts

    def _add_webhook(self, path):
        config, url = yaml.safe_load(path.read_text()), self.enter_context(self._webhook())
        config["receivers"][0]["webhook_configs"] = [{"url": url}]
        path.write_text(json.dumps(config))

    @contextmanager
    def _webhook(self):
        notifications = self.notifications

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                notifications.extend(json.loads(body)["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Receiver) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()
