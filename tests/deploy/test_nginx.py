"""The recipe that has nginx hold back the flagged users."""

import re
import shlex
import time

import pytest

from tests.rig.nginx import RECIPE, Nginx
from tests.rig.service import Service, until
from tests.rig.web import JsonService

HOSTILE = [
    '" 1; default 1; #',
    "x 1; } server { listen 1; } map $a $b {",
    "~.*",
    "default",
    "include /etc/passwd",
    "$http_x_api_key",
    "a\nb\\",
    r"\x6b18",
    "0.0.0.0/0",
    "127.0.0.0/8",
    "::/0",
    "fe80::1%a 1; default",
    "é" * 4000,
]


def test_a_scraper_gets_429_others_do_not_and_it_is_let_back_in(tmp_path):
    """It never stops trying, so it is let back in only because its 429s do not count."""
    text = (RECIPE / "site.conf").read_text()
    words = shlex.split(
        re.search(r"(?s)crowdgauge (run .*?) --heavy", text)[1].replace("\\\n#", "")
    )
    words[words.index("--file") + 1] = log = tmp_path / "crowdgauge.jsonl"
    log.touch()
    others = set()

    def scraper_gets(status):
        others.add(nginx.status(source=f"127.0.1.{int(time.time() * 20) % 200 + 1}"))
        return status in [nginx.status(source="127.0.0.2") for _ in range(10)]

    with (
        Service(*words, "--window=6s", "--heavy=30/6s") as service,
        Nginx(tmp_path, f"{service.url}/api/v1/flagged", service.token) as nginx,
    ):
        nginx.start()
        until(lambda: service.get("/-/ready")[0] == 200)
        until(lambda: scraper_gets(429))
        flagged = service.get("/api/v1/flagged", {"Accept": "text/plain"})[1]
        time.sleep(1)  # Until the old worker has gone, it lets some requests through.
        until(lambda: not scraper_gets(200))
        until(lambda: scraper_gets(200))
    assert (flagged, others - {None}) == ("127.0.0.2\n", {200})


@pytest.mark.parametrize("by_key", [True, False])
def test_no_id_blocks_anyone_else_and_an_outage_keeps_the_list(tmp_path, by_key):
    users = [*HOSTILE, "k17", r"k\xff", "127.0.0.2", "2001:db8::/64"]
    reply = [200, {"flagged": [{"user": user} for user in users]}]
    flags = ["--key=$http_x_api_key"] * by_key
    with JsonService(lambda *_: reply) as api, Nginx(tmp_path, api.url, "dG9r", *flags) as nginx:
        nginx.start()
        until(lambda: nginx.status(b"k17", "127.0.0.2") == 429)
        for key in (b"K17", b"k170", b"xk17", b"k18", b"-", b""):
            assert nginx.status(key) == 200
        if by_key:
            for key in (b"k\xff", *(user.encode() for user in HOSTILE if "\n" not in user)):
                assert nginx.status(key) == 429
        else:
            listed = re.findall(r"(\S+) 1;", nginx.list.read_text())
            assert listed == ["127.0.0.2/32", "2001:db8::/64", "fe80::1/128"]

        reply[:] = 503, {}
        until(lambda: "503" in nginx.errors.read_text())
        assert nginx.status(b"k17", "127.0.0.2") == 429
        reply[:] = 200, {"flagged": []}
        until(lambda: nginx.status(b"k17", "127.0.0.2") == 200)
