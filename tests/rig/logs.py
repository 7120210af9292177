"""The same requests as each well-known server logs them, and as each collector wraps a line."""

import json
from collections import Counter
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple

START = 1_767_344_400  # 2026-01-02 09:00:00 UTC
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


class Event(NamedTuple):
    time: float
    ip: str
    path: str
    status: int

    def at(self, pattern="%Y-%m-%dT%H:%M:%S.%fZ"):
        return datetime.fromtimestamp(self.time, UTC).strftime(pattern)

    @property
    def local(self):
        return self.at("%d/%b/%Y:%H:%M:%S +0000")


_CLIENTS = ["192.0.2.1", "2001:db8::7", "192.0.2.1", "198.51.100.2", "192.0.2.1", "2001:db8::7"]
EVENTS = [
    Event(
        START + 7 * i,
        _CLIENTS[i % 6],
        f"/v1/items/{100 + i}" if i % 3 else "/cart",
        200 + i % 2 * 204,
    )
    for i in range(30)
]
USERS = Counter(event.ip for event in EVENTS)
ROUTES = {"/v1/items/:id": 20, "/cart": 10}


def _request(e, host=""):
    return f'"GET {host}{e.path}?q=1 HTTP/1.1"'


def _combined(e, before_request="", after=""):
    head = f"{e.ip} - - [{e.local}] {before_request}"
    return f'{head}{_request(e)} {e.status} 512 "-" "{AGENT}"{after}'


def _balanced(e):
    return (
        f"{e.at()} app/shop/50dc6c49 {e.ip}:2817 10.0.0.1:80 0.000 0.001 -1 {e.status} - 34 512 "
        f'{_request(e, "https://shop.example.com:443")} "{AGENT}" AES128-SHA TLSv1.2'
    )


def _alb(e):
    return (
        f"h2 {_balanced(e)} arn:aws:elasticloadbalancing:eu-west-1:1:targetgroup/shop/73e2 "
        f'"Root=1-5833" "shop.example.com" "-" 0 {e.at()} "forward" "-" "-" "10.0.0.1:80" "200"'
    )


def _s3(e):
    return (
        f"79a59df9 shop-files [{e.local}] {e.ip} arn:aws:iam::1:user/ann 3E57427F REST.GET.OBJECT "
        f'{e.path[1:]} {_request(e)} {e.status} - 512 512 7 - "-" "{AGENT}" - s9lzHY= SigV4'
    )


def _haproxy(e, peer=None, captured=""):
    return (
        f"{peer or e.ip}:33317 [{e.at('%d/%b/%Y:%H:%M:%S.%f')[:-3]}] web~ shop/s1 10/0/-1/69/+109 "
        f"{e.status} 512 - - ---- 1/1/1/1/0 0/0 {captured}{_request(e)}"
    )


def _envoy(e, details="", chain=None, peers=""):
    return (
        f'[{e.at()}] {_request(e)} {e.status} - {details}0 512 9 8 "{chain or e.ip}" "{AGENT}" '
        f'"cc21d9b0" "shop.example.com" "10.0.2.1:80"{peers}'
    )


def _istio(e, details='via_upstream - "-" '):
    return _envoy(
        e, details, "-", f" inbound|80|| 127.0.0.6:4 10.0.2.1:80 {_ported(e.ip)} - default"
    )


def _ported(ip):
    return f"[{ip}]:50123" if ":" in ip else f"{ip}:50123"


def _iis(e):
    agent, time = AGENT.replace(" ", "+"), e.at("%Y-%m-%d %H:%M:%S")
    return f"{time} 10.0.2.1 GET {e.path} q=1 443 - {e.ip} {agent} - {e.status} 0 0 15"


def _cloudfront(e):
    cells = (
        f"{e.at('%Y-%m-%d %H:%M:%S')} LAX1 512 {e.ip} GET d1.cloudfront.net {e.path} {e.status} - "
    )
    cells += AGENT.replace(" ", "%20")
    cells += " q=1 - Hit SOX4xwn4== shop.example.com https 23 0.001 - TLSv1.3 "
    return (
        cells + "TLS_AES_128_GCM_SHA256 Hit HTTP/2.0 - - 11040 0.001 Hit text/html 78 - -"
    ).replace(" ", "\t")


def _managed(e, upstream="", server=""):
    return (
        f'[{e.local}] {upstream}{e.status} - GET https shop.example.com "{e.path}?q=1" '
        f'[Client {e.ip}] [Length 512] [Gzip -] {server}"{AGENT}" "-"'
    )


def _squid(e):
    return (
        f"{e.time:.3f} {93:6} {e.ip} TCP_MISS/{e.status} 512 GET "
        f"http://shop.example.com{e.path}?q=1 - HIER_DIRECT/203.0.113.5 text/html"
    )


def _gin(e, on="", off=""):
    return (
        f"[GIN] {e.at('%Y/%m/%d - %H:%M:%S')} |{on} {e.status} {off}|{on} {'93.2µs':>13} {off}| "
        f'{e.ip:>15} |{on} GET     {off} "{e.path}?q=1"'
    )


def uvicorn(e):
    return f"INFO:     {e.ip}:50123 - {_request(e)} {e.status} {HTTPStatus(e.status).phrase}"


# Each writer's name, with the format that reads it.
LAYOUTS = {
    "combined": ("combined", _combined),
    "a field before the request": ("combined", lambda e: _combined(e, "shop.example.com 0.1 ")),
    "quoted fields before it": ("combined", lambda e: _combined(e, '"shop" "TLS" ')),
    "a field before the status": ("combined", lambda e: _combined(e).replace('1" ', '1" 12 ', 1)),
    "a quoted status": (
        "combined",
        lambda e: _combined(e).replace(f" {e.status} ", f' "{e.status}" '),
    ),
    "the time first": (
        "combined",
        lambda e: f"[{e.local}] " + _combined(e).replace(f"[{e.local}] ", ""),
    ),
    "traefik": (
        "combined",
        lambda e: _combined(e, after=' 7 "web@docker" "http://10.0.2.1:80" 3ms'),
    ),
    "alb": ("alb", _alb),
    "classic load balancer": ("alb", _balanced),
    "s3": ("s3", _s3),
    "haproxy": ("haproxy", _haproxy),
    "haproxy behind a proxy": (
        "haproxy",
        lambda e: _haproxy(e, "10.0.0.1", f"{{h|{e.ip}}} {{a b}} "),
    ),
    "envoy": ("envoy", _envoy),
    "istio": ("envoy", _istio),
    "istio with mixer": ("envoy", lambda e: _istio(e, '"-" "-" ')),
    "emissary": ("envoy", lambda e: f"ACCESS {_envoy(e)}"),
    "proxy manager": ("proxy_manager", lambda e: _managed(e, "- 502, 200 ", "[Sent-to app] ")),
    "its own pages": ("proxy_manager", _managed),
    "squid": ("squid", _squid),
    "gin": ("gin", _gin),
    "gin in colour": ("gin", lambda e: _gin(e, "\x1b[97;42m", "\x1b[0m")),
    "iis": ("iis", _iis),
    "cloudfront": ("cloudfront", _cloudfront),
}


def _caddy(e):
    request = {"remote_ip": e.ip, "remote_port": "41342", "method": "GET", "uri": f"{e.path}?q=1"}
    request["headers"] = {"User-Agent": [AGENT]}
    return json.dumps({"level": "info", "ts": e.time, "request": request, "status": e.status})


def _traefik(e):
    client = {"ClientAddr": _ported(e.ip), "ClientPort": "50123", "ClientUsername": "-"}
    rest = {"RequestAddr": "shop.example.com", "RequestPath": e.path, "ServiceAddr": "10.0.2.1:80"}
    return json.dumps(
        client | rest | {"DownstreamStatus": e.status, "StartUTC": e.at(), "time": e.at()}
    )


def _logfmt(e):
    request = f'method=GET path="{e.path}"'
    return f'time={e.at()} at=info {request} fwd="{e.ip}" status={e.status} ua="{AGENT}"'


WRITERS = LAYOUTS | {
    "caddy": ("json", _caddy),
    "traefik json": ("json", _traefik),
    "logfmt": ("logfmt", _logfmt),
}


def docker(line, e, end="\n", stream="stdout", **more):
    return json.dumps(
        {"log": line + end, "stream": stream, **more, "time": e.at()}, separators=",:"
    )


WRAPPERS = {
    "docker": docker,
    "docker with labels": lambda line, e: docker(line, e, "\r\n", "stderr", attrs={"tag": "a}"}),
    "cri": lambda line, e: f"{e.at()} stdout F {line}",
    "syslog": lambda line, e: f"<134>{e.at('%b %e %H:%M:%S')} web1 app[81]: {line}",
    "rsyslog": lambda line, e: f"{e.at('%Y-%m-%dT%H:%M:%S+00:00')} web1 app: {line}",
    "rfc 5424": lambda line, e: f'<134>1 {e.at()} web1 app 81 - [a b="]\\""][c] \ufeff{line}',
    "rfc 5424 from rsyslog": lambda line, e: f"<134>1 {e.at()} web1 app 81 - -  {line}",
    "heroku": lambda line, e: f"83 <40>1 {e.at()} host heroku router - {line}",
    "syslog in cri": lambda line, e: (
        f"{e.at()} stdout F <134>{e.at('%b %e %H:%M:%S')} a[1]: {line}"
    ),
    "timestamps": lambda line, e: f"{e.at('%Y-%m-%dT%H:%M:%S.%f000Z')} {line}",
    "kubectl": lambda line, e: f"[pod/web-5d/app] {line}",
    "compose in colour": lambda line, e: f"\x1b[36mweb-1  | \x1b[0m{line}",
    "compose": lambda line, e: f"web-1  | {line}",
}
