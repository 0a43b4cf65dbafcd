"""The `state` of a sign-in at the provider: signed, short-lived, bound to a browser, and good once.

Nothing is stored until the provider has vouched for someone, so a stranger cannot fill the store.
"""

import hmac
import secrets
import time
from base64 import urlsafe_b64encode
from dataclasses import dataclass, field
from hashlib import sha256

import jwt
from sqlalchemy import Connection

from regleta.browser.provider import LoginRefused
from regleta.store import kv
from regleta.store.tables import key_values

LIFETIME = 600
_SPENT = "spent-login:"


@dataclass(frozen=True)
class Attempt:
    """One visit to the provider. Any replica derives the same secrets for it."""

    id: str
    carry: str
    expires: int
    key: bytes = field(repr=False)

    @classmethod
    def new(cls, key: bytes, carry: str) -> "Attempt":
        return cls(secrets.token_urlsafe(16), carry, int(time.time()) + LIFETIME, key)

    @classmethod
    def from_state(cls, key: bytes, state: str) -> "Attempt":
        try:
            claims = jwt.decode(state, key, ["HS256"])
        except jwt.ExpiredSignatureError:
            raise LoginRefused(f"The sign-in took more than {LIFETIME // 60} minutes. Start again.") from None
        except jwt.PyJWTError:
            raise LoginRefused(
                "This sign-in was not begun in this browser, or cookies are blocked. Start again."
            ) from None
        return cls(claims["jti"], claims["carry"], claims["exp"], key)

    @property
    def state(self) -> str:
        return jwt.encode({"jti": self.id, "carry": self.carry, "exp": self.expires}, self.key, "HS256")

    @property
    def nonce(self) -> str:
        return self._derived("nonce")

    @property
    def verifier(self) -> str:
        return self._derived("verifier")

    @property
    def challenge(self) -> str:
        return urlsafe_b64encode(sha256(self.verifier.encode()).digest()).decode().rstrip("=")

    def check_unspent(self, connection: Connection) -> None:
        if kv.read(connection, _SPENT + self.id):
            raise LoginRefused("This sign-in has been used. Start again.")

    def spend(self, connection: Connection) -> None:
        self.check_unspent(connection)
        # Kept past their end, for a replica whose clock is behind. Times of one length compare as text.
        is_old = key_values.c.value < str(int(time.time()) - LIFETIME)
        connection.execute(key_values.delete().where(key_values.c.name.startswith(_SPENT), is_old))
        kv.write(connection, _SPENT + self.id, self.expires)

    def _derived(self, purpose: str) -> str:
        return hmac.digest(self.key, f"{purpose}:{self.id}".encode(), "sha256").hex()
