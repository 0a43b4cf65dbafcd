"""From a bare URL to a tool call, with the official clients, Chromium and a real OpenID provider."""

import asyncio
import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth, OAuthError
from playwright.sync_api import sync_playwright

from tests.conformance.node import FOLDER, node_script
from tests.support.company_provider import CLIENT_SECRET, company_provider
from tests.support.mounting import free_port, when_ready
from tests.support.oauth_client import hidden_fields
from tests.support.processes import serving
from tests.support.requirements import chromium, program

ADMIN_KEY = "fictional-admin-key"
GROUPS = """
[groups.eng]
allow = ["template_greet", "template_calculate"]

[groups.staff]
allow = ["template_greet"]
"""


@pytest.fixture(scope="module")
def provider():
    with company_provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def served(provider, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("journeys"), free_port()
    top = f'public_url = "http://127.0.0.1:{port}"\nplugins = ["template"]\nadmin_key = "{ADMIN_KEY}"\n'
    (folder / "regleta.toml").write_text(top + provider.table + GROUPS)
    # This runs before `isolated` hides the developer's own settings.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("REGLETA_")}
    with ExitStack() as running:
        with patch.dict(os.environ, clean | {"XDG_DATA_HOME": str(folder)}, clear=True):
            served = running.enter_context(serving(folder, "--port", str(port)))
        yield when_ready(served, "template", key=ADMIN_KEY)
        assert CLIENT_SECRET not in served.output
        assert "Traceback" not in served.output


@pytest.fixture
def consent(served, provider):
    """`consent(link, login)` acts as a person, and gives the gateway's last answer to them."""

    def follow(link, login):
        with httpx2.Client(timeout=60, trust_env=False) as http:
            page = http.get(link, follow_redirects=True)
            assert page.status_code == 200, page.text
            allowed = http.post(f"{served.base}/consent", data=hidden_fields(page))
            return http.get(provider.sign_in(http, allowed.headers["location"], login))

    return follow


@pytest.mark.anyio
async def test_the_python_client_signs_in_and_follows_the_persons_groups(served, provider, consent):
    links = []

    async def open_url(link):
        links.append(link)
        back = await asyncio.to_thread(consent, link, "ana")
        await asyncio.to_thread(served.http.get, back.headers["location"])

    async def tools(mode):
        async with Client(served.url, auth=auth, mode=mode, cache=None) as client:
            assert not (await client.call_tool("template_greet", {"name": "Ana"})).is_error
            return {tool.name for tool in (await client.list_tools()).tools}

    auth = BrowserAuth("Python", open_url=open_url)
    tokens = auth.for_server(served.url)
    provider.set("ana", groups=["eng", "staff"])
    assert await tools("2026-07-28") == {"template_greet", "template_calculate"}

    # The provider has replaced its refresh token by the time that this fails.
    with provider.userinfo_down():
        await tokens.refresh()
    assert await tools("legacy") == {"template_greet", "template_calculate"}

    provider.set("ana", groups=["staff"])
    await tokens.refresh()
    assert await tools("legacy") == {"template_greet"}
    assert len(links) == 1
    assert served.items("audit?tool=template_greet", ADMIN_KEY)[0]["agent"] == "ana@example.com"

    last = await tokens.get_access_token()
    provider.set("ana", groups=[])
    with pytest.raises(OAuthError):
        await tokens.refresh()
    assert served.post("tools/list", key=last).status_code == 401


@contextmanager
def running(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("major", "package"), [("1", "sdk"), ("2", "client")])
def test_the_typescript_client_signs_in_refreshes_and_loses_access(served, provider, consent, major, package):
    node_script(f"@modelcontextprotocol/{package}", package)
    provider.set("bo", groups=["staff"])
    with running(program("node"), FOLDER / "signing_in_client.mjs", major, served.url) as client:

        def call():
            print("template_greet", file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        print(consent(call()["link"], "bo").headers["location"], file=client.stdin)
        first, refreshed = call(), call()
        assert "Bo" in first["result"]["content"][0]["text"]
        assert refreshed["result"] == first["result"]
        assert refreshed["refresh_token"] != first["refresh_token"]

        provider.set("bo", groups=["alumni"])
        refused = consent(call()["link"], "bo")
        assert refused.status_code == 403
        assert "bo@example.com" in refused.text


def test_the_conformance_suite_passes_with_a_person_in_chromium(served, provider):
    suite = node_script("@modelcontextprotocol/conformance", "conformance")
    path, port = chromium(), str(free_port())
    callback, name = f"http://127.0.0.1:{port}/callback", "<b>The suite</b>"
    registration = {"client_name": name, "redirect_uris": [callback], "token_endpoint_auth_method": "none"}
    client_id = served.http.post(f"{served.base}/register", json=registration).json()["client_id"]
    flags = "--url", served.base, "--client-id", client_id, "--resource", served.url, "--port", port
    provider.set("cy", groups=["eng"])

    with (
        running(suite, "authorization", *flags) as run,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path) as browser,
    ):
        link = next(line for line in run.stdout if line.startswith(f"{served.base}/authorize")).strip()
        page = browser.new_page()

        page.goto(link)
        assert name in page.inner_text("main")
        page.get_by_role("button", name="Allow").click()
        page.get_by_role("link", name="Cancel").click()
        assert "access_denied" in page.get_by_role("alert").inner_text()

        page.goto(link)
        page.get_by_role("button", name="Allow").click()
        page.fill("[name=login]", "cy")
        page.fill("[name=password]", "any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(f"{callback}?*")

        browser.close()
        report = run.stdout.read()
        assert run.wait(30) == 0, report
    assert re.search(r"[1-9]\d* passed, 0 failed", report), report
    assert "SKIPPED" not in report
