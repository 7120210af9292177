"""A weight is read from every format, and one that cannot be used is rejected with its reason."""

import json

import pyarrow as pa
import pytest
from crowdgauge.analysis.inputs import chunks_of, input_of
from crowdgauge.decode.decoder import Decoder
from crowdgauge.report import Records

from tests.rig.columns import chunk_of, counting, decode
from tests.rig.registry import Registry, avro_bytes, message_class

LINE = '10.0.0.1 - - [10/Oct/2023:13:55:36 +0000] "GET /{} HTTP/1.1" 200 {} "-" "curl"'


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        *((each, "no_weight") for each in ("null", '""', "{}")),
        *((each, "bad_weight") for each in ('"many"', "true", '"NaN"', '"-"', '"1,500"', '"5ms"')),
        *((each, "negative_weight") for each in ("-1", '"-0.001"', "-1e999")),
        *((each, "huge_weight") for each in ("18446744073709551615", "1000000000000001", "1e999")),
    ],
)
def test_a_weight_that_cannot_be_used_is_rejected_with_its_reason(value, reason):
    lines = ['{"u": "a", "w": 2}', f'{{"u": "b", "w": {value}}}', '{"u": "c", "w": 3}', '{"w": -1}']
    batch, others = decode(lines, user="u", weight="w")
    assert (batch.weights.tolist(), others) == ([2, 3], {reason: 1, "no_user": 1})


def test_a_spreadsheets_marks_are_read_unless_they_are_unclear():
    clear = {"1,5": 1.5, "0,125": 0.125, "1250,125": 1250.125, "1,250.125": 1250.125}
    clear |= {"1,250,000": 1_250_000, "1 250": 1250, "1'250.5": 1250.5}
    clear |= {"1\N{NO-BREAK SPACE}250,5": 1250.5, "1\N{NARROW NO-BREAK SPACE}250": 1250}
    clear |= {"$1,250.50": 1250.5, "£ 3": 3, "0,25\N{NO-BREAK SPACE}€": 0.25}
    unclear = [
        "$",
        "$1,250",
        "-$5",
        "1,250",
        "1.250,5",
        "1,250,5",
        "12, 250",
        "1 25",
        "1,",
        ",5",
        "1,250 000",
        "1.2.3",
    ]
    lines = [json.dumps({"u": 1, "w": each}) for each in [*unclear, *clear]]
    batch, others = decode(lines, user="u", weight="w")
    assert (batch.weights.tolist(), others) == ([*clear.values()], {"bad_weight": len(unclear)})


def test_numbers_and_their_text_are_read_alike():
    values = [0, -0.0, 12, "12", " 12 ", 0.25, "2.5e-1", 10**15, 123456789012345]
    batch, others = decode(
        [json.dumps({"u": 1, "a": {"w": w}}) for w in values], user="u", weight="a.w"
    )
    assert (batch.weights.tolist(), others) == (list(map(float, values)), {})


@pytest.mark.parametrize(
    ("format_name", "lines", "settings"),
    [
        ("csv", ["u,w", "a,1.5", "b,0", "c,"], {"user": "u", "weight": "w"}),
        ("logfmt", ["u=a w=1.5", 'u=b w="0"', "u=c"], {"user": "u", "weight": "w"}),
        (
            "layout",
            ["a 1.5 ok", "b - ok", "c  ok"],
            {"layout": "$u $w $rest", "user": "u", "weight": "w"},
        ),
        (
            "iis",
            ["#Fields: date time c-ip sc-bytes"]
            + [f"2023-10-10 13:55:36 10.0.0.1 {w}" for w in ("1.5", "-", "x")],
            {"weight": "sc-bytes"},
        ),
        (
            "combined",
            [LINE.format(path, 5) for path in ("n/1.5", "n/0", "")],
            {"capture": r"path=/n/(?P<n>[\d.]+)", "weight": "n"},
        ),
    ],
)
def test_text_formats(format_name, lines, settings):
    batch, others = decode(lines, format_name, **settings)
    assert (batch.weights.tolist(), sum(others.values())) == ([1.5, 0], 1)


def test_a_dash_for_the_bytes_of_a_reply_is_none():
    lines = [LINE.format("", size) for size in (512, "-")]
    assert decode(lines, "combined", weight="bytes")[0].weights.tolist() == [512, 0]


def weights_and_rejections(decoder, chunk):
    batch, tally = decoder.decode(chunk)
    return batch.weights.tolist(), Records.of(tally).rejected


@pytest.mark.parametrize(
    "kind", [pa.int32(), pa.float32(), pa.decimal128(20, 2), pa.string()], ids=str
)
def test_tables(kind):
    table = pa.table({"u": [*"abcd"], "w": pa.array([7, None, -1, 0]).cast(pa.int32()).cast(kind)})
    decoder = Decoder(counting(user="u", weight="w"), "parquet")
    ((_, chunk),) = chunks_of(input_of(table), "parquet", decoder.wanted, 0)
    assert weights_and_rejections(decoder, chunk) == (
        [7, 0],
        {"no_weight": 1, "negative_weight": 1},
    )


@pytest.mark.parametrize(("kind", "value"), [("long", 2**40), ("double", 0.1), ("float", 0.5)])
def test_avro(kind, value):
    fields = [{"name": "u", "type": "int"}, {"name": "w", "type": ["null", kind]}]
    schema = {"type": "record", "name": "E", "fields": fields}
    with Registry() as registry:
        frame = registry.avro(schema)
        records = [frame + avro_bytes(schema, {"u": 1, "w": w}) for w in (value, None, -value)]
        found = weights_and_rejections(
            registry.decoder("avro", user="u", weight="w"), chunk_of(records)
        )
    assert found == ([value], {"no_weight": 1, "negative_weight": 1})


def test_protobuf_where_a_zero_is_not_written():
    source = {"e.proto": 'syntax = "proto3"; message E { string u = 1; double w = 2; }'}
    with Registry() as registry:
        frame, event = registry.protobuf(source) + b"\0", message_class(source, "E")
        records = [frame + event(u="a", w=w).SerializeToString() for w in (1e-7, 0, 1e16)]
        decoder = registry.decoder("protobuf", user="u", weight="w")
        assert weights_and_rejections(decoder, chunk_of(records)) == ([1e-7, 0], {"huge_weight": 1})


@pytest.mark.parametrize(
    ("weight", "message"),
    [("cots", 'field "cots" is in none'), ("cost", "take the number out of it with --capture")],
)
def test_a_wrong_field_is_named(crowdgauge, tmp_path, weight, message):
    (tmp_path / "a.jsonl").write_text('{"u": 1, "cost": "5ms"}\n')
    status, _, err = crowdgauge("analyze", tmp_path / "a.jsonl", "--user=u", "--weight", weight)
    assert (status, message in " ".join(err.split())) == (2, True)
