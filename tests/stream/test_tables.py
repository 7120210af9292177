"""Parquet files and tables in memory give the reports that the same events give as JSON."""

import json
import sys
import uuid
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from crowdgauge import analyze as analyze_in_python
from crowdgauge.errors import UserError

from tests.rig import logs

COLUMNS = {
    "time": [datetime.fromtimestamp(e.time, UTC) for e in logs.EVENTS],
    "user": [e.ip for e in logs.EVENTS],
    "path": [e.path for e in logs.EVENTS],
}


def users(report):
    return {each.user: each.events for each in report.activity.top}


def parquet(path):
    pq.write_table(pa.table(COLUMNS), path / "part-0", row_group_size=7)
    return path / "part-0"


@pytest.mark.parametrize(
    "make",
    [
        parquet,
        lambda _: pa.table(COLUMNS),
        lambda _: pa.table({name: pc.run_end_encode(each) for name, each in COLUMNS.items()}),
        lambda _: pa.concat_tables([pa.table(COLUMNS)] * 2).slice(12, 30).sort_by("time"),
        lambda _: pl.DataFrame(COLUMNS).with_columns(pl.col("user").cast(pl.Categorical)),
        lambda _: pd.DataFrame(COLUMNS | {"odd": [object(), 1] * 15}).set_index("time"),
        lambda _: pd.DataFrame(COLUMNS).set_index("time", drop=False)[[*COLUMNS, "path"]],
        lambda _: pa.table(
            {
                "time": COLUMNS["time"],
                "tags": pa.array(
                    [{"user": e.ip, "path": e.path} for e in logs.EVENTS],
                    pa.map_(pa.string(), pa.string()),
                ),
            }
        ),
    ],
)
def test_a_table_in_one_call(make, tmp_path):
    (report,) = analyze_in_python(make(tmp_path))
    assert (users(report), report.start) == (logs.USERS, logs.START)
    assert report.symbols.counts == logs.ROUTES


@pytest.mark.parametrize(
    ("column", "field"),
    [
        (pa.array([42, 42, 2**62, None]), "c"),
        (pa.array([42.0, 42.0, 2.0**62, float("nan")]), "c"),
        (pa.array([b"42", b"42", b"%d" % 2**62, None]).dictionary_encode(), "c"),
        (pa.RunEndEncodedArray.from_arrays([1, 3, 4, 5], [7, 42, 2**62, None])[1:], "c"),
        (pa.RunEndEncodedArray.from_arrays([2, 3, 4], [{"a": 42}, {"a": 2**62}, None]), "c.a"),
        (pa.array([{"a": {"b": 42}}] * 2 + [{"a": {"b": 2**62}}, None]), "c.a.b"),
        (pa.array([[0, 42], [1, 42], [2, 2**62], [3]]), "c[1]"),
        (pa.array([{"k": 42}] * 2 + [{"k": 2**62}, {}], pa.map_(pa.string(), pa.int64())), "c.k"),
        (pa.array([{1: 42}] * 2 + [{1: 2**62}, None], pa.map_(pa.int8(), pa.int64())), "c.1"),
        (
            pa.array([[{"key": "k", "value": {"int_value": n}}] for n in (42, 42, 2**62, None)]),
            "c.k",
        ),
        (pa.array([json.dumps({"a": v}) for v in (42, "42", 2**62)] + ["oops"]), "c.a"),
    ],
)
def test_an_id_is_its_text_whatever_holds_it(column, field):
    (report,) = analyze_in_python(pa.table({"c": column}), user=field)
    assert (users(report), report.records.rejected) == ({"42": 2, str(2**62): 1}, {"no_user": 1})


@pytest.mark.parametrize(
    ("kind", "zone", "start"),
    [
        (pa.timestamp("ns"), "UTC", logs.START),
        (pa.timestamp("s"), "Europe/Paris", logs.START - 3600),
        (pa.timestamp("ms", "Asia/Tokyo"), "Europe/Paris", logs.START),
    ],
)
def test_a_zone_applies_only_to_timestamps_that_have_none(kind, zone, start):
    times = pa.array([logs.START, logs.START + 5, None], pa.timestamp("s")).cast(kind)
    table = pa.table({"t": times, "u": ["a", "b", "c"]})
    (report,) = analyze_in_python(table, user="u", time="t", timezone=zone)
    assert (report.start, report.records.rejected) == (start, {"no_time": 1})


def test_filters_groups_and_windows():
    reports = analyze_in_python(
        pa.table(COLUMNS),
        user="user",
        time="time",
        group_by="path",
        filter="user!=192.0.2.1",
        window="1h",
    )
    events = {report.group: report.activity.events for report in reports}
    assert events == {None: 15, "/v1/items/:id": 10, "/cart": 5}


def test_mistakes(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r'"usr" is in none .* they have: time, user, path'):
        analyze_in_python(pa.table(COLUMNS), user="usr")
    with pytest.raises(UserError, match='did you mean "symbol"'):
        analyze_in_python(pa.table(COLUMNS), symbl="path")
    (tmp_path / "cut.parquet").write_bytes(parquet(tmp_path).read_bytes()[:-30])
    with pytest.raises(UserError, match=r"cannot read .*cut\.parquet"):
        analyze_in_python(tmp_path / "cut.parquet", user="user")
    monkeypatch.delitem(sys.modules, "crowdgauge.sources.tables")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"pip install '.\[parquet\]'"):
        analyze_in_python(tmp_path / "cut.parquet")


def test_init_writes_a_config_for_analyze_and_run_refuses_it(crowdgauge, tmp_path):
    path, config = parquet(tmp_path), tmp_path / "a.yml"
    assert "Next: crowdgauge analyze -c" in crowdgauge("init", "--file", path, "-o", config)[1]
    out = crowdgauge("analyze", "-c", config, path, "--json")[1]
    assert json.loads(out)["reports"][0]["symbols"]["counts"] == logs.ROUTES
    status, _, err = crowdgauge("check", "-c", config)
    assert (status, "cannot be followed" in err) == (2, True)


@pytest.mark.parametrize("source", [pl.LazyFrame(COLUMNS), [1, 2], None])
def test_what_is_no_table_is_refused(source):
    with pytest.raises(UserError, match="give a path, or a pandas, polars or Arrow table"):
        analyze_in_python(source)


def test_an_id_that_pandas_could_not_decode_still_counts():
    frame = pd.DataFrame({"user": pd.Series(["zo\udceb", "zo\udceb", "zoe", None], dtype=object)})
    assert users(analyze_in_python(frame)[0]) == {"zo\\xeb": 2, "zoe": 1}


def test_a_dictionary_may_differ_between_row_groups(tmp_path):
    ids = [None if i % 50 == 0 else f"u{i // 400}" for i in range(1200)]
    table = pa.table({"user": pa.array(ids).dictionary_encode()})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=500)
    (report,) = analyze_in_python(tmp_path / "a.parquet", user="user")
    assert users(report) == {"u0": 392, "u1": 392, "u2": 392}


def test_a_uuid_has_its_usual_spelling(tmp_path):
    first, second = (uuid.UUID(int=7**45 * n) for n in (1, 2))
    column = pa.array([each and each.bytes for each in (first, None, second, first)], pa.uuid())
    pq.write_table(pa.table({"user": column}), tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", pd.DataFrame({"user": [first, None, second, first]})):
        (report,) = analyze_in_python(source, user="user")
        assert users(report) == {str(first): 2, str(second): 1}
        assert report.records.rejected == {"no_user": 1}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_weighs_its_seconds_whatever_its_unit(unit):
    took = pa.array([2, None, 5], pa.duration("s")).cast(pa.duration(unit))
    (report,) = analyze_in_python(pa.table({"u": [1, 1, 1], "t": took}), user="u", weight="t")
    assert (report.activity.top[0].weight, report.records.counted) == (7, 2)
