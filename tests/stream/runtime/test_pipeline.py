from contextlib import closing

from crowdgauge.decode.decoder import Decoder
from crowdgauge.runtime.pipeline import Pipeline
from crowdgauge.sources import file_reader
from crowdgauge.sources.followed_files import FollowedFiles

from tests.rig.columns import stream


def reads_of(path, lines, format_name, **settings):
    path.write_text("\n".join([*lines, ""]))
    config = stream(file=str(path), **settings)
    decoder = Decoder(config, format_name)
    with closing(Pipeline(FollowedFiles(config), lambda: decoder)) as pipeline:
        while not (read := pipeline.next()).status.caught_up:
            yield read
        yield read


def test_the_position_never_includes_the_chunks_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", 10)
    path, lines, users = tmp_path / "a.txt", [f"{i:04}" for i in range(50)], []
    for read in reads_of(path, lines, "text", user="line"):
        users += read.decoded.texts["user"].strings() if read.decoded else []
        assert read.position["files"][str(path)]["offset"] == 5 * len(users)
    assert users == lines


def test_the_decoders_state_never_includes_the_chunks_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", 16)
    lines = ['{"user":"a"}'] * 20 + ['{"user":"b","action":"x"}'] + ['{"user":"a"}'] * 5
    reads = [*reads_of(tmp_path / "a.jsonl", lines, "json", user="user", symbol="action")]
    counted = [bool(read.decoded and len(read.decoded.events.rows)) for read in reads]
    first = counted.index(True)
    assert first > 3
    assert [read.decoder["unseen"] for read in reads[first - 3 : first + 1]] == [
        *[["action"]] * 3,
        [],
    ]
