"""A scripted identity provider, and fictional people who go through the gateway's whole sign-in."""

import base64
import hashlib
import json
import re
import secrets
import ssl
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from html import unescape
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from sqlalchemy import Connection

from benchmarks.bench import BenchError
from regleta.auth.authentication import digest_of
from regleta.calls import NOBODY
from regleta.features.sign_in import records
from regleta.features.sign_in.tokens import Signer, new_sign_in_id, sign_in_of
from regleta.settings.data_folder import DataFolder
from regleta.store import Store
from tests.support.threaded import HeldServer

Claims = dict[str, Any]

_CLIENT_ID = "gateway"
_AUDIENCE = "regleta"
_REDIRECT = "http://127.0.0.1/callback"
_HIDDEN_FIELD = re.compile(r'type="hidden" name="(\w+)" value="([^"]*)"')


class Provider:
    def __init__(self, url: str) -> None:
        self.url = url
        self._key = rsa.generate_private_key(65537, 2048)
        self.keys = [RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True) | {"kid": "only"}]
        self.table = (
            f'oidc = {{ issuer = "{url}", audience = "{_AUDIENCE}", claim = "email", '
            f'client_id = "{_CLIENT_ID}", client_secret = "{secrets.token_hex()}" }}\n'
        )

    def token(self, claims: Claims) -> str:
        now = int(time.time())
        usual = {"iss": self.url, "aud": _AUDIENCE, "iat": now, "exp": now + 3600}
        return jwt.encode(usual | claims, self._key, "RS256", {"kid": "only"})


@contextmanager
def scripted_provider() -> Iterator[Provider]:
    """It has no pages and remembers nobody: a code is the very ID token that it is exchanged for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            routes = {"jwks_uri": "keys", "authorization_endpoint": "login", "token_endpoint": "token"}
            metadata = {name: f"{provider.url}/{path}" for name, path in routes.items()}
            self._answer(
                {"keys": provider.keys} if self.path == "/keys" else {"issuer": provider.url, **metadata}
            )

        def do_POST(self) -> None:
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self._answer({"id_token": form["code"], "refresh_token": secrets.token_hex()})

        def log_message(self, *_: Any) -> None:
            pass

        def _answer(self, document: object) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    with HeldServer(Handler).running() as server:
        provider = Provider(f"http://127.0.0.1:{server.server_port}")
        yield provider


def sign_in(gateway: str, provider: Provider, people: Sequence[Claims]) -> list[str]:
    """Each person's access token. They use one client, as staff do, and a browser each."""
    tls = ssl.create_default_context()  # Unused, but each browser would spend longer on making its own.

    def browser() -> httpx2.Client:
        return httpx2.Client(base_url=gateway, verify=tls, trust_env=False, timeout=60)

    def token_of(person: Claims) -> str:
        with browser() as http:
            return _journey(http, provider, client, person)

    with browser() as http:
        described = {"redirect_uris": [_REDIRECT], "token_endpoint_auth_method": "none"}
        client = _checked(http.post("/register", json=described)).json()["client_id"]
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(token_of, people))


def stored_like(token: str, data_folder: Path, people: Sequence[Claims]) -> list[str]:
    """Each person's access token, for a copy of this token's sign-in. It spares minutes of whole ones."""
    folder = DataFolder(data_folder)
    signer = Signer(folder.state_key)

    def store_one(connection: Connection, claims: Claims) -> str:
        model, expires_at = records.find(connection, sign_in_of(token) or "", digest_of(token), "access")
        if not (model and expires_at and model.proof.person):
            raise BenchError("The sign-in to copy is not in the store.")
        person = model.proof.person._replace(
            subject=claims["sub"], name=claims["email"], groups=frozenset(claims["groups"])
        )
        own = {
            "id": (sign_in_id := new_sign_in_id()),
            "owner": NOBODY._replace(person=person).identity,
            "agent": person.name,
            "proof": model.proof.model_copy(update={"person": person}),
        }
        new = signer.new_token("access", sign_in_id)
        records.begin(
            connection, model.model_copy(update=own), records.NewToken(digest_of(new), "access", expires_at)
        )
        return new

    with closing(Store(folder.store_file)) as store:
        return [store.write_now(store_one, person) for person in people]


def _journey(http: httpx2.Client, provider: Provider, client: str, person: Claims) -> str:
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    asking = {"client_id": client, "redirect_uri": _REDIRECT}
    pkce = {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
    page = _checked(http.get("/authorize", params=asking | pkce)).text
    form = {name: unescape(value) for name, value in _HIDDEN_FIELD.findall(page)}
    login = _sent_on(http.post("/consent", data=form))
    id_token = provider.token(person | {"aud": _CLIENT_ID, "nonce": login["nonce"]})
    code = _sent_on(http.get(login["redirect_uri"], params={"code": id_token, "state": login["state"]}))[
        "code"
    ]
    grant = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    return str(_checked(http.post("/token", data=asking | grant)).json()["access_token"])


def _checked(answer: httpx2.Response) -> httpx2.Response:
    if answer.is_error:
        raise BenchError(f"A sign-in failed at {answer.url.path}, {answer.status_code}: {answer.text[-500:]}")
    return answer


def _sent_on(answer: httpx2.Response) -> httpx2.QueryParams:
    return httpx2.URL(_checked(answer).headers["location"]).params
