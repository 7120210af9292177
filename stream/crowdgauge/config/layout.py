"""The layout of a log's lines, from the nginx or Apache directive that wrote them."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from crowdgauge.config.units import Spelled

FORWARDED_FOR = "forwarded_for"  # It is read with `ip`, where a layout has both.
PADDING = " "  # The name of the piece that takes up the spaces with which columns are aligned.
# The name that a field has in every layout, and the variables that can give it, the best first.
USUAL_NAMES = {
    "ip": ("remote_addr", "realip_remote_addr", "c_ip", "proxy_protocol_addr"),
    FORWARDED_FOR: (
        *("http_x_forwarded_for", "proxy_add_x_forwarded_for", "x_forwarded_for", "http_forwarded"),
        *("http_cf_connecting_ip", "http_true_client_ip", "http_x_real_ip"),
        *("xff", "cf_connecting_ip", "true_client_ip", "x_real_ip", "originalip"),  # custom, in IIS
    ),
    "remote_user": ("cs_username",),
    "time": ("time_local", "time_iso8601", "msec", "timestamp", "timestamp_ms_", "asctime"),
    "method": ("request_method", "cs_method"),
    "target": ("request_uri", "uri", "document_uri", "cs_uri_stem", "cs_uri"),
    "query": ("args", "query_string", "cs_uri_query"),
    "status": ("sc_status",),
    "bytes": ("body_bytes_sent", "bytes_sent", "sc_bytes"),
    "referrer": ("http_referer", "http_referrer"),
    "agent": ("http_user_agent",),
    # In CloudFront's standard log, cs(Host) is the distribution, and not what the client asked for.
    "host": ("cs_host", "x_host_header", "http_host", "server_name"),
}
# Apache's letters, under the names that nginx has for the same things.
_LETTERS = {
    "a": "remote_addr",
    "h": "remote_addr",
    "A": "server_addr",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "D": "request_micros",
    "f": "request_filename",
    "H": "server_protocol",
    "I": "request_length",
    "m": "request_method",
    "O": "bytes_sent",
    "p": "server_port",
    "P": "pid",
    "q": "query_string",
    "r": "request",
    "s": "status",
    "T": "request_time",
    "u": "remote_user",
    "U": "uri",
    "v": "server_name",
    "V": "host",
}
_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": "", "x": ""}
_TOKEN = re.compile(r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|#[^\n]*|(;|[^\s;]+)""", re.DOTALL)
_OTHER_NOTATION = re.compile(r"^log-format\s|%ci\b|%(START_TIME|REQ\(|RESPONSE_CODE)")
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_APACHE_VARIABLE = re.compile(r"%[<>!\d,]*(?:\{([^}]*)\})?[<>]?(\^?[a-zA-Z%])")
_LOOKS = {"time_local": "0/a/0:0:0:0 +0", "asctime": "0-0-0 0:0:0", "request": "a a a"}
_STRFTIME = {"%T": "0:0:0", "%X": "0:0:0", "%R": "0:0", "%F": "0-0-0", "%c": "a a 0 0:0:0 0"}


class Piece(NamedTuple):
    """One variable of a layout, with the fixed text that follows it."""

    name: str  # empty for one that has no use
    until: str
    looks: str = ""  # of a time or a request, whose own spaces and colons are not its end


class Layout(Spelled):
    """A `log_format` or `LogFormat` directive, or only the string of variables in it."""

    def __init__(self, text: str) -> None:
        if _OTHER_NOTATION.search(text):
            raise ValueError(
                f'"{text}" is in the notation of HAProxy or Envoy; write it with nginx\'s '
                'variables, such as $remote_addr:$remote_port [$time] "$request" $status'
            )
        self.pieces = pieces_of(_template(text.strip()))
        self.names = places_in(self.pieces).keys()
        if not self.names:
            raise ValueError(
                f'"{text}" has no variable such as $remote_addr or %h; give the whole log_format '
                "or LogFormat line, in single quotes so that the shell leaves it alone"
            )


def plain_name(name: str) -> str:
    """Spell a variable as nginx would, so that `cs(User-Agent)` is `http_user_agent`."""
    return re.sub(r"\W", "_", re.sub(r"^cs\((.*)\)$", r"http_\1", name.lower().lstrip("$")))


def pieces_of(template: str) -> list[Piece]:
    """Cut a template at its variables. The first piece is only the text before them."""
    pieces = [Piece("", "")]
    variables: list[list[Piece | str]]
    if _NGINX_VARIABLE.search(template):
        parts = _NGINX_VARIABLE.split(template)
        variables = [
            [Piece((a or b).lower(), "", _LOOKS.get(a or b, ""))]
            for a, b in zip(parts[1::3], parts[2::3], strict=True)
        ]
    else:
        parts = _APACHE_VARIABLE.split(template)
        variables = list(map(_apache_pieces, parts[1::3], parts[2::3]))
    for variable, text in zip([[], *variables], parts[::3], strict=True):
        for piece in [*variable, text]:
            _append(pieces, piece)
    return list(_with_padding(pieces))


def places_in(pieces: list[Piece]) -> dict[str, int]:
    """Return the piece that each field is in, under its own name and under its usual one."""
    named = [(i, piece.name) for i, piece in enumerate(pieces) if piece.name not in ("", PADDING)]
    own = {name: i for i, name in reversed(named)}
    usual = {
        name: own[found[0]]
        for name, variables in USUAL_NAMES.items()
        if (found := [each for each in (name, *variables) if each in own])
    }
    if "ip" not in usual and FORWARDED_FOR in usual:
        usual["ip"] = usual.pop(FORWARDED_FOR)
    return usual | dict(sorted(own.items(), key=lambda each: each[1]))


def _with_padding(pieces: list[Piece]) -> Iterator[Piece]:
    """Make two spaces in a row stand for one or more.

    A single space stays exact, because servers write some empty values as nothing at all.
    """
    for piece in pieces:
        until, *after_padding = re.split(r"(?<= ) +", piece.until)
        yield piece._replace(until=until)
        yield from (Piece(PADDING, text) for text in after_padding)


def _template(text: str) -> str:
    """Join the strings of a directive, as its server does."""
    directive = re.match(r"log_format\s+\S+(\s+escape=\w+)?|(?i:LogFormat|CustomLog\s+\S+)", text)
    if directive:
        tokens = takewhile(lambda each: each[2] != ";", _TOKEN.findall(text[directive.end() :]))
        strings = list(map("".join, tokens))
        text = "".join(strings if text.startswith("log_format") else strings[:1])
    escapes = {"t": "\t", "n": "", "\n": ""}
    return re.sub(r"""\\([tn\n"'\\])""", lambda found: escapes.get(found[1], found[1]), text)


def _apache_pieces(argument: str | None, letter: str) -> list[Piece | str]:
    if letter == "%":
        return ["%"]
    if letter == "t" and not argument:
        return ["[", Piece("time", "]")]
    if letter == "t" and argument:
        looks = re.sub(r"^(begin|end):", "", argument)
        if looks in ("sec", "msec", "usec"):
            return [Piece("msec", "")]
        if looks in ("msec_frac", "usec_frac"):
            return [Piece("time_fraction", "")]
        looks = re.sub(r"%.|.sec_frac", lambda found: _STRFTIME.get(found[0], "0"), looks)
        return [Piece("time", "", looks)]
    if letter in _PREFIXES:
        return [Piece(_PREFIXES[letter] + plain_name(argument or ""), "")]
    name = _LETTERS.get(letter, "")
    return [Piece(name, "", _LOOKS.get(name, ""))]


def _append(pieces: list[Piece], piece: Piece | str) -> None:
    """Add fixed text or a variable. The parts of a time, and variables that touch, become one."""
    last = pieces[-1]
    if isinstance(piece, str):
        pieces[-1] = last._replace(until=last.until + piece)
    elif piece.name == "time_fraction" and last.name in ("time", "msec") and last.until in ".,":
        pieces[-1] = Piece(last.name, "", f"{last.looks}{last.until}0")
    elif piece.name == last.name == "time" and piece.looks and last.looks:
        pieces[-1] = piece._replace(looks=last.looks + last.until + piece.looks)
    elif last.until or len(pieces) == 1:
        pieces.append(piece)
    else:  # Only a URL can be taken apart again, as in $host$uri$is_args$args.
        urls = (each.name for each in (last, piece) if each.name in USUAL_NAMES["target"])
        pieces[-1] = Piece(next(urls, ""), piece.until)
