"""A mount's settings for an admin: without secrets, or the places where one could go unrecognised."""

import re
from collections.abc import Iterator

from regleta.logs import MASK
from regleta.settings.credentials import WEB_ADDRESS, Span, after_scheme, secret_spans, with_flags

# What follows one of these flags is a header, a variable or a login, under any name.
_CARRIED = re.compile(r"(?:-H|--headers?|-e|--env|-u|--user)=[^:=]*+[:=] *+")
# Some hosts take the key as a part of the path, so only the customary words are shown.
_PATH_PART = re.compile(r"(?<=/)(?!(?:mcp|sse|api|v\d{1,2})(?:/|$))[^/]+")
_QUERY_VALUE = re.compile(r"([?&#](?:[^=&#]*+=)?+)[^&#]+")


def shown_text(text: str, name: str = "") -> str:
    return _shown(text, secret_spans(text, name))


def shown_arguments(arguments: list[str]) -> Iterator[str]:
    for argument, flag in with_flags(arguments):
        prefix = flag and f"{flag}="
        if carried := _CARRIED.match(prefix + argument):
            yield _shown(argument, [after_scheme(argument, carried.end() - len(prefix))])
        else:
            yield shown_text(argument, flag)


def _shown(text: str, spans: list[Span]) -> str:
    for start, end in reversed(spans):
        text = text[:start] + MASK + text[end:]
    return WEB_ADDRESS.sub(_shown_address, text)


def _shown_address(found: re.Match[str]) -> str:
    origin, path, query = found.groups()
    origin = re.sub(r"(?<=//)[^:@]+(?=@)", MASK, origin)  # With no password, the user may be a token.
    return origin + _PATH_PART.sub(MASK, path) + _QUERY_VALUE.sub(rf"\1{MASK}", query)
