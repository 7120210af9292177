"""Fetches schemas, and those that they refer to, from a registry with Confluent's REST API."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from crowdgauge.config.model import Stream
from crowdgauge.endpoint import Endpoint
from crowdgauge.errors import UnavailableError, UserError

_NOT_FOUND = {40401, 40402, 40403}  # the subject, the version, the schema
_MAX_REFERENCES = 500


class SchemaError(Exception):
    """The registry has the schema, but records cannot be read with it."""


@dataclass(frozen=True, slots=True)
class Schema:
    """`references` has the text under each imported name, each after those that it needs."""

    text: str
    references: dict[str, str]


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Reply(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None

    @property
    def format(self) -> str:
        return (self.schema_type or "avro").lower()


class Registry:
    def __init__(self, config: Stream, format_name: str | None = None) -> None:
        assert config.schema_registry is not None
        self._format = format_name
        url, cafile = config.schema_registry, config.schema_registry_ca
        self._endpoint = Endpoint("the schema registry", url, cafile)
        user, password = config.schema_registry_user, config.schema_registry_password
        self._login = (user or "", password or "") if user or password else None
        self._has_worked = False

    def format_of(self, number: int) -> str | None:
        """Return the format that a schema is for, or None if there is no such id."""
        reply = self._get(f"/schemas/ids/{number}")
        return reply.format if reply else None

    def schema(self, number: int) -> Schema | None:
        """None if there is no such id.

        Raises UnavailableError in an outage. A refusal is a UserError until the registry has once
        answered, and an outage after that: a revoked key should not end a running service.
        """
        reply = self._get(f"/schemas/ids/{number}")
        if reply is None:
            return None
        if reply.format != self._format:
            kind = reply.format[:20]
            raise SchemaError(f"it is {kind}, and the stream's format is {self._format}")
        references: dict[str, str] = {}
        self._follow(reply, references, set())
        return Schema(reply.schema, references)

    def _follow(self, reply: _Reply, references: dict[str, str], seen: set[str]) -> None:
        for each in reply.references or ():
            if each.name in seen:
                continue
            seen.add(each.name)
            if len(seen) > _MAX_REFERENCES:
                raise SchemaError(f"it refers to more than {_MAX_REFERENCES} others")
            version = "latest" if each.version == -1 else each.version
            path = f"/subjects/{quote(each.subject, safe='')}/versions/{version}"
            inner = self._get(f"{path}?deleted=true")
            if inner is None:
                raise SchemaError(f"it refers to {each.subject}, which the registry lacks")
            self._follow(inner, references, seen)
            references[each.name] = inner.schema

    def _ask(self, path: str) -> tuple[int, dict[str, Any]]:
        """Ask for Protobuf serialized, or as source if that fails, as it can on Karapace."""
        if self._format == "protobuf":
            joint = "&" if "?" in path else "?"
            status, body = self._endpoint.ask(f"{path}{joint}format=serialized", self._login)
            if status != 500:
                return status, body
        return self._endpoint.ask(path, self._login)

    def _get(self, path: str) -> _Reply | None:
        name = self._endpoint.name
        try:
            status, body = self._ask(path)
            if status == 429 or status == 408 or status >= 500:
                raise UnavailableError(f"{name} is failing, with HTTP {status}")
            if status == 401:
                raise UserError(
                    f"{name} refused the login; "
                    "check schema_registry_user and schema_registry_password"
                )
            if status == 403:
                raise UserError(f"{name} denies us a schema; grant read on the topic's subjects")
            if 300 <= status < 400:
                raise UserError(f"{name} redirects, which is not followed; give its final URL")
            missing = status == 404 and str(body.get("error_code")) in map(str, _NOT_FOUND)
            try:
                reply = None if missing else msgspec.convert(body, _Reply)
            except msgspec.ValidationError:
                raise UserError(f"{name} gave HTTP {status} and no schema; check its URL") from None
        except UserError as error:
            if self._has_worked:
                raise UnavailableError(str(error)) from None
            raise
        self._has_worked = True
        return reply
