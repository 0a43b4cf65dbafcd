"""Logging in to the backend, and staying logged in."""

import re
from collections.abc import Mapping

import anyio

from regleta_personnel.adapters.rest.connection import Connection, Reply
from regleta_personnel.adapters.rest.jobs import SharedJob
from regleta_personnel.adapters.rest.personas import WrongShape
from regleta_personnel.domain.errors import PersonnelError

PAUSE_SECONDS = 30.0
"""After a refused login, since backends lock an account that keeps failing."""

_REFUSALS = (400, 401, 403, 422, 423, 429)
_HEADER_SAFE = re.compile(r"[!-~]+")


class Session:
    def __init__(self, connection: Connection, email: str | None, password: str | None) -> None:
        if email and not password:
            raise PersonnelError("backend_email is set, so backend_password must be set too.")
        self._connection = connection
        self._credentials = {"email": email, "password": password} if email else None
        self._token: str | None = None
        self._login = SharedJob(self._log_in)
        self._refusal = ""
        self._paused_until = float("-inf")

    async def send(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Reply:
        if self._credentials is None:
            reply = await self._connection.send(method, path, body)
            if reply.status in (401, 403):
                raise PersonnelError("The HR backend needs a login. Set backend_email and backend_password.")
            return reply
        # A 401 means that nothing was done, so even a write may be sent again.
        for _ in range(2):
            token = self._token or await self._login.result()
            reply = await self._connection.send(method, path, body, token)
            # Another call may have renewed it already. Some backends answer 403 to a token that has expired.
            if reply.status in (401, 403) and self._token == token:
                self._token = None
            if reply.status != 401:
                return reply
        raise PersonnelError("The HR backend accepted the login, but then refused its own token: HTTP 401.")

    async def close(self) -> None:
        await self._login.stop()
        await self._connection.close()

    async def _log_in(self) -> str:
        if anyio.current_time() < self._paused_until:
            raise PersonnelError(self._refusal)
        try:
            self._token = self._token_in(
                await self._connection.send("POST", "/api/auth/login", self._credentials)
            )
        except PersonnelError as error:
            # Never `Unsettled`: the write that waits for this login has not been sent.
            raise PersonnelError(str(error)) from None
        return self._token

    def _token_in(self, reply: Reply) -> str:
        if reply.status in _REFUSALS:
            self._paused_until = anyio.current_time() + PAUSE_SECONDS
            self._refusal = (
                f"The HR backend refused the login: HTTP {reply.status}. Check backend_email and "
                f"backend_password. No other login is tried for {PAUSE_SECONDS:g} s."
            )
            raise PersonnelError(self._refusal)
        match reply.json():
            case {"token": str(token)} if _HEADER_SAFE.fullmatch(token):
                return token
        raise WrongShape("the login gave no usable `token`")
