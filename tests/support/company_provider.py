"""A real OpenID provider, oidc-provider, on loopback. It gives names and groups by userinfo."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx2

from tests.conformance.node import FOLDER, node_script
from tests.support.requirements import program

CLIENT_ID = "regleta"
CLIENT_SECRET = "fictional secret:+/%20"


class CompanyProvider:
    def __init__(self, url, http):
        self.url = url
        self._http = http

    @property
    def table(self):
        return f"""
[oidc]
issuer = "{self.url}"
audience = "regleta"
claim = "email"
scopes = ["openid", "email", "groups"]
client_id = "{CLIENT_ID}"
client_secret = "{CLIENT_SECRET}"
"""

    def set(self, login, **claims):
        """Add or replace the fictional person LOGIN@example.com."""
        self._put(login, {"email": f"{login}@example.com", "email_verified": True} | claims)

    def remove(self, login):
        self._put(login, None)

    @contextmanager
    def userinfo_down(self):
        self._http.put(f"{self.url}/userinfo-is-down")
        try:
            yield
        finally:
            self._http.delete(f"{self.url}/userinfo-is-down")

    def sign_in(self, http, url, login):
        """Fill in the provider's forms, from `url` on. Gives the URL that it sends the browser back to."""
        url = str(url)
        while url.startswith(f"{self.url}/"):
            answer = http.get(url, follow_redirects=False)
            if not answer.is_redirect:
                prompt = re.search(r'name="prompt" value="(\w+)"', answer.text)
                assert prompt, answer.text
                form = {"prompt": prompt[1], "login": login, "password": "any"}
                answer = http.post(url, data=form, follow_redirects=False)
            url = str(answer.url.join(answer.headers["location"]))
        return url

    def _put(self, login, claims):
        self._http.put(f"{self.url}/people/{login}", content=json.dumps(claims)).raise_for_status()


@contextmanager
def company_provider(*https_callback):
    """With no callback, it sends people back to any port of 127.0.0.1, over http."""
    node_script("oidc-provider", "oidc-provider")
    command = [program("node"), FOLDER / "provider.mjs", CLIENT_ID, CLIENT_SECRET, *https_callback]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
        httpx2.Client(timeout=60, trust_env=False) as http,
    ):
        try:
            yield CompanyProvider(
                next(line for line in process.stdout if line.startswith("http")).strip(), http
            )
        finally:
            process.kill()
