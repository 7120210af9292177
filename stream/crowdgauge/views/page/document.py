"""The page as one HTML document, and the policy that keeps it from loading anything else."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template

# They share one scope, and each uses only those before it.
_SCRIPTS = (
    "vendor/chart-4.6.4.min.js",
    "scripts/dom.js",
    "scripts/address.js",
    "scripts/token.js",
    "scripts/lines.js",
    "scripts/charts.js",
    "scripts/tables.js",
    "scripts/panels.js",
    "scripts/frame.js",
    "scripts/main.js",
)
_STYLES = ("styles/theme.css", "styles/layout.css", "styles/parts.css")


@dataclass(frozen=True, slots=True)
class Document:
    html: bytes
    policy: str  # a Content-Security-Policy, which the HTML also carries


@cache
def live_document() -> Document:
    """It holds no data, and asks the service for it."""
    return _document("null", connect="'self'")


def saved_document(feed: bytes) -> Document:
    # In JSON a "<" can only be inside a string, where its escape means the same.
    return _document(feed.decode().replace("<", "\\u003c"), connect="'none'")


def _document(feed: str, connect: str) -> Document:
    scripts = [_read(name) for name in _SCRIPTS]
    style = "\n".join(map(_read, _STYLES))
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_digest, scripts))}; "
        f"style-src {_digest(style)}; img-src data:; connect-src {connect}; "
        "base-uri 'none'; form-action 'none'"
    )
    html = Template(_read("index.html")).substitute(
        policy=policy,
        style=style,
        feed=feed,
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    return Document(html.encode(), policy)


def _read(name: str) -> str:
    return files("crowdgauge.views.page").joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
