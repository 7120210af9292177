"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile

import cramjam
import pytest
from crowdgauge.sources import file_reader

FLAGS = "--user", "user", "--symbol", "action", "--time", "time"
ROWS = [
    {"time": f"2024-03-{13 + i // 20} 10:{i:02}:00", "user": f"zoë{i % 7}", "action": a, "note": n}
    for i, a, n in zip(
        range(60), ["view", 'say "hi", now', "a\nb"] * 20, ["", "x;y"] * 30, strict=True
    )
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def zstd(content):
    return bytes(cramjam.zstd.compress(content))


def as_csv(**dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(ROWS[0]), **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(ROWS)
    return out.getvalue()


CSV = as_csv()
HEADER, BODY = CSV.split("\n", 1)
SAVED = {
    "plain.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": as_csv(lineterminator="\r\n"),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t"),
    "quoted.CSV": as_csv(quoting=csv.QUOTE_ALL),
    "case.csv": f"Time, USER ,Action,Note\n{BODY}",
    "title.csv": f"Report of user activity,,,\n\nsep=,\n{CSV}",
    "empty-rows.csv": f"{HEADER}\n,,,\n\n{BODY},,,\n  \n",
    "header-again.csv": f"{CSV}{HEADER}\n",
    "no-last-newline.csv": CSV.rstrip("\n"),
    "dates.csv": CSV.replace("2024-03-13", "13/03/2024").replace("2024-03-14", "Mar 14 2024"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "zipped.jsonl.gz": gzip.compress(LINES.encode()),
    "zipped.jsonl.zst": zstd(LINES.encode()),
    "zipped.csv.bz2": bz2.compress(CSV.encode()),
    "zipped.log.1.xz": lzma.compress(LINES.encode()),
    "zipped-but-not-named-so.jsonl": gzip.compress(LINES.encode()),
    "utf-16.csv": CSV.encode("utf-16"),
    "utf-16.jsonl.gz": gzip.compress(("\ufeff" + LINES).encode("utf-16-be")),
    "csv.jsonl": CSV,
    "csv.txt": CSV,
    "no-line-breaks.json": LINES.replace("\n", ""),
    "cloudtrail.json": json.dumps({"Records": ROWS[:9]}) + json.dumps({"Records": ROWS[9:]}),
    "bom.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "app.log": LINES,
    "app.txt": LINES,
}


@pytest.mark.parametrize("chunk_bytes", [2**22, 37])
@pytest.mark.parametrize("name", SAVED)
def test_same_result_as_the_clean_file(analyze, monkeypatch, name, chunk_bytes):
    (clean,) = analyze(LINES, *FLAGS)
    assert clean["symbols"]["counts"] == {"view": 20, 'say "hi", now': 20, "a\nb": 20}
    assert clean["activity"]["profile"] == {"8": 3, "9": 4}
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", chunk_bytes)
    (saved,) = analyze(SAVED[name], *FLAGS, name=name)
    for key in ("records", "start", "end", "activity"):
        assert saved[key] == clean[key]
    assert saved["symbols"]["msbe"]["bb"] == pytest.approx(clean["symbols"]["msbe"]["bb"])


@pytest.mark.parametrize("bad", ['"never closed,x', "a", "a,b,c", '"a"b,c'])
def test_a_bad_csv_row_takes_no_other_with_it(analyze, bad):
    (report,) = analyze(f'user,x\na,1\n{bad}\nb,"2"\nc,3\n', "--user", "user", name="a.csv")
    assert report["records"] == {
        "read": 4,
        "counted": 3,
        "filtered": 0,
        "rejected": {"malformed": 1},
    }


@pytest.mark.parametrize("flawed", [b'"never closed', b'"a"b', b"\xe9"])
def test_a_flaw_in_a_cell_that_is_not_wanted_loses_no_row(analyze, flawed):
    content = b"x\tuser\n1\ta\n%s\tb\n2\tzo\xeb\n" % flawed
    (report,) = analyze(content, "--user", "user", name="a.tsv")
    assert {each["user"] for each in report["activity"]["top"]} == {"a", "b", r"zo\xeb"}


def test_csv_without_a_header(analyze):
    (report,) = analyze("a;1\nb;2\n", "--user", "who", "--columns", "who,n", name="a.csv")
    assert report["activity"]["users_seen"] == 2


def test_a_symbol_a_line(analyze):
    (report,) = analyze("\n".join("2233112112323112112213"), "--anchor", "1", name="a.txt")
    assert report["activity"] is None
    expected = {"1": 0.423232, "2": 0.423232, "3": 0.153536}
    assert report["symbols"]["msbe"]["aa"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["localhost_access_log.2024-03-01.txt", "requests"])
def test_an_access_log_is_known_by_its_lines(analyze, name):
    line = '203.0.113.{} - - [01/Mar/2024:12:00:00 +0000] "GET / HTTP/1.1" 200 5\n'
    (report,) = analyze("".join(map(line.format, (1, 2, 2))), name=name)
    assert report["activity"]["profile"] == {"1": 1, "2": 1}


def test_a_json_log_may_open_with_more_plain_lines_than_it_has_records(analyze):
    (report,) = analyze("[main] starting\n" * 12 + '{"u": 1}\n' * 3, "--user", "u", name="app.log")
    assert report["records"]["counted"] == 3


def test_an_overlong_line_is_one_rejection(analyze):
    content = b'{"u":1}\n{"u":"' + b"x" * 40_000_000 + b'"}\n{"u":2}'
    (report,) = analyze(content, "--user", "u")
    assert report["records"] == {
        "read": 3,
        "counted": 2,
        "filtered": 0,
        "rejected": {"too_large": 1},
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.csv",
            CSV.replace("view", "é").replace("hi", "é").replace("\nb", "é").encode("cp1252"),
            "iconv",
        ),
        ("a.csv", b"who,when\n1,2\n", 'column "user" is not in the header, which has: who, when'),
        ("a.csv", b"User,USER,action,time\n", '2 columns named "user"'),
        ("a.jsonl.zst", zstd(LINES.encode())[:-20], "is cut short"),
        ("a.jsonl.xz", LINES.encode(), "cannot read"),
        ("a.jsonl.bz2", LINES.encode(), "cannot read"),
        ("a.jsonl.gz", LINES.encode(), "Not a gzipped file"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-20], "is cut short"),
        ("a.jsonl", b"zelda did 42\n", 'the first is of the shape "a a 9" (read as json; choose'),
        ("a.tar.gz", gzip.compress(tarfile.TarInfo("a").tobuf() + LINES.encode()), "tar archive"),
        ("a.jsonl", b"\n", "has no records"),
    ],
)
def test_or_the_cause(crowdgauge, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    status, out, err = crowdgauge("analyze", tmp_path / name, *FLAGS)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
