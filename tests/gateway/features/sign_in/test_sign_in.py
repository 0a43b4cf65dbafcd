"""Signing in with a pasted key, on two processes that share a store."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest

from regleta.masking import Secrets
from tests.support.oauth_client import REDIRECT, OAuthClient, hidden_fields, register, sent_back
from tests.support.processes import Served, eventually, serving

URL = "https://mcp.example.com"
LOCAL = "http://127.0.0.1:8765"
ADMIN, ANA = "fictional-admin-key", "fictional-key-of-ana"
CONFIG = f"""
plugins = []
data_dir = "data"
public_url = "{LOCAL}"
admin_key = "{ADMIN}"
client_metadata_hosts = []
agents.ana = {{ key = "{ANA}", allow = ["*"] }}
agents.bo.allow = ["*"]
"""


@dataclass
class Site:
    folder: Path
    one: Served
    other: Served

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.folder / "data/regleta.db", timeout=30)) as store, store:
            return store.execute(statement, values).fetchall()

    def reload(self, config):
        (self.folder / "regleta.toml").write_text(config)
        for served in (self.one, self.other):
            served.change("reload", ADMIN).raise_for_status()

    def audit(self, method):
        return [
            row
            for (row,) in self.sql("SELECT detail FROM regleta_audit WHERE method = ? ORDER BY id", method)
        ]

    def refuses(self, tokens):
        return all(eventually(lambda it=it: status(it, tokens) == 401) for it in (self.one, self.other))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sign-in")
    (folder / "regleta.toml").write_text(CONFIG)
    with serving(folder) as one, serving(folder) as other:
        yield Site(folder, one, other)


@pytest.fixture
def reload(site):
    yield site.reload
    site.reload(CONFIG)


@pytest.fixture
def client(site):
    return OAuthClient(site.one)


def status(served, tokens):
    return served.post("tools/list", key=tokens["access_token"]).status_code


def error(answer):
    return answer.status_code, answer.json()["error"]


def listen(served, tokens):
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    params = {
        "notifications": {"toolsListChanged": True},
        "_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()},
    }
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "subscriptions/listen"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params}
    headers["Authorization"] = f"Bearer {tokens['access_token']}"
    return served.http.stream("POST", served.url, json=message, headers=headers)


def ends(stream):
    deadline = time.monotonic() + 10
    return stream.status_code == 200 and all(time.monotonic() < deadline for _ in stream.iter_raw())


def test_discovery_names_public_url_whatever_the_host(site, reload):
    reload(CONFIG.replace(LOCAL, URL))
    challenge = site.one.post("tools/list").headers["www-authenticate"]
    assert f'resource_metadata="{URL}/.well-known/oauth-protected-resource/mcp"' in challenge
    resource = site.one.get("/.well-known/oauth-protected-resource/mcp").json()
    assert (resource["resource"], resource["authorization_servers"]) == (f"{URL}/mcp", [URL])
    proxied = {"Host": "mcp.example.com", "Origin": URL}
    server = site.one.get("/.well-known/oauth-authorization-server", headers=proxied).json()
    assert (server["issuer"], server["token_endpoint"]) == (URL, f"{URL}/token")
    assert "none" in server["token_endpoint_auth_methods_supported"]
    assert server["client_id_metadata_document_supported"]
    assert server["authorization_response_iss_parameter_supported"]


def test_each_step_works_on_any_process_and_is_audited(site, client):
    back = sent_back(
        client.consent(client.authorize(resource=f"{LOCAL}/mcp", scope="any thing"), key=f" {ANA}\n")
    )
    assert (back["state"], back["iss"]) == ("a b&c", LOCAL)
    elsewhere = OAuthClient(site.other, client.credentials["client_id"])
    tokens = elsewhere.redeem(back["code"], resource=f"{LOCAL}/mcp").json()
    assert status(site.one, tokens) == status(site.other, tokens) == 200
    assert site.audit("admin/sign-in")[-1].startswith("With a key.")
    site.one.call("absent", key=tokens["access_token"])
    origins = "SELECT credential, address, client FROM regleta_audit WHERE method = ? ORDER BY id"
    credential, address, _ = site.sql(origins, "admin/sign-in")[-1]
    assert (credential.partition(":")[0], address) == ("sign-in", "127.0.0.1")
    eventually(lambda: (credential, address, "Desk") in site.sql(origins, "tools/call"))

    with listen(site.other, tokens) as stream:
        assert client.post("/revoke", token=tokens["refresh_token"]).status_code == 200
        assert status(site.one, tokens) == 401
        assert ends(stream)
    assert site.refuses(tokens)
    assert error(client.refresh(tokens)) == (400, "invalid_grant")
    assert site.audit("admin/sign-out")[-1].startswith("The client revoked")


def test_no_secret_is_stored_and_tokens_are_masked(site):
    client = OAuthClient(site.one, token_endpoint_auth_method="client_secret_basic")
    code = client.code(ANA)
    assert error(client.redeem(code, client_secret="wrong")) == (401, "invalid_client")
    tokens = client.redeem(code).json()
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    basic = client.credentials["client_id"], client.credentials["client_secret"]
    assert client.http.post(f"{client.base}/token", data=form, auth=basic).status_code == 200
    stored = str(
        [site.sql(f"SELECT * FROM regleta_{it}") for it in ("clients", "sign_ins", "tokens", "audit")]
    )
    given = [code, tokens["access_token"], tokens["refresh_token"]]
    assert not [it for it in (*given, basic[1], ANA) if it in stored + site.one.output]
    assert Secrets([]).mask(" ".join(given)) == "*** *** ***"


def test_a_code_needs_its_client_and_verifier_and_works_once(site, client):
    code = client.code(ANA)
    assert error(OAuthClient(site.one).redeem(code)) == (400, "invalid_grant")
    assert error(client.redeem(code, code_verifier="x" * 50)) == (400, "invalid_grant")
    assert error(client.redeem(code, resource="https://other.example/mcp")) == (400, "invalid_target")
    tokens = client.redeem(code).json()
    assert status(site.one, tokens) == 200
    assert error(client.redeem(code)) == (400, "invalid_grant")
    assert site.refuses(tokens)


def test_no_kind_of_token_does_for_another(site, client):
    tokens = client.sign_in(ANA)
    assert status(site.one, {"access_token": tokens["refresh_token"]}) == 401
    assert error(client.refresh({"refresh_token": tokens["access_token"]})) == (400, "invalid_grant")
    assert client.consent(client.authorize(), key=tokens["access_token"]).status_code == 401
    assert error(OAuthClient(site.one).refresh(tokens)) == (400, "invalid_grant")
    assert status(site.one, tokens) == 200


def test_consent_works_once_and_only_in_the_browser_that_asked(site, client):
    page = client.authorize()
    with httpx2.Client(trust_env=False) as browser:
        own = hidden_fields(browser.get(page.url))
        borrowed = own | {"ticket": hidden_fields(page)["ticket"], "key": ANA}
        assert "another browser" in browser.post(f"{client.base}/consent", data=borrowed).text
    assert client.consent(page, key=ANA, csrf="").status_code == 403
    again = client.consent(page, key="wrong")
    assert again.status_code == 401
    assert hidden_fields(again) == hidden_fields(page)
    assert sent_back(client.consent(page, deny="yes"))["error"] == "access_denied"
    assert "code" in sent_back(client.consent(page, key=ANA))
    assert "answered already" in client.consent(page, key=ANA).text


def test_the_page_shows_what_a_client_says_as_text(site):
    page = OAuthClient(site.one, client_name="<b>Desk</b>\u202e\0").authorize(scope="<i>")
    assert "<bdi>&lt;b&gt;Desk&lt;/b&gt;</bdi>" in page.text
    assert "&lt;i&gt;" in page.text
    assert REDIRECT in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"resource": f"{LOCAL}0/mcp"}, "invalid_target"),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": ""}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"state": "s" * 4000}, "invalid_request"),
    ],
)
def test_a_wrong_request_goes_back_with_the_issuer(client, change, expected):
    back = sent_back(client.authorize(**change))
    assert (back["error"], back["iss"]) == (expected, LOCAL)


def test_a_wrong_request_sends_nobody_to_another_site_unasked(site):
    away = "https://elsewhere.example/callback"
    page = OAuthClient(site.one, redirect_uris=[away]).authorize(redirect_uri=away, code_challenge="short")
    assert page.status_code == 400
    assert "code_challenge must be" in page.text
    assert f'href="{away}?error=invalid_request' in page.text


def test_a_client_is_told_what_it_left_out(site, client):
    assert error(register(site.one, redirect_uris=None)) == (400, "invalid_redirect_uri")
    assert "x-www-form-urlencoded" in client.http.post(f"{client.base}/token", json=client.credentials).text


def test_redirects_match_exactly_but_for_a_loopback_port(site):
    cursor, web = "cursor://anysphere.cursor-mcp/oauth/callback", "https://app.example/back"
    grants = ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"]
    client = OAuthClient(site.one, redirect_uris=[cursor, web, "http://localhost/back"], grant_types=grants)
    for uri in (cursor, web, "http://localhost:50123/back"):
        answer = client.consent(client.authorize(redirect_uri=uri), key=ANA)
        assert answer.headers["location"].startswith(f"{uri}?code=")
    for uri in (
        f"{web}/x",
        "https://app.example:444/back",
        "http://localhost:1/x",
        "http://a@localhost/back",
        None,
    ):
        assert client.authorize(redirect_uri=uri).status_code == 400


@pytest.mark.parametrize(
    "metadata",
    [
        *({"redirect_uris": [it]} for it in ("javascript:alert(1)", "http://app.example/", "cursor://x/y")),
        {"redirect_uris": ["https://app.example/#x"]},
        {"redirect_uris": [REDIRECT] * 21},
        {"client_name": "n" * 201},
        {"software_id": "n" * 20_000},
        {"software_id": "n" * 100_000},
    ],
)
def test_registration_refuses(site, metadata):
    assert register(site.one, **metadata).status_code in (400, 413)


def test_parallel_refreshes_all_work_and_a_late_one_ends_the_sign_in(site, client):
    first = client.sign_in(ANA)
    both = [client, OAuthClient(site.other, client.credentials["client_id"])]
    with ThreadPoolExecutor() as threads:
        fresh = [it.json() for it in threads.map(lambda it: it.refresh(first), both * 2)]
    assert len({it["refresh_token"] for it in (first, *fresh)}) == 5
    assert {status(site.other, it) for it in (first, *fresh)} == {200}

    site.sql("UPDATE regleta_tokens SET expires_at = expires_at - 121000000 WHERE used_at IS NOT NULL")
    latest = client.refresh(fresh[0]).json()
    assert error(client.refresh(first)) == (400, "invalid_grant")
    assert site.refuses(latest)
    assert site.refuses(fresh[1])
    assert error(client.refresh(latest)) == (400, "invalid_grant")
    assert "stolen" in site.audit("admin/sign-out")[-1]


def test_an_expired_code_or_token_is_refused(site, client):
    tokens, code = client.sign_in(ANA), client.code(ANA)
    site.sql("UPDATE regleta_tokens SET expires_at = 1 WHERE kind IN ('access', 'code')")
    answer = site.one.post("tools/list", key=tokens["access_token"])
    assert 'error="invalid_token"' in answer.headers["www-authenticate"]
    assert error(client.redeem(code)) == (400, "invalid_grant")
    assert status(site.one, client.refresh(tokens).json()) == 200


def test_revoking_an_issued_key_ends_its_sign_ins(site, client):
    issued = site.one.change("keys", ADMIN, {"agent": "bo"}).json()
    tokens = client.sign_in(issued["key"])
    with listen(site.other, tokens) as stream:
        site.one.change(f"keys/{issued['id']}", ADMIN, method="DELETE").raise_for_status()
        assert ends(stream)
    assert site.refuses(tokens)
    assert error(client.refresh(tokens)) == (400, "invalid_grant")


@pytest.mark.parametrize(
    ("old", "new"), [(ANA, "another-fictional-key"), ("agents.ana", "agents.eve"), (LOCAL, URL)]
)
def test_a_change_to_the_config_ends_the_access(site, client, reload, old, new):
    tokens = client.sign_in(ANA)
    with listen(site.one, tokens) as stream:
        reload(CONFIG.replace(old, new))
        assert ends(stream)
    assert status(site.one, tokens) == 401
    assert error(client.refresh(tokens)) == (400, "invalid_grant")


def test_an_admins_token_is_for_tools_alone(site, client):
    tokens = client.sign_in(ADMIN)
    assert status(site.one, tokens) == 200
    for path in ("/admin/api/keys", "/metrics"):
        assert site.one.get(path, tokens["access_token"]).status_code == 403
        assert site.one.get(path, ADMIN).status_code == 200


def test_nonsense_is_refused_without_a_failure(site, client):
    for text in ("", "\0", "rgt_\0", "rgt_" + "é" * 64, "rgt_" + "a" * 64, "https://[", "https://a/\0"):
        assert client.redeem(text).status_code == 400
        assert client.post("/revoke", token=text).status_code in (200, 400)
        assert OAuthClient(site.one, text).authorize().status_code == 400
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x", "application/json"):
        for path in ("/token", "/revoke", "/register"):
            answer = client.http.post(client.base + path, content=b"\xff{", headers={"Content-Type": kind})
            assert answer.status_code in (400, 401)
    assert "Traceback" not in site.one.output
