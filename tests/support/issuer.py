"""An OAuth issuer on loopback that signs JWTs for whoever asks, and whose keys and faults a test sets."""

import base64
import json
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.support.threaded import HeldServer

AUDIENCE = "regleta"
PERSON = "reader"

_NEW_KEY = {
    "RS": lambda: rsa.generate_private_key(65537, 2048),
    "PS": lambda: rsa.generate_private_key(65537, 2048),
    "ES": lambda: ec.generate_private_key(ec.SECP256R1()),
    "Ed": ed25519.Ed25519PrivateKey.generate,
}


class ScriptedIssuer(HeldServer):
    def __init__(self):
        super().__init__(_Handler)
        self.base = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.base}/team"
        self.metadata_path = "/team/.well-known/openid-configuration"
        self.metadata = {
            "issuer": self.url,
            "jwks_uri": f"{self.base}/keys",
            "token_endpoint": f"{self.base}/token",
            "authorization_endpoint": f"{self.base}/authorize",
            "registration_endpoint": f"{self.base}/register",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }
        self.published = {}
        self.down = False
        self.fetches = 0
        self.resources = []
        """What each request for a token said that it was for."""
        self._signers = {}
        self.add_key("first")

    def add_key(self, kid, algorithm="ES256"):
        key = _NEW_KEY[algorithm[:2]]()
        self._signers[kid] = key, algorithm
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.published[kid] = public | {"kid": kid}

    def token(self, key="first", headers=None, **claims):
        """A claim that is given as None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": PERSON, "exp": int(time.time()) + 600} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        headers = {"kid": key} if headers is None else headers
        return jwt.PyJWS().encode(payload.encode(), *self._signers[key], headers)

    def handle_error(self, *_):
        """The gateway hangs up on an answer that is too slow or too long."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        issuer, (path, _, query) = self.server, self.path.partition("?")
        issuer.answering.wait(30)
        if issuer.down:
            self.reply(502)
        elif path == issuer.metadata_path:
            self.reply(200, issuer.metadata)
        elif path == "/keys":
            issuer.fetches += 1
            self.reply(200, {"keys": list(issuer.published.values())})
        elif path == "/authorize":
            asked = dict(parse_qsl(query))
            answer = urlencode({"code": "consented", "state": asked["state"]})
            self.reply(302, Location=f"{asked['redirect_uri']}?{answer}")
        else:
            self.reply(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/register":
            self.reply(201, json.loads(body) | {"client_id": "registered"})
            return
        form, subject = dict(parse_qsl(body)), PERSON
        if form["grant_type"] == "client_credentials":
            subject = base64.b64decode(self.headers["Authorization"][6:]).decode().partition(":")[0]
        self.server.resources.append(form["resource"])
        token = self.server.token(sub=subject, aud=[AUDIENCE, form["resource"]])
        self.reply(200, {"access_token": token, "token_type": "Bearer", "expires_in": 600})


def scripted_issuer():
    return ScriptedIssuer().running()
