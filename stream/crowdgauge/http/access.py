"""Who may read the service, and who may see user ids."""

import base64
import hmac
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from crowdgauge.config.model import Serving
from crowdgauge.config.secrets import read_secret
from crowdgauge.errors import UserError
from crowdgauge.http.reply import Reply

OPEN_PATHS = ("/-/healthy", "/-/ready")  # for probes, which say nothing about users
# The page uses this one, so that Authorization stays free for a proxy with a login of its own.
TOKEN_HEADER = "X-Crowdgauge-Token"


@dataclass(frozen=True, slots=True)
class Access:
    """User ids always need the token, since a proxy can make any request look local."""

    token: str = field(repr=False)
    guards_everything: bool  # true if the operator configured the token

    def admits(self, path: str, headers: Mapping[str, str]) -> bool:
        """Return whether the request is answered at all."""
        return not self.guards_everything or path in OPEN_PATHS or self.is_held_by(headers)

    def is_held_by(self, headers: Mapping[str, str]) -> bool:
        """Return whether the request has the token. A browser sends it as any user's password."""
        scheme, _, credentials = headers.get("Authorization", "").partition(" ")
        offered = _as_sent(credentials)
        if scheme.lower() == "basic":
            try:
                offered = base64.b64decode(offered).partition(b":")[2]
            except ValueError:
                offered = b""
        offers = offered, _as_sent(headers.get(TOKEN_HEADER, ""))
        return any(hmac.compare_digest(each, self.token.encode()) for each in offers if each)


def token_needed(prompt: bool) -> Reply:
    """Return a refusal. With `prompt`, a browser will ask its user for the token."""
    challenge = "WWW-Authenticate", f'{"Basic" if prompt else "Bearer"} realm="crowdgauge"'
    return Reply(HTTPStatus.UNAUTHORIZED, b"a token is needed\n", headers=(challenge,))


def configured_token(config: Serving) -> str | None:
    """Return the token that the operator chose, if there is one."""
    if not config.token_file:
        return os.getenv("CROWDGAUGE_TOKEN", "").strip() or None
    if token := read_secret(config.token_file).strip():
        return token
    raise UserError(f"{config.token_file} is empty; put a long random token in it")


def _as_sent(value: str) -> bytes:
    return value.strip().encode("latin-1", "replace")
