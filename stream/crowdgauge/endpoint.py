"""An HTTP service that we send credentials to: a schema registry, OAuth or Alertmanager."""

import base64
import http.client
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

import msgspec

from crowdgauge.errors import UnavailableError, UserError

_SECONDS = 5
_MAX_REPLY_BYTES = 16 * 2**20


class Endpoint:
    """A client of one URL. It follows no redirect, and its errors quote no query or reply."""

    def __init__(self, what: str, url: str, cafile: str | None) -> None:
        if "@" in url:
            raise UserError(f"the URL of {what} holds credentials; give them in their own settings")
        try:
            self._url = urlsplit(url)
            if self._url.scheme not in ("http", "https") or not self._url.hostname:
                raise ValueError
            if self._url.port == 0 or not all("!" <= letter <= "~" for letter in url):
                raise ValueError
        except ValueError:
            raise UserError(f"the URL of {what} must be like https://HOST:PORT") from None
        self.name = f"{what} at {self._url.netloc}"
        try:
            secure = self._url.scheme == "https"
            self._tls = ssl.create_default_context(cafile=cafile) if secure else None
        except OSError:
            raise UserError(f"cannot read PEM certificates for {what} from {cafile}") from None
        if self._tls:
            # From 3.13, Python refuses CAs that Kafka and Java accept, such as those that
            # `openssl req -x509` makes with no key usage. The chain and the name are still checked.
            self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def ask(
        self,
        path: str = "",
        login: tuple[str, str] | None = None,
        form: str | None = None,
        document: bytes | None = None,
    ) -> tuple[int, dict[str, Any]]:
        """GET, or POST a `form` or a JSON `document`. Return the status and the JSON object, or {}.

        Raise UserError if the certificate is not trusted, and UnavailableError if no answer comes.
        """
        headers = {"Accept": "application/json", "User-Agent": "crowdgauge"}
        if login:
            pair = ":".join(login).encode(errors="surrogateescape")
            headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        elif document:
            headers["Content-Type"] = "application/json"
        url = self._url
        target = url.path.rstrip("/") + path if path else f"{url.path}?{url.query}".rstrip("?")
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(url.netloc, timeout=_SECONDS)
        )
        try:
            connection.request(
                "POST" if form or document else "GET", target, form or document, headers
            )
            reply = connection.getresponse()
            body = reply.read(_MAX_REPLY_BYTES)
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"the certificate of {self.name} is not trusted ({error.verify_message}); "
                "check its CA file and its address"
            ) from None
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise UnavailableError(f"no answer from {self.name}: {_cause(error)}") from None
        finally:
            connection.close()
        try:
            return reply.status, msgspec.json.decode(body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return reply.status, {}


def _cause(error: Exception) -> str:
    match error:
        case ConnectionRefusedError():
            return "nothing listens there"
        case socket.gaierror() | UnicodeError():
            return "the host name does not resolve"
        case TimeoutError():
            return f"it was silent for {_SECONDS} s"
    return "the connection broke; check whether the URL needs http or https"
