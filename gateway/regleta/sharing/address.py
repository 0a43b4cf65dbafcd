"""Turns `redis_url` into connections. No error here repeats the URL, which may hold a password."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from regleta.errors import ConfigError

if TYPE_CHECKING:
    from redis.asyncio.connection import AbstractConnection

# The hub keeps the time itself, and reads replies in the form that they have in RESP2.
_FIXED = {"protocol": 2, "decode_responses": False, "socket_timeout": None, "health_check_interval": 0}
_FORM = "redis://user:password@host:6379/0, with any special character in the password percent-encoded"


def connection_to(url: str) -> AbstractConnection:
    """It is not yet open."""
    try:
        from redis.asyncio.connection import Connection, parse_url
        from redis.exceptions import RedisError
    except ImportError:
        raise ConfigError("redis_url needs regleta's `redis` extra: regleta[redis].") from None
    try:
        options: dict[str, Any] = {**parse_url(url), **_FIXED}
    except ValueError:
        raise ConfigError(f"redis_url has a port or an option that cannot be read. Write {_FORM}.") from None
    # The package would take a missing host for localhost, and any other path for database 0.
    if "path" not in options and not ("host" in options and re.fullmatch(r"/?\d*", urlsplit(url).path)):
        raise ConfigError(f"redis_url needs a host, and after it only a database number. Write {_FORM}.")
    try:
        connection: AbstractConnection = options.pop("connection_class", Connection)(**options)
    except (TypeError, ValueError, RedisError):
        raise ConfigError(
            "redis_url has an option after '?' that is unknown or wrong. Those of TLS need rediss://."
        ) from None
    return connection
