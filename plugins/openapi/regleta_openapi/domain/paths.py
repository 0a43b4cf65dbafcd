"""Filling a path, so that no argument leaves its segment."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from regleta_openapi.domain.addresses import PLACEHOLDER
from regleta_openapi.domain.errors import CallError

# A proxy and the server behind it may each decode a path.
_DECODINGS = 3


def fill_path(template: str, values: Mapping[str, str], *, allow_slashes: bool) -> str:
    """`values` are escaped already."""
    return "/".join(_fill(segment, values, allow_slashes) for segment in template.split("/"))


def _fill(template: str, values: Mapping[str, str], allow_slashes: bool) -> str:
    pieces = PLACEHOLDER.split(template)
    names = pieces[1::2]
    pieces[::2] = [quote(literal, safe="%:@!$&'()*+,;=") for literal in pieces[::2]]
    pieces[1::2] = [values[name] for name in names]
    segment = decoded = "".join(pieces)
    if not names:
        return segment
    for _ in range(_DECODINGS):
        decoded = unquote(decoded)
    steps = re.split(r"[/\\]", decoded)
    subject = f"The path parameter {' or '.join(map(repr, names))}"
    # Many servers decode %2F before they route, and would run another operation.
    if len(steps) > 1 and not allow_slashes:
        raise CallError(f"{subject} cannot hold a slash, unless the mount sets allow_slashes.")
    # Java servers drop what follows a semicolon, and C ones what follows a NUL.
    if not all(pieces[1::2]) or any(re.match(r"\s*\.{0,2}\s*(\0|$)|\.\.?;", step) for step in steps):
        raise CallError(f"{subject} cannot be empty, '.' or '..'.")
    if decoded.startswith(";") and not segment.startswith(";"):
        raise CallError(f"{subject} cannot start with a semicolon.")
    return segment
