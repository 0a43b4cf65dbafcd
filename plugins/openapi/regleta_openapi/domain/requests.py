"""From a tool's arguments to an HTTP request."""

from dataclasses import dataclass, field
from typing import Any

from regleta_openapi.domain.errors import CallError
from regleta_openapi.domain.headers import HEADER_VALUE
from regleta_openapi.domain.operations import Operation
from regleta_openapi.domain.paths import fill_path
from regleta_openapi.domain.payloads import encode_body
from regleta_openapi.domain.security import Credential
from regleta_openapi.domain.styles import expand, pairs


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes | None = None
    credentials: tuple[Credential, ...] = ()


def build_request(operation: Operation, arguments: dict[str, Any], *, allow_slashes: bool) -> Request:
    # Some specs tell operations on one path apart by a fixed query, or by a fragment that is never sent.
    template, _, fixed_query = operation.path.partition("#")[0].partition("?")
    query = [fixed_query] if fixed_query else []
    headers = {"Accept": operation.accept}
    segments: dict[str, str] = {}
    cookies: list[str] = []
    for argument, parameter in operation.parameters.items():
        value = arguments.get(argument)
        if parameter.place == "path":
            segments[parameter.name] = "" if value is None else expand(parameter, value)
        elif value is None:
            continue
        elif parameter.place == "header":
            text = expand(parameter, value, escape=str)
            if not HEADER_VALUE.fullmatch(text):
                raise CallError(f"{argument!r} is sent as a header, so it must be one line of ASCII.")
            headers[parameter.name] = text.strip()
        else:
            (query if parameter.place == "query" else cookies).extend(map("=".join, pairs(parameter, value)))
    if cookies:
        headers["Cookie"] = "; ".join(cookies)

    content = None
    if body := operation.body:
        fields = {
            name: arguments[argument] for argument, name in body.spread.items() if argument in arguments
        }
        if body.whole in arguments or fields or body.required:
            headers["Content-Type"], content = encode_body(body, arguments.get(body.whole or "", fields))

    url = operation.server + fill_path(template, segments, allow_slashes=allow_slashes)
    url = f"{url}?{'&'.join(query)}" if query else url
    return Request(operation.method, url, headers, content, operation.credentials)
