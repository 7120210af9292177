"""A user id is given only to a request that holds the token."""

import base64
import os
import pty
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from tests.rig.service import COMMAND, Service, fetch, until

WITH_IDS = "/api/v1/estimates", "/page.json", "/page.json?group=blue"
PATHS = "/", "/metrics", "/api/v1/status", *WITH_IDS


@pytest.fixture
def run(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"user": "user-17", "team": "blue"}\n')
    return "run", "--file", tmp_path / "a.jsonl", "--user", "user", "--group-by", "team"


def ways_to_send(token):
    basic = base64.b64encode(f"anyone:{token}".encode()).decode()
    yield {"Authorization": f"Bearer {token}"}
    yield {"Authorization": f"Basic {basic}"}
    yield {"Authorization": "Basic for-a-proxy", "X-Crowdgauge-Token": token}


def wrong_ways(token):
    yield from ({}, {"Host": "localhost"}, {"Authorization": "Bearer é"})
    yield from (*ways_to_send(token[:-1]), *ways_to_send(""))


def test_with_none_configured_all_is_open_but_the_ids_and_the_log_names_a_private_file(run):
    with Service(*run) as service:
        service.after(1)
        for headers in wrong_ways(service.token):
            for path in PATHS:
                status, body = fetch(service.url + path, headers)
                assert (status, "user-17" in body, service.token in body) == (200, False, False)
        for headers in ways_to_send(service.token):
            assert all("user-17" in fetch(service.url + path, headers)[1] for path in WITH_IDS)
        file = Path(re.search(r"token in (.+)", service.log)[1])
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(30) == 0
        assert service.token not in service.log
        assert not file.exists()


def test_a_terminal_is_shown_the_link_and_the_state_folder_keeps_its_token(run, tmp_path):
    run = *run, "--state-dir", tmp_path / "state"
    screen, terminal = pty.openpty()
    command = [COMMAND, *run, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=terminal, stderr=subprocess.PIPE, text=True) as process:
        os.close(terminal)
        try:
            with os.fdopen(screen) as shown:
                url, token = re.search(r"(http\S+)/#token=(\S+)", shown.readline()).groups()
                until(lambda: "user-17" in fetch(url + WITH_IDS[0], next(ways_to_send(token)))[1])
        finally:
            process.kill()
        assert token not in process.stderr.read()
    assert stat.S_IMODE((tmp_path / "state/token").stat().st_mode) == 0o600
    with Service(*run) as service:
        assert service.token == token
        assert service.after(1)["activity"]["top"][0]["user"] == "user-17"


def test_a_configured_token_guards_all_but_the_probes(run):
    with Service(*run, env=os.environ | {"CROWDGAUGE_TOKEN": "s3cret"}) as service:
        until(lambda: fetch(service.url + "/-/ready")[0] == 200)
        assert fetch(service.url + "/-/healthy")[0] == 200
        for headers in wrong_ways("s3cret"):
            assert {fetch(service.url + path, headers)[0] for path in PATHS} == {401}
        for headers in ways_to_send("s3cret"):
            assert "user-17" in fetch(service.url + WITH_IDS[0], headers)[1]
        assert "s3cret" not in service.log
