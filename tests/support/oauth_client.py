"""An OAuth client and its person's browser, step by step, so that a test can leave the path at any point."""

import base64
import hashlib
import re
from html import unescape

import httpx2

REDIRECT = "http://127.0.0.1:33418/callback"
VERIFIER = "fictional-verifier-" * 3
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")


def hidden_fields(page):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return {name: unescape(value) for name, value in found}


def sent_back(answer):
    """The query that a redirect gives the client."""
    assert answer.is_redirect, answer.text
    return dict(httpx2.URL(answer.headers["location"]).params)


class OAuthClient:
    def __init__(self, served, client_id=None, **metadata):
        self.base, self.http = served.base, served.http
        self.credentials = {"client_id": client_id}
        if client_id is None:
            registered = register(served, **metadata).raise_for_status().json()
            self.credentials = {
                name: registered[name] for name in registered.keys() & {"client_id", "client_secret"}
            }

    def authorize(self, **changes):
        asked = {
            "client_id": self.credentials["client_id"],
            "redirect_uri": REDIRECT,
            "response_type": "code",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "a b&c",
        } | changes
        return self.http.get(
            f"{self.base}/authorize", params={k: v for k, v in asked.items() if v is not None}
        )

    def consent(self, page, **fields):
        assert page.status_code == 200, page.text
        return self.http.post(f"{self.base}/consent", data=hidden_fields(page) | fields)

    def code(self, key):
        return sent_back(self.consent(self.authorize(), key=key))["code"]

    def redeem(self, code, **changes):
        asked = {"code": code, "code_verifier": VERIFIER, "redirect_uri": REDIRECT} | changes
        return self.post("/token", grant_type="authorization_code", **asked)

    def sign_in(self, key):
        return self.redeem(self.code(key)).raise_for_status().json()

    def refresh(self, tokens):
        return self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"])

    def post(self, path, **fields):
        return self.http.post(self.base + path, data=self.credentials | fields)


def register(served, headers=None, **changes):
    metadata = {"client_name": "Desk", "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"}
    return served.http.post(f"{served.base}/register", json=metadata | changes, headers=headers)
