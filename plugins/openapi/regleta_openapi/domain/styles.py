"""Writing a value in each of OpenAPI's parameter styles."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import quote

from regleta_openapi.domain.operations import Parameter, is_json

Escape = Callable[[str], str]

escape: Escape = partial(quote, safe="")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def as_text(value: Any) -> str:
    if isinstance(value, float):
        # JSON Schema counts 5.0 as an integer, but few servers would, nor would they read 1e-07.
        return format(Decimal(as_json(value)), "f").removesuffix(".0")
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def expand(parameter: Parameter, value: Any, escape: Escape = escape) -> str:
    """For a path or a header: the styles simple, label and matrix."""
    value = _in_its_media_type(parameter, value)
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs(parameter, value))
    prefix = "." if parameter.style == "label" else ""
    if parameter.explode and isinstance(value, dict):
        items = [f"{escape(key)}={escape(as_text(each))}" for key, each in value.items()]
    else:
        items = [escape(as_text(each)) for each in _flat(value)]
    delimiter = "," if parameter.delimiter == "," else escape(parameter.delimiter)
    return prefix + (prefix if prefix and parameter.explode else delimiter).join(items)


def pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """Escaped names and values, for a query or a form."""
    if parameter.style != "matrix":
        value = _in_its_media_type(parameter, value)
    written = _keep_reserved if parameter.allow_reserved and parameter.place != "path" else escape
    if parameter.place == "cookie":
        # Many servers do not decode a cookie, so what base64 and addresses need stays as it is.
        written = partial(quote, safe="+/=:@")
    if value in ([], {}):
        return []
    if parameter.style == "deepObject":
        named = list(_bracketed(parameter.name, value))
    elif parameter.explode and isinstance(value, dict):
        named = [(key, each) for key, inner in value.items() for each in as_list(inner) if each is not None]
    elif parameter.explode:
        named = [(parameter.name, each) for each in as_list(value)]
    else:
        delimiter = quote(parameter.delimiter, safe=",")
        return [(_name(parameter.name), delimiter.join(written(as_text(each)) for each in _flat(value)))]
    return [(_name(name), written(as_text(each))) for name, each in named]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _name(name: str) -> str:
    # Some OData servers do not know `$filter` once it is escaped.
    return quote(name, safe="$")


def _keep_reserved(text: str) -> str:
    # `&`, `#` and `+` are still escaped, or a value could add a parameter, end the query or gain a space.
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), safe=":/?@!$'()*,;=[]%")


def _in_its_media_type(parameter: Parameter, value: Any) -> Any:
    if parameter.media_type is None:
        return value
    return as_json(value) if is_json(parameter.media_type) else as_text(value)


def _flat(value: Any) -> list[Any]:
    return [each for pair in value.items() for each in pair] if isinstance(value, dict) else as_list(value)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI defines one level of an object. Deeper ones are written as PHP and `qs` read them."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", inner)
    elif value is not None:
        yield name, value
