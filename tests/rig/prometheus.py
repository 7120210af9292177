"""A real Prometheus on loopback."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from tests.rig.service import fetch, free_port, until

ROOT = Path(__file__).parents[2]
RULES = [ROOT / "deploy/prometheus/rules" / name for name in ("recording.yml", "alerts.yml")]


def program(name):
    """`make tools` puts it beside the interpreter, unless the machine has it already."""
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    found = shutil.which(name, path=places) or shutil.which(f"prometheus-{name}", path=places)
    assert found, f"{name} is not installed; run `make tools`, or `make bench` for a peer"
    return found


class Prometheus:
    def __init__(self, url):
        self.url = url

    def query(self, expression):
        _, body = fetch(f"{self.url}/api/v1/query?{urlencode({'query': expression})}")
        reply = json.loads(body)
        assert "data" in reply, f"{expression}: {body}"
        return reply["data"]["result"]

    def values(self, expression):
        return [float(series["value"][1]) for series in self.query(expression)]


@contextmanager
def running_prometheus(folder, config):
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address={address}",
        "--log.level=error",
    ]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: fetch(f"http://{address}/-/ready")[0] == 200)
            yield Prometheus(f"http://{address}")
        finally:
            process.kill()
