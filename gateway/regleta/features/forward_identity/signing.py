"""The key that signs forwarded identities: one for all processes on a store, and encrypted there."""

import hashlib
import logging
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from sqlalchemy import Connection

from regleta.encryption import Vault, key_id
from regleta.store import kv

_ALGORITHM = "ES256"
_STORED_AS = "identity-signing-keys"
_PURPOSE = "the key that signs forwarded identities"
_KEY_BYTES = 32

logger = logging.getLogger(__name__)


class SigningKey:
    def __init__(self, private: ec.EllipticCurvePrivateKey) -> None:
        self._private = private
        public = ECAlgorithm.to_jwk(private.public_key(), as_dict=True)
        self._id = hashlib.sha256(f"{public['x']}.{public['y']}".encode()).hexdigest()[:16]
        self.jwk = public | {"kid": self._id, "alg": _ALGORITHM, "use": "sig"}

    def sign(self, claims: dict[str, Any]) -> str:
        return jwt.encode(claims, self._private, _ALGORITHM, {"kid": self._id})


def stored_key(connection: Connection, vault: Vault) -> SigningKey:
    """The first process to ask makes it.

    Servers fetch a key that they do not know, so one that cannot be decrypted is replaced. It stays in
    the store, and signs again if its `secret_key` comes back.
    """
    stored: list[str] = kv.read(connection, _STORED_AS) or []
    readable = {key_id(it): it for it in map(bytes.fromhex, stored) if vault.has_key(key_id(it))}
    if sealed := next((readable[it] for it in vault.key_ids if it in readable), None):
        secret = vault.open(sealed, purpose=_PURPOSE)
    else:
        secret = ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value.to_bytes(_KEY_BYTES)
    # Also one from before there was a secret_key, which replicas without the key file could not read.
    if not sealed or key_id(sealed) != vault.key_ids[0]:
        kv.write(connection, _STORED_AS, [*stored, vault.seal(secret, purpose=_PURPOSE).hex()])
    if stored and not sealed:
        logger.warning(
            "Forwarded identities are signed with a new key: the old one is kept, but was encrypted under "
            "another secret_key or key file. Replicas must all have the same secret_key."
        )
    return SigningKey(ec.derive_private_key(int.from_bytes(secret), ec.SECP256R1()))
