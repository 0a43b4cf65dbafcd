"""A mount's table as an admin is shown it. Whatever may be a secret is masked."""

import re
from typing import Any

from regleta.logs import MASK, Secrets, masked_data
from regleta.settings import MountConfig
from regleta.settings.credentials import Span, argument_spans, names_a_secret, secret_spans

_WEB_ADDRESS = re.compile(r"(https?://[^/?#\s]*+)([^?#\s]*+)(\S*+)", re.IGNORECASE)
# Some hosts take the key as a part of the path, so only the customary words are shown.
_PATH_PART = re.compile(r"(?<=/)(?!(?:mcp|sse|api|v\d{1,2})(?:/|$))[^/]+")
_QUERY_VALUE = re.compile(r"([?&#](?:[^=&#]*+=)?+)[^&#]+")


def masked_config(config: MountConfig, secrets: Secrets) -> dict[str, Any]:
    table = config.model_dump(mode="json", exclude_unset=True)
    if not config.enabled:
        table.pop("url", None)  # It is a stand-in, as a disabled mount's own is never read.
    for key, value in table.items():
        if key in ("env", "headers"):
            table[key] = dict.fromkeys(value, MASK)
        elif key == "args":
            table[key] = [_text(argument, spans) for argument, spans in argument_spans(value)]
        elif key in ("url", "settings", "oauth", "command"):
            table[key] = masked_value(value)
    return {key: masked_data(value, secrets.mask) for key, value in table.items()}


def masked_value(value: object) -> object:
    if isinstance(value, dict):
        return {name: MASK if names_a_secret(name) else masked_value(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(masked_value, value))
    return _text(value, secret_spans(value, whole=False)) if isinstance(value, str) else value


def _text(text: str, spans: list[Span]) -> str:
    for start, end in reversed(spans):
        text = text[:start] + MASK + text[end:]
    return _WEB_ADDRESS.sub(_web_address, text)


def _web_address(found: re.Match[str]) -> str:
    origin, path, query = found.groups()
    return origin + _PATH_PART.sub(MASK, path) + _QUERY_VALUE.sub(rf"\1{MASK}", query)
