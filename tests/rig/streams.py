"""One service with a stream for each case of a test module, since a start takes seconds."""

import json
import os
import signal

import yaml

from tests.rig.service import Service, until


def events(times, **fields):
    """JSON lines. Users, actions and groups follow from each line's number."""
    rows = (
        {"u": i * i % 1009, "s": "aaaabbbccd"[i % 10], "g": "wwwxxy"[i % 6], "t": at} | fields
        for i, at in enumerate(times)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def spread(count, start, seconds):
    return [round(start + seconds * i / count, 3) for i in range(count)]


class Streams(Service):
    """Each stream is given by its settings, and follows the file NAME.jsonl unless they differ."""

    def __init__(self, folder, streams, *flags):
        self._folder = folder
        self._configure(streams)
        super().__init__("run", "-c", folder / "config.yml", *flags, refit="200ms", cwd=folder)

    def reload(self, streams):
        before = self.log.count("reloaded")
        self._configure(streams)
        self.process.send_signal(signal.SIGHUP)
        until(lambda: self.log.count("reloaded") > before)
        since = json.loads(self.get("/api/v1/status")[1])["time"]
        for _ in range(2):  # a refit that was under way is still of the old streams
            since = until(lambda since=since: self._refit_after(since))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0

    def report(self, stream, read=0, window=None, group=None, when=lambda report: True):
        """Wait for this report, with so many records accounted for and `when` true of it."""

        def found():
            for report in self.reports():
                here = (report["stream"], report["group"]) == (stream, group)
                here = here and window in (None, report["window"])
                if here and report["records"]["read"] >= read and when(report):
                    return report
            return None

        return until(found, 60)

    def notice(self, stream, kind):
        """Wait for the stream's notice of this kind, and return its text."""
        return until(lambda: self.notices(stream).get(kind), 60)

    def notices(self, stream):
        statuses = json.loads(self.get("/api/v1/status")[1])["streams"]
        (status,) = (each for each in statuses if each["name"] == stream)
        return {notice["kind"]: notice["text"] for notice in status["notices"]}

    def _refit_after(self, time):
        at = json.loads(self.get("/api/v1/status")[1])["refit_at"] or 0
        return at > time and at

    def _configure(self, streams):
        # The tests are of counts, so the rates are fitted by the quickest method.
        listed = [
            {"name": n, "file": f"{n}.jsonl", "method": "empirical"} | each
            for n, each in streams.items()
        ]
        (self._folder / "config.yml").write_text(yaml.safe_dump({"streams": listed}))


def append(path, content, modified=None):
    with path.open("a") as file:
        file.write(content)
    if modified:
        os.utime(path, (modified, modified))
