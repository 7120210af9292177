import json
from pathlib import Path

import pytest
import yaml


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_glob_and_a_path_are_both_written_and_pass_the_check(crowdgauge, tmp_path):
    for name in ("a-x.jsonl", "b.jsonl"):
        Path(name).write_text('{"user": "ann"}\n')
    assert crowdgauge("init", "--file", "a-*.jsonl", "--file", "b.jsonl")[0] == 0
    (stream,) = yaml.safe_load(Path("crowdgauge.yml").read_text())["streams"]
    assert stream["file"] == [str(tmp_path / "a-*.jsonl"), str(tmp_path / "b.jsonl")]
    status, out, _ = crowdgauge("check", "-c", "crowdgauge.yml")
    assert (status, "2 counted" in out) == (0, True)


def test_the_peer_of_a_log_behind_a_proxy_is_judged_by_its_clients(crowdgauge):
    records = (
        {"remote_addr": "10.0.0.1", "http_x_forwarded_for": f"192.0.2.{i % 30}"} for i in range(90)
    )
    Path("a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    out = crowdgauge("init", "--file", "a.jsonl")[1]
    assert "user: remote_addr" in out
    assert "30 distinct in 90" in out


@pytest.mark.parametrize(
    "rows", ["alice,view\nbob,view\n", "alice,view\nbob,buy\n", "alice@example.com,a\nb@x.org,b\n"]
)
def test_the_first_row_of_a_csv_with_no_header_is_never_shown(crowdgauge, rows):
    Path("a.csv").write_text(rows)
    status, out, err = crowdgauge("init", "--file", "a.csv")
    assert (status, "--columns" in err, "alice" in out + err) == (2, True, False)
