"""Many groups in a running service: who gets a report, who can be asked for, and memory."""

import json
import time
from collections import Counter
from urllib.parse import quote

from tests.rig.service import Service, fetch, until

FIELDS = "--user=u", "--symbol=s", "--time=t", "--group-by=g", "--grace=1h"


def write(path, groups):
    now = time.time()
    rows = (
        {"u": i % 37, "s": "aab"[i % 3], "g": group, "t": now} for i, group in enumerate(groups)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def settled(service, records):
    service.after(records)
    status = json.loads(service.get("/api/v1/status")[1])["streams"][0]
    return not status["groups_pending"] and status


def test_a_group_without_a_report_is_fitted_when_it_is_asked_for(tmp_path, crowdgauge):
    odd = "a b/ü&?"
    groups = [*range(3000), *[odd] * 50, *["other"] * 40, *["big"] * 900, *["bigger"] * 1000]
    log = write(tmp_path / "a.jsonl", groups)
    with Service("run", "--file", log, *FIELDS, "--max-groups=2") as service:
        until(lambda: settled(service, len(groups)))
        served = [
            (r["group"], r["activity"]["events"], r["overflow"]) for r in service.reports()[1:]
        ]
        assert served == [("big", 900, False), ("bigger", 1000, False), ("other", 3090, True)]
        assert service.metric("window_events", group=odd) == []
        for name in (odd, "other"):
            path = f"/api/v1/estimates?group={quote(name, safe='')}"
            (report,) = json.loads(service.get(path)[1])["reports"]
            flags = *FIELDS[:3], f"--filter=g={name}", "--json"
            (alone,) = json.loads(crowdgauge("analyze", log, *flags)[1])["reports"]
            assert (report["group"], report["overflow"]) == (name, False)
            assert report["activity"]["profile"] == alone["activity"]["profile"]
            assert report["symbols"] == alone["symbols"]
        (anonymous,) = json.loads(fetch(service.url + path)[1])["reports"]
        assert {user["user"] for user in anonymous["activity"]["top"]} == {None}
        assert service.get("/api/v1/estimates?group=nobody")[0] == 404
        page = json.loads(service.get("/page.json?group=17")[1])
        assert page["trail"][-1]["text"] == "17"
        assert page["view"]["panels"][0]["id"] == "figures"


def test_the_whole_stream_is_served_before_thousands_of_groups_and_they_follow(tmp_path):
    log = write(tmp_path / "a.jsonl", [i % 2000 for i in range(20_000)])
    with Service("run", "--file", log, *FIELDS, "--max-groups=2000", refit="1h") as service:

        def whole_alone():
            reports = service.reports()
            return reports and reports[0]["records"]["read"] == 20_000 and len(reports)

        assert until(whole_alone) < 2001
        until(lambda: settled(service, 20_000))
        assert [report["activity"]["events"] for report in service.reports()[1:]] == [10] * 2000
        panels = json.loads(service.get("/page.json?group=17")[1])["view"]["panels"]
        (chart,) = (each["chart"] for each in panels if each["id"] == "discovery")
        assert chart["series"][0]["points"][-1][1] == 10


def test_fewer_groups_get_a_report_when_the_reports_do_not_fit_in_memory(tmp_path):
    log = write(tmp_path / "a.jsonl", [i % 4000 for i in range(40_000)])
    flags = "--max-groups=5000", "--memory=512MiB"
    with Service("run", "--file", log, *FIELDS, *flags, refit="1h") as service:
        status = until(
            lambda: (status := settled(service, 40_000)) and status["notices"] and status
        )
        assert [notice["kind"] for notice in status["notices"]] == ["few_groups"]
        assert 100 < len(service.reports()) < 4000
        assert service.get("/api/v1/estimates?group=3999")[0] == 200


def test_the_reports_that_fit_are_divided_evenly_between_the_windows(tmp_path):
    log = write(tmp_path / "a.jsonl", [i % 1500 for i in range(6000)])
    flags = "--max-groups=5000", "--memory=512MiB", "--window=1h", "--window=1d"
    with Service("run", "--file", log, *FIELDS, *flags, refit="1h") as service:
        until(lambda: (status := settled(service, 6000)) and status["notices"])
        hour, day = Counter(report["window"] for report in service.reports()).values()
        assert hour > 100
        assert abs(hour - day) <= 1
