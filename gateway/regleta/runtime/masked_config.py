"""A mount's table as an admin is shown it. Whatever may be a secret is masked."""

import re
from typing import Any
from urllib.parse import urlsplit

from regleta.logs import MASK, Secrets, masked_data
from regleta.settings import MountConfig
from regleta.settings.credentials import names_a_secret, secret_spans

_QUERY_VALUE = re.compile(r"([?&#](?:[^=&#]*+=)?+)[^&#]+")
# Some hosts take the key as a part of the path, so only the customary words are shown.
_PATH_PART = re.compile(r"(?<=/)(?!(?:mcp|sse|api|v\d{1,2})(?:/|$))[^/]+")
# What follows these is a header, a variable or a login, under any name.
_CARRIERS = ("-H", "--header", "--headers", "-e", "--env", "-u", "--user")
_CARRIED = re.compile(r"(?<=[:=]).+", re.DOTALL)


def masked_config(config: MountConfig, secrets: Secrets) -> dict[str, Any]:
    table = config.model_dump(mode="json", exclude_unset=True)
    if not config.enabled:
        table.pop("url", None)  # It is a stand-in, as a disabled mount's own is never read.
    for key, value in table.items():
        if key in ("env", "headers"):
            table[key] = dict.fromkeys(value, MASK)
        elif key == "args":
            table[key] = list(map(_argument, ["", *value], value))
        elif key == "url" and value:
            table[key] = _url(value)
        elif key in ("settings", "oauth", "command"):
            table[key] = _value(value)
    return {key: masked_data(value, secrets.mask) for key, value in table.items()}


def _url(url: str) -> str:
    parts = urlsplit(url)
    shown = parts._replace(path=_PATH_PART.sub(MASK, parts.path)).geturl()
    return _QUERY_VALUE.sub(rf"\1{MASK}", _text(shown))


def _value(value: object) -> object:
    if isinstance(value, dict):
        return {name: MASK if names_a_secret(name) else _value(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_value, value))
    return _text(value) if isinstance(value, str) else value


def _argument(before: str, argument: str) -> str:
    if before.startswith("-") and "=" not in before and names_a_secret(before):
        return MASK
    return _text(_CARRIED.sub(MASK, argument) if before in _CARRIERS else argument)


def _text(text: str) -> str:
    for start, end in reversed(secret_spans(text, whole=False)):
        text = text[:start] + MASK + text[end:]
    return text
