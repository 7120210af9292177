"""What a route is: a path, its parameters and its replies. The OpenAPI document is made of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs

import msgspec
from msgspec import Struct

from crowdgauge.errors import UserError
from crowdgauge.http.reply import Reply
from crowdgauge.printable import printable
from crowdgauge.published import ServiceStatus

JSON, TEXT = "application/json", "text/plain; charset=utf-8"


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    """A route's parameters. One whose default is a tuple may be given more than once."""


class OpenQuery(Query, frozen=True, forbid_unknown_fields=False):
    """Parameters among which unknown ones, and repeats, are ignored."""


@dataclass(frozen=True, slots=True)
class Request:
    now: ServiceStatus
    with_ids: bool
    accept: str
    rest: str  # of the path, where the route's has `{id}`; still percent-encoded


@dataclass(frozen=True, slots=True)
class Route:
    """The docstring of `answer` describes it to users."""

    path: str
    answer: Callable[[Request, Any], Reply]
    bodies: Mapping[str, Any]  # the type of a good reply, by its content type
    query: type[Query] = OpenQuery
    refusals: Mapping[int, str] = field(default_factory=dict)  # what each other status means
    needs_token: bool = False
    needs_health: bool = False  # an answer from a stuck service would say that all is well

    def rest_of(self, path: str) -> str | None:
        """Return what stands for `{id}` in the path, or None if the path is another route's."""
        start, has_id, _ = self.path.partition("{id}")
        fits = path.startswith(start) and path != start if has_id else path == start
        return path.removeprefix(start) if fits else None

    def parsed(self, query: str) -> Query:
        """Return the parameters, or raise UserError."""
        given, fields = parse_qs(query, keep_blank_values=True), msgspec.structs.fields(self.query)
        lists = {each.name for each in fields if isinstance(each.default, tuple)}
        single = [each.name for each in fields if each.name not in lists]
        if self.query.__struct_config__.forbid_unknown_fields and any(
            name not in lists and (name not in single or len(values) > 1)
            for name, values in given.items()
        ):
            taken = [f"{', '.join(single)}, each at most once", *sorted(lists)]
            raise UserError(f"{self.path.split('/')[3]} takes {', and '.join(taken)}")
        values = {name: each if name in lists else each[0] for name, each in given.items()}
        try:
            return msgspec.convert(values, self.query, strict=False)
        except msgspec.ValidationError as error:
            name = str(error).rpartition("`$.")[2].strip("`").partition("[")[0]
            about = next(each.type.__metadata__[0] for each in fields if each.name == name)
            raise UserError(f"{name} is {about.description}") from None


def as_json(body: object) -> Reply:
    return Reply(HTTPStatus.OK, msgspec.json.encode(body), JSON)


def refusal(status: HTTPStatus, *lines: str) -> Reply:
    return Reply(status, "".join(f"{printable(line)}\n" for line in lines).encode())
