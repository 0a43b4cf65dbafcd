"""This process's connections to Redis: one for commands, and one for pub/sub."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from regleta.errors import ConfigError, RegletaError, reason, sole
from regleta.masking import Secrets
from regleta.tasks import background

if TYPE_CHECKING:
    from redis.asyncio.connection import AbstractConnection

# `PubSub` keeps the time itself, and reads replies in the form that they have in RESP2.
_FIXED = {"protocol": 2, "decode_responses": False, "socket_timeout": None, "health_check_interval": 0}
_FORM = "redis://user:password@host:6379/0, with any special character in the password percent-encoded"

TIMEOUT = 2
# By default, Redis drops a subscriber for whom 32 MB are waiting.
LARGEST_MESSAGE = 16 * 1024 * 1024

_BEAT = 0.5
_RETRY = 0.25
_EVERYONE = "all"
# It needs what the real work needs, so a Redis that is read-only, full or short of rights counts as
# unavailable. So it has each command of the script in rates.py. RPUSH is the first write, as Redis checks its
# memory only then.
_PROBE = """
local function try(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    error({err = 'ERR ' .. command .. ' failed: ' .. reply.err})
  end
  return reply
end
try('TIME')
if not try('LINDEX', KEYS[1], 0) then try('RPUSH', KEYS[1], '') end
try('PEXPIRE', KEYS[1], 1000)
try('LSET', KEYS[1], 0, '')
try('LPOP', KEYS[1])
return try('PUBLISH', ARGV[1], '')
"""

Handler = Callable[[str, Any], None]
"""Takes the sending process and what it sent."""

logger = logging.getLogger(__name__)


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


class RedisUnavailable(RegletaError):
    """Redis cannot be used."""


class Unconfirmed(RedisUnavailable):
    """It became unavailable during a command, which may still run."""


class TooLarge(RegletaError):
    def __init__(self) -> None:
        super().__init__(f"At most {LARGEST_MESSAGE >> 20} MB can pass between processes at once.")


class PubSub:
    def __init__(self, url: str, hidden: Secrets) -> None:
        self.process = secrets.token_hex(8)
        self.problem: str | None = "Not connected yet."
        self._handlers: dict[str, Handler] = {}
        self._on_connect: list[Callable[[bool], None]] = []
        self._hidden = hidden
        self._commands, self._subscriber = connection_to(url), connection_to(url)
        # Channels, unlike keys, are common to all of a server's databases.
        self._prefix = f"regleta:{self._commands.db}:"
        self._turn = asyncio.Lock()
        self._tried = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def on(self, topic: str, handler: Handler) -> None:
        self._handlers[topic] = handler

    def on_connect(self, callback: Callable[[bool], None]) -> None:
        """It is told whether messages may have been missed."""
        self._on_connect.append(callback)

    def start(self) -> None:
        self._task = background(self._stay_connected(), name="redis")

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=TIMEOUT)

    def name(self, kind: str, of: str) -> str:
        """Of a key or a channel."""
        return f"{self._prefix}{kind}:{of}"

    async def run(self, *command: str | bytes | int) -> Any:
        """Never sent twice, and not at all while Redis is known to be unavailable."""
        try:
            async with asyncio.timeout(TIMEOUT):
                await self._tried.wait()
                return await self._exchange(*command)
        except RedisUnavailable:
            raise
        except Exception as error:
            raise Unconfirmed(self._describe(error)) from None

    async def send(self, topic: str, body: object, to: str = _EVERYONE) -> bool:
        """Whether anyone was listening. Redis keeps nothing of a message."""
        message = json.dumps([self.process, topic, body])
        if len(message) > LARGEST_MESSAGE:
            raise TooLarge
        return bool(await self.run("PUBLISH", self.name("to", to), message))

    async def _exchange(self, *command: str | bytes | int, probing: bool = False) -> Any:
        async with self._turn:
            if self.problem and not probing:
                raise RedisUnavailable(self.problem)
            # When either is cancelled the package closes the connection, so no reply is ever mistaken.
            await self._commands.send_command(*command)
            return await self._commands.read_response()

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._subscribe()
                async with asyncio.TaskGroup() as both:
                    both.create_task(self._beat())
                    both.create_task(self._listen())
            except Exception as error:
                if self.problem is None or not self._tried.is_set():
                    logger.error("Cannot use Redis. %s", self._describe(error))
                self.problem = self._describe(error)
                self._tried.set()
            finally:
                await self._subscriber.disconnect(nowait=True)
                await self._commands.disconnect(nowait=True)
            await asyncio.sleep(_RETRY)

    async def _subscribe(self) -> None:
        async with asyncio.timeout(TIMEOUT):
            for listener in (_EVERYONE, self.process):
                await self._subscriber.send_command("SUBSCRIBE", self.name("to", listener))
            while (await self._subscriber.read_response())[::2] != [b"subscribe", 2]:
                pass  # Either may be refused.
        await self._probe()
        if again := self._tried.is_set():
            logger.info("Can use Redis again.")
        self.problem = None
        self._tried.set()
        for told in self._on_connect:
            told(again)

    async def _probe(self) -> None:
        async with asyncio.timeout(TIMEOUT):
            key, channel = self.name("rate", f"probe:{self.process}"), self.name("to", self.process)
            await self._exchange("EVAL", _PROBE, 1, key, channel, probing=True)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_BEAT)
            await self._probe()

    async def _listen(self) -> None:
        while True:
            async with asyncio.timeout(_BEAT + 2 * TIMEOUT):  # Each probe is heard here.
                kind, _, message = await self._subscriber.read_response()
            if kind == b"message" and message:
                self._dispatch(message)

    def _dispatch(self, message: bytes) -> None:
        try:
            sender, topic, body = json.loads(message)
            if sender != self.process and topic in self._handlers:
                self._handlers[topic](sender, body)
        except Exception as error:
            logger.warning("A message from Redis is ignored: %s.", type(error).__name__)

    def _describe(self, error: BaseException) -> str:
        if isinstance(sole(error), TimeoutError):
            return f"It did not answer within {TIMEOUT} s."
        return self._hidden.mask(reason(error))
