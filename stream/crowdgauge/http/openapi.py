"""The OpenAPI document, made from the routes and the types of their parameters and replies."""

import inspect
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from crowdgauge.http.access import OPEN_PATHS, TOKEN_HEADER
from crowdgauge.http.route import Route

_ABOUT = (
    "Times are epoch seconds. Rates are in cost a second: weight, or events if there is none. "
    "What is not known is null. A user id is given only to a request that holds the token. If the "
    "operator configured the token, every path but the two probes needs it."
)
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic", "description": "The token is the password."},
    "header": {"type": "apiKey", "in": "header", "name": TOKEN_HEADER},
}
_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "description": "a user's id, percent-encoded",
    "schema": {"type": "string", "minLength": 1},
}


def document(routes: Sequence[Route]) -> dict[str, Any]:
    types = list(dict.fromkeys(each for route in routes for each in route.bodies.values()))
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    by_type = dict(zip(types, schemas, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "crowdgauge", "version": version("crowdgauge"), "description": _ABOUT},
        "paths": {route.path: {"get": _operation(route, by_type)} for route in routes},
        "components": {"schemas": components, "securitySchemes": _SCHEMES},
    }


def _operation(route: Route, schemas: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    refusals = dict(route.refusals)
    if route.query.__struct_config__.forbid_unknown_fields:
        refusals[HTTPStatus.BAD_REQUEST] = "a parameter is unknown, repeated or wrong"
    if route.path not in OPEN_PATHS:
        refusals[HTTPStatus.UNAUTHORIZED] = "the token is needed"
    if route.needs_health:
        refusals[HTTPStatus.SERVICE_UNAVAILABLE] = "the service is stuck"
    good = {kind.partition(";")[0]: {"schema": schemas[t]} for kind, t in route.bodies.items()}
    why = {"text/plain": {"schema": {"type": "string"}}}
    responses = {"200": {"description": "the answer", "content": good}} | {
        str(int(status)): {"description": text, "content": why}
        for status, text in sorted(refusals.items())
    }
    with_token: list[dict[str, list[str]]] = [{name: []} for name in _SCHEMES]
    return {
        "operationId": route.answer.__name__.strip("_"),
        "summary": inspect.getdoc(route.answer),
        "parameters": [_ID] * ("{id}" in route.path) + _parameters(route),
        "responses": responses,
        "security": with_token if route.needs_token else [{}, *with_token],
    }


def _parameters(route: Route) -> list[dict[str, Any]]:
    (query,) = msgspec.json.schema_components([route.query])[1].values()
    parameters = []
    for name, schema in query["properties"].items():
        about = {"name": name, "in": "query", "description": schema.pop("description")}
        # An optional parameter is left out, and is never null.
        parameters.append(about | {"schema": schema["anyOf"][0] if "anyOf" in schema else schema})
    return parameters
