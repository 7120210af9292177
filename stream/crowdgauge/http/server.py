"""The HTTP server: it listens, checks the token, and has each request answered."""

import asyncio
import socket
import ssl
import string
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from http import HTTPStatus
from typing import Self
from urllib.parse import quote

from tornado.httputil import HTTPServerRequest

from crowdgauge.config.model import Serving
from crowdgauge.errors import UserError
from crowdgauge.http.access import TOKEN_HEADER, Access, token_needed
from crowdgauge.http.http_limits import LimitedServer
from crowdgauge.http.reply import Reply, accepts_gzip
from crowdgauge.http.routes import INSTANT_PATHS, answer
from crowdgauge.http.user_routes import USERS_PATH
from crowdgauge.published import ServiceStatus

_WORKERS = 2  # more would answer slow paths sooner, and take more of the cores from ingest
_ALLOW = (("Allow", "GET, HEAD"),)


class Server:
    """It binds when it is made, so that a port in use is reported before any slow start."""

    def __init__(self, config: Serving) -> None:
        listen, self._tls = config.listen, _tls_context(config)
        ipv6 = ":" in listen.host
        self._socket = socket.socket(socket.AF_INET6 if ipv6 else socket.AF_INET)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.setblocking(False)
        try:
            self._socket.bind((listen.host, listen.port))
            self._socket.listen(512)
        except OSError as error:
            self._socket.close()
            raise UserError(
                f"cannot listen on {listen}: {error.strerror}; choose another address with --listen"
            ) from None
        host, port = self._socket.getsockname()[:2]
        self.url = f"{'https' if self._tls else 'http'}://{f'[{host}]' if ipv6 else host}:{port}"
        self._workers = ThreadPoolExecutor(_WORKERS, "http worker")
        self._look_ups = ThreadPoolExecutor(_WORKERS, "look-up")  # they may wait for a replica
        self._closed: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve()), name="http", daemon=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server_close()

    def start(self, now: Callable[[], ServiceStatus], access: Access) -> None:
        """Serve on a thread of its own. `now` is called for each request, and must not wait."""
        self._now, self._access = now, access
        self._thread.start()

    def server_close(self) -> None:
        """Hang up on every client and free the port."""
        self._closed.set_result(None)
        if self._thread.is_alive():
            self._thread.join()
        self._workers.shutdown(wait=False)
        self._look_ups.shutdown(wait=False)
        self._socket.close()

    async def _serve(self) -> None:
        server = LimitedServer(self._reply_to, self._tls)
        server.add_socket(self._socket)
        await asyncio.wrap_future(self._closed)
        server.stop()
        await server.close_all_connections()

    async def _reply_to(self, request: HTTPServerRequest) -> Reply:
        if request.method not in ("GET", "HEAD"):
            return Reply(HTTPStatus.METHOD_NOT_ALLOWED, b"only GET and HEAD\n", headers=_ALLOW)
        if not self._access.admits(request.path, request.headers):
            return token_needed(prompt=TOKEN_HEADER not in request.headers)  # The page sends it.
        # curl sends bytes past ASCII as they are, and tornado reads them as Latin-1.
        target = quote(str(request.uri), string.punctuation, "latin-1")
        with_ids = self._access.is_held_by(request.headers)
        gzip = accepts_gzip(request.headers.get("Accept-Encoding", ""))
        if request.path in INSTANT_PATHS:
            reply = answer(target, self._now(), with_ids)
            # A scrape is compressed outside the workers, so that it never queues behind them.
            return await asyncio.to_thread(reply.gzipped) if gzip and reply.shared else reply

        def work() -> Reply:
            reply = answer(target, self._now(), with_ids, request.headers.get("Accept", ""))
            return reply.gzipped() if gzip else reply

        workers = self._look_ups if request.path.startswith(USERS_PATH) else self._workers
        return await asyncio.wrap_future(workers.submit(work))


def _tls_context(config: Serving) -> ssl.SSLContext | None:
    if not config.tls_cert:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(config.tls_cert, config.tls_key, password="")
    except OSError as error:
        cause = "not a PEM certificate and its unencrypted key"
        raise UserError(
            f"cannot serve TLS with {config.tls_cert}: "
            f"{cause if isinstance(error, ssl.SSLError) else error.strerror}"
        ) from None
    return context
