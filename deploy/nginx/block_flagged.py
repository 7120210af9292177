#!/usr/bin/env python3
"""Keep an nginx file that sets $crowdgauge_flagged to 1 for the users whom crowdgauge flags.

It needs only Python's standard library. Ids are chosen by clients, so none is written as it came:
an address is spelt anew from its number, and any other id as letters, digits and hex escapes.
"""

import argparse
import ipaddress
import json
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

MOST_KEYS = 2000  # nginx tries their patterns in turn on every request
LONGEST_KEY = 900  # bytes, which nginx can read when escaped; a longer id is matched by its start
WIDEST_IPV6 = 32  # bits of a prefix, so that no id can block everyone


def flagged(url, token):
    request = urllib.request.Request(url)
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=10) as reply:
        return [each["user"] for each in json.load(reply)["flagged"]]


def by_address(users):
    networks = set()
    for user in users:
        with suppress(ValueError):
            network = ipaddress.ip_network(user)
            if network.prefixlen >= (32 if network.version == 4 else WIDEST_IPV6):
                # An IPv6 address may carry any text after a %, which its bytes do not.
                address = ipaddress.ip_address(network.network_address.packed)
                networks.add(f"{address}/{network.prefixlen}")
    return block("geo", networks)


def by_key(variable, users):
    """Use patterns, since a plain string in a map would match another user's id in any case."""
    keys = {key for user in users[:MOST_KEYS] for key in spellings(user)}
    return block(f"map {variable}", set(map(pattern, keys)))


def spellings(user):
    r"""Return the bytes that an id may stand for. One that is not UTF-8 comes as \xff."""
    plain = user.encode()
    raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda byte: bytes([int(byte[1], 16)]), plain)
    return [plain, raw] if raw.decode(errors="backslashreplace") == user else [plain]


def pattern(key):
    text = re.sub(rb"\W", lambda byte: rb"\x%02x" % ord(byte[0]), key[:LONGEST_KEY]).decode()
    return rf'"~\A{text}"' if len(key) > LONGEST_KEY else rf'"~\A{text}\z"'


def block(opening, entries):
    lines = "".join(f"    {each} 1;\n" for each in sorted(entries))
    return f"{opening} $crowdgauge_flagged {{\n    default 0;\n{lines}}}\n"


def write(path, text):
    """Replace it in one step. Only its owner may read it, since it holds ids."""
    draft = path.with_name(f"{path.name}.new")
    draft.touch(0o600)
    draft.write_text(text)
    draft.replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://127.0.0.1:9750/api/v1/flagged")
    parser.add_argument("--token-file", type=Path, required=True)
    parser.add_argument("--key", help="the variable with the id, if it is not the client's address")
    parser.add_argument("--output", type=Path, default="/etc/nginx/crowdgauge-flagged.conf")
    parser.add_argument("--reload", type=shlex.split, default="nginx -s reload", help="a command")
    parser.add_argument("--every", type=float, default=5, help="seconds")
    options = parser.parse_args()
    if options.key is not None and not re.fullmatch(r"\$\w+", options.key):
        parser.error("--key is an nginx variable in single quotes, such as '$http_x_api_key'")

    def rendered(users):
        return by_key(options.key, users) if options.key else by_address(users)

    if not options.output.exists():
        write(options.output, rendered([]))
    loaded = trouble = None
    while True:
        try:
            text = rendered(flagged(options.url, options.token_file.read_text().strip()))
            if text != loaded:
                write(options.output, text)
                subprocess.run(options.reload, check=True, capture_output=True)
            loaded, trouble = text, None
        except (OSError, ValueError, HTTPException, subprocess.CalledProcessError) as error:
            if trouble != (trouble := str(error)):
                print(f"nginx keeps the last list: {trouble}", file=sys.stderr, flush=True)
        time.sleep(options.every)


if __name__ == "__main__":
    main()
