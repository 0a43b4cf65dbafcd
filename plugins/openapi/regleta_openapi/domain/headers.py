"""What HTTP can carry in a header."""

import re

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")
_RESERVED = re.compile(
    r"accept|accept-encoding|authorization|connection|content-(length|type)|cookie|expect|forwarded|host"
    r"|proxy-.*|te|trailer|transfer-encoding|upgrade|x-forwarded-.*|x-(original|rewrite)-ur[il]"
    r"|x-(http-)?method(-override)?"
)


def header_key(name: str) -> str:
    # CGI and WSGI servers cannot tell an underscore from a hyphen.
    return name.lower().replace("_", "-")


def is_reserved(name: str) -> bool:
    """These say who calls, where a request goes, what its method is or how it is framed."""
    return bool(_RESERVED.fullmatch(header_key(name)))
