"""A record is read the same within a container's log, a syslog line or outer JSON."""

import io
import json
import random

import pytest
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.wrappers import unwrapper
from crowdgauge.sources import file_reader
from crowdgauge.state import format as checkpoint

from tests.rig import logs
from tests.rig.columns import chunk_of, counting, decode
from tests.rig.service import Service

EVENT = logs.EVENTS[0]


def users_of(lines, **settings):
    batch, others = decode(lines, "json", **{"user": "u"} | settings)
    return batch.texts["user"].strings(), others


@pytest.mark.parametrize("wrapper", logs.WRAPPERS)
@pytest.mark.parametrize("writer", ["combined", "haproxy", "envoy", "iis", "caddy", "logfmt"])
def test_any_format_in_any_wrapper_needs_no_flags(analyze, wrapper, writer):
    write, wrap = logs.WRITERS[writer][1], logs.WRAPPERS[wrapper]
    (report,) = analyze("".join(wrap(write(e), e) + "\n" for e in logs.EVENTS), name="0.log")
    assert {each["user"]: each["events"] for each in report["activity"]["top"]} == logs.USERS
    assert (report["start"], report["symbols"]["counts"]) == (logs.START, logs.ROUTES)


@pytest.mark.parametrize("writer", ["alb", "haproxy", "envoy"])
def test_a_time_before_an_access_log_is_not_taken_for_its_client(analyze, writer):
    write = logs.WRITERS[writer][1]
    (report,) = analyze("".join(f"{e.at()} {write(e)}\n" for e in logs.EVENTS), name="0.log")
    assert {each["user"]: each["events"] for each in report["activity"]["top"]} == logs.USERS


@pytest.mark.parametrize("wrapper", ["docker", "cri", "syslog"])
def test_csv_in_a_wrapper(analyze, wrapper):
    rows = ["user,note", 'ann,"a,b"', "bob,", "ann,c"]
    content = "".join(logs.WRAPPERS[wrapper](row, EVENT) + "\n" for row in rows)
    assert analyze(content, name="a.log")[0]["activity"]["profile"] == {"1": 1, "2": 1}


@pytest.mark.parametrize(
    "wrap",
    [
        *(logs.WRAPPERS[name] for name in ("docker", "cri", "rsyslog", "rfc 5424")),
        lambda line, e: f"{e.at()} {line}",
        lambda _, e: json.dumps({"__REALTIME_TIMESTAMP": e.at(), "MESSAGE": f"at=a user={e.ip}"}),
        lambda line, e: f"{e.at()} web1 app: @cee:{line}",
        lambda _, e: f"{e.at()} level=info user={e.ip}",
        lambda line, e: f"{e.at('%Y/%m/%d %H:%M:%S.000')}\tINFO\thttp.log\thandled it\t{line}",
        lambda line, e: f"CreateTime:{e.time * 1000:.0f}\t{line}",
        lambda line, e: f'LogAppendTime:{e.time * 1000:.0f}\tOffset:7\t{{"user": "key"}}\t{line}',
    ],
)
def test_a_record_with_no_time_has_its_wrappers(analyze, wrap):
    content = "".join(wrap(json.dumps({"user": e.ip}), e) + "\n" for e in logs.EVENTS)
    (report,) = analyze(content, name="a.log")
    assert (report["start"], report["records"]["counted"]) == (logs.START, 30)
    assert {each["user"]: each["events"] for each in report["activity"]["top"]} == logs.USERS


def cri_pieces(line, stream):
    cuts = range(0, len(line), 7)
    return [f"{EVENT.at()} {stream} {'FP'[i < cuts[-1]]} {line[i : i + 7]}" for i in cuts]


def docker_pieces(line, stream):
    cuts = range(0, len(line), 7)
    return [logs.docker(line[i : i + 7], EVENT, "\n" * (i == cuts[-1]), stream) for i in cuts]


@pytest.mark.parametrize("pieces", [cri_pieces, docker_pieces])
@pytest.mark.parametrize("seed", range(5))
def test_split_lines_are_joined_across_streams_partitions_chunks_and_restarts(pieces, seed):
    dice, expected, queues = random.Random(seed), [], []
    for partition in (0, 1):
        for stream in ("stdout", "stderr"):
            users = [f"{stream} {partition} é{i}" for i in range(5)]
            lines = [piece for u in users for piece in pieces(json.dumps({"u": u}), stream)]
            expected += users
            queues.append((partition, lines))
    decoder, found = Decoder(counting(user="u"), "json"), []
    while queues := [each for each in queues if each[1]]:
        taken = [(p, q.pop(0)) for p, q in dice.choices(queues, k=dice.randrange(1, 9)) if q]
        chunk = chunk_of([pieces("{}", "stdout")[0], *(line for _, line in taken)])
        chunk.partitions[:] = [2, *(partition for partition, _ in taken)]
        found += decoder.decode(chunk)[0].texts["user"].strings()
        saved = checkpoint.read(written(decoder.state()))
        decoder = Decoder(counting(user="u"), "json")
        decoder.restore(saved)
    assert sorted(found) == sorted(expected)


def test_a_replicas_partitions_keep_their_pieces_apart():
    shared = Decoder(counting(user="u"), "json")
    decoders = shared.for_one_partition(), shared.for_one_partition()
    lines = zip(*(cri_pieces(json.dumps({"u": u}), "stdout") for u in ("ann", "bob")), strict=True)
    turns = [each for pieces in lines for each in zip(decoders, pieces, strict=True)]
    batches = [decoder.decode(chunk_of([piece]))[0] for decoder, piece in turns]
    assert [user for batch in batches for user in batch.texts["user"].strings()] == ["ann", "bob"]


def written(state):
    checkpoint.write(state, out := io.BytesIO())
    return out.getvalue()


def test_a_split_line_that_never_ends_is_one_rejection(analyze, monkeypatch):
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", 100)
    pieces = cri_pieces('{"user": "ann", "n": 1}', "stdout")
    (report,) = analyze("\n".join(pieces * 1500 + pieces[:-1]), "--user=user", name="0.log")
    assert (report["records"]["counted"], report["records"]["rejected"]) == (1500, {"malformed": 1})


def test_a_split_line_past_the_limit_is_one_rejection():
    piece = f"{EVENT.at()} stdout P {'x' * 2**20}"
    lines = [*[piece] * 17, f"{EVENT.at()} stdout F x", f'{EVENT.at()} stdout F {{"u": 1}}']
    assert users_of(lines) == (["1"], {"too_large": 1})


def test_docker_lines_that_have_lost_their_line_breaks_are_not_joined():
    assert users_of([logs.docker('{"u": 1}', EVENT, end="")] * 2) == (["1", "1"], {})


def test_json_is_not_unwrapped_if_its_own_keys_are_wanted_or_it_has_others():
    line = logs.docker('{"u": "inner"}', EVENT)
    assert users_of([line], user="stream") == (["stdout"], {})
    assert users_of([line], user="log.u") == (["inner"], {})
    assert users_of([line[:-1] + ',"u":"outer"}']) == (["outer"], {})


@pytest.mark.parametrize(
    ("record", "records", "expected"),
    [
        ('{"Records": [{"u": 1, "x": "}]"}, {"u": 2}]}', None, (["1", "2"], {})),
        ('{"Records": []}', None, ([], {})),
        ('{"Records": [{"u": 1}, {"u": 2', None, (["1"], {"malformed": 1})),
        ('{"u": 0, "Records": [{"u": 1}]}', None, (["0"], {})),
        (
            '{"a": [{"b": [{"u": 1}], "c": {"b": [{"u": 9}]}}, {"b": {"u": 2}}]}',
            "a.b",
            (["1", "2"], {}),
        ),
        ('{"x": {"a": [{"u": 9}]}, "y": "a", "a": ["{\\"u\\": 1}\\n"]}', "a", (["1"], {})),
        ('{"u": 1}', "a", (["1"], {})),
    ],
)
def test_the_records_under_a_path(record, records, expected):
    assert users_of([record], records=records) == expected


def test_too_many_records_in_one_are_one_rejection(monkeypatch):
    monkeypatch.setattr(unwrapper, "_MOST_MEMBERS", 10)
    many, few = (json.dumps({"Records": [{"u": 1}] * n}) for n in (20, 2))
    assert users_of([few, many, few]) == (["1"] * 4, {"too_large": 1})


def test_on_kafka(broker):
    topic, line = broker.topic(), logs.WRITERS["caddy"][1]
    values = [piece for e in logs.EVENTS for piece in cri_pieces(line(e), "stdout")]
    values.append(json.dumps({"Records": [json.loads(line(EVENT))] * 3}))
    broker.produce(topic, [value.encode() for value in values])
    with Service(
        "run", *broker.flags(topic), "--from-beginning", "--user=request.remote_ip"
    ) as service:
        assert service.after(33)["activity"]["profile"] == {"5": 1, "10": 1, "18": 1}
