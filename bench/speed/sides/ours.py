"""The whole job under default settings, up to a scrape with every record and every fit in it."""

import tempfile
import threading
import time
from contextlib import closing

from crowdgauge.cli.run import open_source
from crowdgauge.cli.tuning import tune_interpreter
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Service, Stream
from crowdgauge.http.access import Access
from crowdgauge.http.server import Server
from crowdgauge.runtime.supervisor import Supervisor

from bench.speed.sides.timing import Stopwatch, serve
from tests.rig.service import fetch

FIELDS = {"user": "user", "symbol": "action", "time": "ts", "from_beginning": True}


def _wait(running, done):
    while not done():
        assert running.is_alive()
        time.sleep(0.005)


def stream_of(address, topic, settings=()):
    return from_flags({"kafka": address, "topic": topic} | FIELDS | dict(settings), Stream)


def count(address, topic, total, settings=(), memory="2GiB", untimed=0.25, **_):
    streams = [stream_of(address, topic, settings)]
    with tempfile.TemporaryDirectory() as folder:
        process = {"listen": "127.0.0.1:0", "state_dir": folder, "memory": memory}
        config = from_flags(process | {"streams": streams}, Service)
        with Server(config) as server, closing(Supervisor(config, open_source)) as supervisor:
            watch, monitor = Stopwatch(total, untimed), supervisor.monitor
            server.start(monitor.now, Access("unused", guards_everything=False))
            running = threading.Thread(target=monitor.run, daemon=True)
            watch.note(0)
            running.start()
            _wait(running, lambda: watch.note(monitor.runners[0].task.records.read))
            _wait(running, lambda: not monitor.now().not_ready)
            until_whole = watch.took()
            _wait(running, lambda: not any(monitor.now().published.groups_pending.values()))
            assert "crowdgauge_users_seen" in fetch(server.url + "/metrics")[1]
            took, published = watch.took(), monitor.now().published
            monitor.stop.set()
            running.join()
    report = published.reports[0]
    assert report.records.read == total
    counts = {
        "records": total,
        "profile": report.activity.profile,
        "actions": report.symbols.counts,
    }
    found = {
        "groups": len(published.reports) - 1,
        "flagged": len(report.activity.flagged),
        "transitions": bool(report.symbols.transitions),
        "incidents": len(published.incidents),
    }
    return took | {"until_whole": until_whole, "found": found, "counts": counts}


if __name__ == "__main__":
    tune_interpreter()
    serve(count)
