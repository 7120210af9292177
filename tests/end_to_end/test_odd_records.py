"""A running service never ends over what its records hold. It counts them, and says so."""

import pytest

from tests.rig.streams import Streams, append, events

CHECK = '{"path": "/healthz"}\n'
# By file: what it opens with, the stream's settings, and the outcome, notice and words expected.
CASES = {
    "checks.jsonl": (CHECK * 10, {}, "no_user", "missing_field", "they have: path"),
    "many.jsonl": (CHECK * 1500, {}, "no_user", "missing_field", 'field "u" is in none'),
    "start.jsonl": ("starting\n" * 12, {"format": "json"}, "malformed", "rejected", "malformed"),
    "short.csv": ("who,t\n" + "a,1\n" * 5, {}, "malformed", "unreadable", 'column "u"'),
    "long.csv": ("who,t\n" + "a,1\n" * 500, {}, "malformed", "unreadable", 'column "u"'),
    "dates.jsonl": (
        *(events(["01/02/2024"] * 20), {"time": "t"}),
        *("ambiguous_date", "unreadable", "--date-order"),
    ),
    "serial.jsonl": (events([45361] * 20), {"time": "t"}, "bad_time", "unreadable", "spreadsheet"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("odd")


@pytest.fixture(scope="module")
def service(folder):
    for name, (content, *_) in CASES.items():
        append(folder / name, content)
    streams = {name: {"file": name, "user": "u"} | case[1] for name, case in CASES.items()}
    for name, settings in {"access.log": {}, "app.log": {"user": "u"}}.items():
        (folder / name).touch()
        streams[name] = {"file": name} | settings
    with Streams(folder, streams) as started:
        yield started


@pytest.mark.parametrize("name", CASES)
def test_they_are_counted_and_explained(service, name):
    content, _, outcome, kind, words = CASES[name]
    lines = content.count("\n")
    assert service.report(name, lines)["records"]["rejected"] == {outcome: lines}
    assert words in service.notice(name, kind)
    assert words in service.log
    assert service.get("/-/healthy")[0] == 200


@pytest.mark.parametrize(
    ("name", "content"),
    [("many.jsonl", events(range(30))), ("long.csv", "t,u\n" + "1,a\n" * 30)],
    ids=["json", "csv"],
)
def test_good_records_count_when_they_come_and_the_notice_goes(service, folder, name, content):
    service.notice(name, CASES[name][3])
    append(folder / name, content)
    service.report(name, when=lambda report: report["records"]["counted"] == 30)
    assert service.notices(name) == {}


def test_an_empty_log_takes_its_format_from_its_first_lines(service, folder):
    line = '203.0.113.9 - - [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 5 "-" "x"\n'
    for name in ("access.log", "app.log"):
        assert service.report(name)["records"]["read"] == 0
        append(folder / name, line * 5)
    assert service.report("access.log", 5)["records"]["counted"] == 5
    assert service.report("app.log", 5)["records"]["rejected"] == {"malformed": 5}
    assert 'field "u" is not in the combined log format' in service.notice("app.log", "unreadable")
