import json

import numpy as np
import pytest
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.json_fields import JsonFields
from crowdgauge.decode.json_paths import paths_in
from crowdgauge.errors import UserError
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rig.columns import chunk_of, decode, fields_of

GOOD = b'{"user": "a"}', b'{"user": "b"}'


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"not json", "malformed"),
        (b"", "malformed"),
        (b"\xff\xfe\x00", "malformed"),
        (b'{"user": 007}', "malformed"),
        (b'{"user": "c"d"}', "malformed"),
        (b"null", "not_object"),
        (b'[{"user": "c"}]', "not_object"),
        (b'{"user": "c', "malformed"),
        (b'{"user": "c"', "malformed"),
        (b'{"user": "c"}{"user": "d"}', "malformed"),
        (b'{"user": "c"}\n{"user": "d"}', "malformed"),
        (b"[" * 100_000 + b"]" * 100_000, "too_deep"),
        (b'{"user":"c","x":' + b'{"x":' * 100_000 + b"1" + b"}" * 100_001, "too_deep"),
        (b'{"user": "%s"}' % (b"x" * 9000), "too_large"),
        *[
            (b'{"user": %s}' % v, "no_user")
            for v in (b"{}", b"[]", b"null", b'""', b"false", b"NaN")
        ],
        (b'{"user": {"id": 1}}', "no_user"),
        (b'{"other": {"user": "c"}}', "no_user"),
        (b"{}", "no_user"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_rejected_once_and_its_neighbours_count(record, reason):
    batch, others = decode([GOOD[0], record, GOOD[1]], user="user")
    assert batch.texts["user"].strings() == ["a", "b"]
    assert others == {reason: 1}


def test_two_halves_of_a_document_do_not_join():
    batch, others = decode([b'{"user":', b'"c"}', *GOOD], user="user")
    assert (len(batch), others) == (2, {"malformed": 2})


def test_a_pretty_printed_value_counts_once():
    batch, others = decode([json.dumps({"user": "a", "x": [1, {}]}, indent=2)], user="user")
    assert (batch.texts["user"].strings(), others) == (["a"], {})


@pytest.mark.parametrize(
    ("ids", "users"),
    [
        (["42", '"42"', "42.0", r'"\u0034\u0032"'], 1),
        (["9007199254740992", "9007199254740993"], 2),
        (['"é😀"', r'"\u00e9\ud83d\ude00"'], 1),
        ([r'"\ud800"', r'"\ud801"'], 2),
        (['"a"', r'"a\u0000"'], 2),
    ],
)
def test_a_user_is_the_text_of_the_id(ids, users):
    batch, _ = decode([f'{{"user": {each}}}' for each in ids], user="user")
    assert len(batch) == len(ids)
    assert len(set(batch.texts["user"].keys())) == users


def test_a_path_matches_nested_and_dotted_keys_alike():
    records = ['{"a":{"b":{"c":1}}}', '{"a.b":{"c":2}}', '{"a.b.c":3}', '{"a":[{"b":{"c":4}}]}']
    batch, others = decode(records, user="a.b.c")
    assert (batch.texts["user"].strings(), others) == (["1", "2", "3"], {"no_user": 1})


def test_a_misspelt_field_lists_the_fields_found():
    with pytest.raises(UserError, match=r'"usr" is in none of the first 1,000 .*: user, at\.ms$'):
        decode(['{"user": 1, "at": {"ms": 2}}'] * 1000, user="usr")


@pytest.mark.parametrize(
    ("rule", "kept"),
    [("bot=false", "a"), ("bot!=true", "ac"), ("code=~5..", "b"), ("code!~5..|4..", "ac")],
)
def test_filters(rule, kept):
    records = ['{"u":"a","bot":false,"code":2500}', '{"u":"b","bot":true,"code":503}', '{"u":"c"}']
    batch, others = decode(records, user="u", filter=[rule])
    assert (batch.texts["user"].strings(), others) == (list(kept), {"filtered": 3 - len(kept)})


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20)
keys = st.sampled_from(["a", "b", "ab", "é"])
values = st.recursive(scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v))
documents = st.dictionaries(keys, values)


@given(documents, st.booleans(), st.sampled_from([None, 1]))
def test_fields_are_those_that_the_standard_library_reads(document, ascii_only, indent):
    paths = ["a", "a.b", "é"]
    record = json.dumps(document, ensure_ascii=ascii_only, indent=indent)
    found = JsonFields(paths).split(chunk_of([record]))
    assert found.outcomes[0] == 0
    for field, path in enumerate(paths):
        value = document
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        text = json.dumps(value).removesuffix(".0")
        if isinstance(value, str):
            text = value
        elif isinstance(value, dict | list) or text in ("null", "NaN", "Infinity", "-Infinity"):
            text = ""
        assert found.text(field).string(0) == text


@settings(max_examples=300)
@given(documents, st.randoms(use_true_random=True))
def test_a_damaged_record_that_the_standard_library_accepts_is_accepted(document, random):
    whole, records = json.dumps(document, ensure_ascii=random.random() < 0.5).encode(), []
    for _ in range(30):
        i = random.randrange(len(whole))
        patch = bytes(
            random.choices(b'{}[]",:\\u0123.e-+ \n\x00\xc3\xa9\xed', k=random.randrange(3))
        )
        records.append(whole[:i] + patch + whole[i + random.randrange(3) :])

    def is_object(record):
        try:
            return isinstance(json.loads(record.decode()), dict)
        except ValueError:
            return False

    outcomes = JsonFields(["a"]).split(chunk_of(records)).outcomes
    assert not outcomes[list(map(is_object, records))].any()


@given(documents)
def test_a_record_that_is_cut_short_is_never_accepted(document):
    whole = json.dumps(document)
    assert JsonFields(["a"]).split(chunk_of([whole[:n] for n in range(len(whole))])).outcomes.all()


@pytest.mark.parametrize(
    "flaw",
    [b'"\xed\xa0\x80"', rb'"\xC3\q"', b'"a\tb"', b'"say "hi" now"', b"000", b"-", b"", b"12ms"],
)
def test_a_flaw_in_a_field_that_is_not_wanted_loses_no_record(flaw):
    records = [b'{"x":%s,"user":"a"}' % flaw, b'{"user":"b","x":{"y":%s}}' % flaw]
    batch, others = decode(records, user="user")
    assert (batch.texts["user"].strings(), others) == (["a", "b"], {})


def test_an_id_that_is_not_utf8_counts_but_such_a_symbol_does_not():
    ids = [b"\xe9", rb"\xE9", b"\xe8", rb"\xC3\xA9"]
    records = [b'{"u":"%s"}' % each for each in ids]
    batch, _ = decode(records, user="u")
    assert batch.texts["user"].strings() == [r"\xe9", r"\xe9", r"\xe8", "é"]
    assert len(set(batch.texts["user"].keys())) == 3
    assert decode(records, symbol="u")[1] == {"not_utf8": 3}


PAIRS = [
    {"key": "n", "value": {"intValue": "7"}},
    {"key": "user.id", "value": {"stringValue": "a"}},
]
TYPED = {"string_value": None, "int_value": 5, "double_value": None}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"a": ["x", "y"]}, {"a.0": "x", "a[1]": "y", "a.1": "y", "a.2": "", "a": ""}),
        ({"a": [[1, 2], {"b": [3]}]}, {"a.0.1": "2", "a[1].b[0]": "3", "a.b": ""}),
        ({"a": PAIRS}, {"a.user.id": "a", "a.n": "7", "a.other": ""}),
        (
            {"a": [{"key": "n", "value": TYPED}, {"Name": "m", "Value": 6}]},
            {"a.n": "5", "a.m": "6"},
        ),
        ({"a": [dict(reversed(each.items())) for each in PAIRS]}, {"a.user.id": "a", "a.n": "7"}),
        ({"a": {"kvlistValue": {"values": PAIRS}}}, {"a.user.id": "a"}),
        (
            {"a": json.dumps({"b": 'é"', "c": json.dumps({"d": [4]})})},
            {"a.b": 'é"', "a.c.d.0": "4"},
        ),
        ({"a": '{"b": 1, "c": 23', "d": 5}, {"a.b": "1", "a.c": "", "d": "5"}),
    ],
)
def test_paths_enter_arrays_and_json_that_is_held_in_a_string(record, expected):
    assert fields_of(json.dumps(record), "json", list(expected)) == list(expected.values())


def test_the_paths_that_are_listed_can_be_read():
    record = json.dumps({"a": PAIRS, "b": json.dumps({"c": 1}), "d": [{"e": 2}], "f": TYPED})
    paths = paths_in(record.encode())
    assert paths == ["a.n", "a.user.id", "b.c", "d.0.e", "f"]
    assert fields_of(record, "json", paths) == ["7", "a", "1", "2", "5"]


def test_a_key_is_not_mistaken_for_the_one_that_came_at_its_turn_before():
    keys, rng = ["a", "ab", "b", "a" * 13, "a" * 13 + "b", "a" * 30], np.random.default_rng(3)

    def made(depth):
        chosen = rng.permutation(keys)[: rng.integers(4)].tolist()
        return {k: made(0) if depth and rng.random() < 0.4 else str(rng.random()) for k in chosen}

    records = [each for _ in range(1000) for each in [made(1)] * int(rng.integers(1, 3))]
    paths = [*([key] for key in keys), ["a", "a"], ["a", "ab"], ["b", "a"]]
    lines = [json.dumps(r, separators=(",", rng.choice([":", " : "]))).encode() for r in records]
    found = JsonFields([".".join(path) for path in paths]).split(Chunk.of(lines))
    for i, path in enumerate(paths):
        values = records
        for key in path:
            values = [each.get(key, "") if isinstance(each, dict) else "" for each in values]
        assert found.text(i).strings() == [v if isinstance(v, str) else "" for v in values]
