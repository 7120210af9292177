"""An HTTP reply, whose large part is rendered and compressed once and shared by all clients."""

import re
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from email.utils import formatdate
from http import HTTPStatus
from typing import Generic, Self, TypeVar

_Source = TypeVar("_Source")


class SharedBytes:
    """The start of many replies. It is compressed when the first of them needs that."""

    def __init__(self, data: bytes) -> None:
        self.data, self._lock = data, threading.Lock()
        self._gzip: tuple[bytes, zlib._Compress] | None = None

    def gzipped_with(self, ending: bytes) -> tuple[bytes, bytes]:
        """Return the shared start and the rest of one gzip member: curl reads no second one."""
        with self._lock:
            if not self._gzip:
                compressor = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS)
                self._gzip = compressor.compress(self.data), compressor
        start, compressor = self._gzip[0], self._gzip[1].copy()
        return start, compressor.compress(ending) + compressor.flush()


class RenderCache(Generic[_Source]):
    """It keeps what `render` made of the latest object. Safe to use from any thread."""

    def __init__(self, render: Callable[[_Source], bytes]) -> None:
        self._render, self._lock = render, threading.Lock()
        self._latest: tuple[_Source, SharedBytes] | None = None

    def get(self, source: _Source) -> SharedBytes:
        with self._lock:
            if not self._latest or self._latest[0] is not source:
                self._latest = source, SharedBytes(self._render(source))
            return self._latest[1]


@dataclass(frozen=True, slots=True)
class Reply:
    """The body is `shared`, if there is one, followed by `content`."""

    status: HTTPStatus
    content: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()
    shared: SharedBytes | None = None

    @property
    def parts(self) -> tuple[bytes, ...]:
        return (self.shared.data, self.content) if self.shared else (self.content,)

    @property
    def body(self) -> bytes:
        return b"".join(self.parts)

    def gzipped(self) -> Self:
        start, rest = (self.shared or SharedBytes(b"")).gzipped_with(self.content)
        headers = (*self.headers, ("Content-Encoding", "gzip"))
        return replace(self, content=rest, headers=headers, shared=SharedBytes(start))

    def all_headers(self) -> dict[str, str]:
        return {
            "Server": "crowdgauge",
            "Date": formatdate(usegmt=True),
            "Content-Type": self.content_type,
            "Content-Length": str(sum(map(len, self.parts))),
            "Cache-Control": "no-store",
            "Vary": "Accept-Encoding",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            **dict(self.headers),
        }


def accepts_gzip(accept_encoding: str) -> bool:
    """Return whether the header allows gzip, by name or by `*`, with a weight above zero."""
    return _weight(accept_encoding, "gzip", "*") > 0


def prefers_text(accept: str) -> bool:
    """Return whether the header ranks plain text above JSON. A name ranks above a wildcard."""
    text, json = _weight(accept, "text/plain", "text/*"), _weight(accept, "application/json")
    return text > json and text >= _weight(accept, "application/json", "application/*", "*/*")


def _weight(header: str, *names: str) -> float:
    """Return the weight that an Accept header gives to the first of the names that it has."""
    items = {each.partition(";")[0].strip(): each for each in header.lower().split(",")}
    item = next((items[name] for name in names if name in items), ";q=0")
    found = re.search(r";\s*q=(\d*\.?\d+)", item)
    return float(found[1]) if found else 1.0
