"""A user's mistake gives one clear line and exit status 2."""

import shlex
import socket

import pytest


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.jsonl").write_text('{"user": "a", "ts": 1, "action": "x"}\n')
    (tmp_path / "typo.yml").write_text("streams:\n- file: e.jsonl\n  usr: user\n")
    (tmp_path / "value.yml").write_text("streams:\n- file: e.jsonl\n  window: [1h, soon]\n")
    (tmp_path / "broken.yml").write_text("streams:\n- a: b\n c: d\n")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "required: COMMAND"),
        ("analyse e.jsonl", "invalid choice"),
        ("analyze e.jsonl --usr user", "unrecognized arguments: --usr"),
        ("analyze e.jsonl --time ts", "--user FIELD"),
        ("analyze e.jsonl --layout combined", "has no variable such as $remote_addr"),
        ("analyze e.jsonl --layout $status --format csv", "goes with no format but layout"),
        ("analyze e.jsonl --user user --capture action", "is not a capture"),
        ("analyze e.jsonl --user user --capture action=(", "bad regular expression"),
        ("analyze e.jsonl --symbol action --user-else user", "--user-else goes with --user"),
        ("analyze e.jsonl --symbol action --route items", "--route: expected str matching"),
        ("analyze e.jsonl --user user --exempt 10.0.0.0/99", "not a range of addresses"),
        ("analyze e.jsonl --user user --exempt 10.0.0.256/8", "not a range of addresses"),
        ("analyze e.jsonl --user user --exempt 10.0/16", "not a range of addresses"),
        ("analyze e.jsonl --user user --exempt 10.0.0.0/", "not a range of addresses"),
        ("analyze e.jsonl --user user --exempt 2001:db8::/129", "not a range of addresses"),
        ("analyze e.jsonl --stream web", "name that with -c"),
        ("analyze missing.jsonl --user user", "cannot read missing.jsonl: No such file"),
        ("analyze . --user user", "Is a directory"),
        ("analyze e.jsonl --user usr", "they have: user, ts, action"),
        ("analyze e.jsonl --user user --time action", "not a date or an epoch time"),
        ("analyze e.jsonl --user user --filter acton=x", 'field "acton" is in none'),
        ("analyze e.jsonl --user user --filter action", "not a filter"),
        ("analyze e.jsonl --user user --filter action=~(", "bad regular expression"),
        ("analyze e.jsonl --user user --window 1h", "add --time"),
        ("analyze e.jsonl --user user --window 60", '--window: "60" is not a duration'),
        ("analyze e.jsonl --user user --window 1h --slot 7m", "does not cut window 1h"),
        ("analyze e.jsonl --user user --heavy 100", '--heavy: "100" is not a rate'),
        ("analyze e.jsonl --user user --format xml", "json, csv, combined"),
        ("analyze e.jsonl --user user --method best", "not one of"),
        ("analyze e.jsonl --user user --top many", "--top: expected int"),
        ("analyze e.jsonl --user user --timezone Mars", "Europe/Paris"),
        ("analyze e.jsonl --user a --user b", "--user takes one value, but is given twice"),
        ("analyze e.jsonl --user user --html a --html=b", "--html takes one value"),
        ("run -c a.yml --config b.yml", "--config takes one value"),
        ("init --file e.jsonl -o a -o b", "-o takes one value"),
        ("demo --log-level info --log-level info", "--log-level takes one value"),
        ("simulate --seed 1 --seed 2", "--seed takes one value"),
        ("check --kafka-option a=1 --kafka-option a=2", "--kafka-option sets a twice"),
        ("analyze e.jsonl --user user --filter ts>=soon", "needs a number after >="),
        ("analyze e.jsonl --user user --filter ts=>5", "not a filter"),
        ("analyze e.jsonl --user user --proxy cdn.example", "not an address or a range"),
        ("check --file e.jsonl --file e.csv --user user", "e.jsonl is json but e.csv is csv"),
        ("check --file e.jsonl f.jsonl --user user", "quotes around a glob"),
        ("check --file . --user user", "is a folder"),
        ("check --file f.jsonl --user user --offline --file ''", "--file: expected str"),
        ("check --file f.jsonl --user user", "f.jsonl does not exist yet"),
        ("check --file f*.jsonl --user user", "no file matches f*.jsonl yet"),
        ("run --user user", "name one source"),
        ("run --kafka 127.0.0.1:1 --user user", "--kafka and --topic go together"),
        ("run --kafka 127.0.0.1:1 --topic t --user u --kafka-option x", "KEY=VALUE"),
        ("run --file e.jsonl --user user --listen 9750", "HOST:PORT"),
        ("run -c missing.yml", "cannot read missing.yml"),
        ("run -c typo.yml", 'stream 1: "usr" is not a setting; did you mean "user"?'),
        ("run -c value.yml", 'stream 1: window: "soon" is not a duration'),
        ("run -c broken.yml", "broken.yml, line 3"),
        ("run -c typo.yml --user user", "--user does not go with -c"),
        ("simulate --users 0", "--users"),
    ],
)
def test_one_line(crowdgauge, command, words):
    status, out, err = crowdgauge(*shlex.split(command))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_a_port_in_use(crowdgauge):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = crowdgauge("demo", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert status == 2
    assert "--listen" in err


@pytest.mark.parametrize("user", ["acme/42", "12/34", "curl/8.1", "arn:aws:iam::1:user/7", "1.2/x"])
def test_an_id_with_a_slash_is_no_mistaken_range(analyze, user):
    (report,) = analyze(f'{{"user": "{user}"}}\n', "--user=user", f"--exempt={user}")
    assert report["activity"]["top"][0]["exempt"]
