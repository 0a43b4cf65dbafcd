import asyncio
import re
import sys
import time
from pathlib import Path

import httpx2
import jwt
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth, ClientCredentialsAuth

from regleta.auth.authentication import InvalidToken
from regleta.errors import ConfigError
from regleta.features.oidc import issuer as issuer_module
from regleta.features.oidc import tokens as tokens_module
from regleta.features.oidc.tokens import LEEWAY, IssuerUnavailable, Tokens
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.settings.tables import OidcConfig
from tests.support.clients import ERAS, tool_names, until
from tests.support.issuer import AUDIENCE, scripted_issuer
from tests.support.processes import eventually

WELL_KNOWN = "/.well-known/oauth-protected-resource"
# The real command, with seconds where an issuer's keys are kept for minutes.
HURRIED = (
    sys.executable,
    "-c",
    "from regleta.features.oidc import issuer; issuer.COOL_DOWN = issuer.MAX_AGE = 0.1\n"
    "from regleta.cli import main; main()",
)


@pytest.fixture
def issuer():
    with scripted_issuer() as running:
        yield running


@pytest.fixture
def config(issuer, probe):
    def text(audience=AUDIENCE, claim="sub"):
        return f"""{probe}
        agents.reader.allow = ["probe_whoami", "probe_wait", "probe_echo"]
        agents.ops.admin = true
        oidc = {{ issuer = "{issuer.url}", audience = "{audience}", claim = "{claim}" }}
        """

    return text


@pytest.fixture
def tokens(issuer):
    return Tokens(OidcConfig(issuer=issuer.url, audience=AUDIENCE))


@pytest.fixture
def no_cool_down(monkeypatch):
    monkeypatch.setattr(issuer_module, "COOL_DOWN", -1)


def status(served, token):
    return served.post("tools/list", key=token).status_code


def listen(served, token):
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    params = {
        "notifications": {"toolsListChanged": True},
        "_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()},
    }
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "subscriptions/listen"}
    return served.http.stream(
        "POST",
        served.url,
        json={"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params},
        headers=headers | {"Authorization": f"Bearer {token}"},
    )


def ends(stream):
    """A stream that stays open sends keep-alives, and so never times out."""
    deadline = time.monotonic() + 10
    return stream.status_code == 200 and all(time.monotonic() < deadline for _ in stream.iter_raw())


async def test_the_sdks_oauth_clients_find_the_issuer_and_become_an_agent(serve, issuer, config):
    async def consent(url):
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            await browser.get(url)

    served = serve(config())
    service = ClientCredentialsAuth(
        served.url, issuer=issuer.url, client_id="reader", client_secret="secret", scopes=[]
    )
    for auth in (service, BrowserAuth("A test", open_url=consent)):
        for era in ERAS:
            async with Client(served.url, auth=auth, mode=era) as client:
                assert sorted(await tool_names(client)) == ["probe_echo", "probe_wait", "probe_whoami"]
                assert (await client.call_tool("whoami")).structured_content["name"] == "reader"
    assert (issuer.resources, issuer.fetches) == ([served.url] * 2, 1)


def test_each_mcp_url_has_metadata_about_itself(serve, issuer, config):
    served = serve('allowed_hosts = ["mcp.example.com"]\n' + config())
    for address, headers in ((served.base, {}), ("https://mcp.example.com", {"Host": "mcp.example.com"})):
        for path in ("/mcp", "/mcp/", ""):
            refused = served.http.post(served.base + path, headers=headers)
            challenge = f'Bearer realm="regleta", resource_metadata="{address}{WELL_KNOWN}{path}"'
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, challenge)
            assert served.get(WELL_KNOWN + path, "a-stale-key", headers).json() == {
                "resource": address + path,
                "authorization_servers": [issuer.url],
                "bearer_methods_supported": ["header"],
            }
    assert served.get(WELL_KNOWN, headers={"Host": "other.example.com"}).status_code == 421
    odd = {"Host": 'mcp.example.com:", scope="x'}
    assert served.get(WELL_KNOWN, headers=odd).status_code == 400
    assert served.get("/mcp", headers=odd).headers["WWW-Authenticate"] == 'Bearer realm="regleta"'


def test_an_audience_that_is_the_gateways_url_is_the_resource(serve, config):
    served = serve(config("https://example.com/tools/mcp"))
    assert served.get(f"{WELL_KNOWN}/mcp").json()["resource"] == "https://example.com/tools/mcp"
    challenge = served.post("tools/list").headers["WWW-Authenticate"]
    assert challenge.endswith(f'"https://example.com/tools{WELL_KNOWN}/mcp"')


def test_a_refusal_says_why_and_no_token_is_kept(serve, issuer, config):
    served = serve('log_level = "debug"\naudit_arguments = ["*"]\nagents.anonymous = {}\n' + config())
    now, good = time.time(), issuer.token()
    head, claims, signature = good.split(".")
    unsigned = jwt.decode(good, options={"verify_signature": False})
    refused = {
        issuer.token(exp=now - 60): (401, "has expired"),
        issuer.token(exp=None): (401, "no 'exp' claim"),
        issuer.token(exp=float("inf")): (401, "well-formed"),
        issuer.token(nbf=now + 120): (401, "not valid yet"),
        issuer.token(iss=issuer.base): (401, "issuer is not"),
        issuer.token(iss=None): (401, "no 'iss' claim"),
        issuer.token(aud="another"): (401, "audience is not"),
        issuer.token(aud=None): (401, "no 'aud' claim"),
        issuer.token(sub=None): (401, "no 'sub' claim"),
        issuer.token(padding="x" * 20_000): (401, "longer than"),
        issuer.token(headers={"kid": "unknown"}): (401, "not signed"),
        f"{head}.{issuer.token(sub='ops').split('.')[1]}.{signature}": (401, "not signed"),
        f"{head}.{claims}.": (401, "not signed"),
        jwt.encode(unsigned, None, "none"): (401, "algorithm"),
        jwt.encode(unsigned, issuer.published["first"]["x"], "HS256", {"kid": "first"}): (401, "algorithm"),
        "eyJ.eyJ.x": (401, "well-formed"),
        "opaque-token": (401, "must be a JWT"),
        **{issuer.token(sub=name): (403, f"{name!r}, is not") for name in ("nobody", "admin", "anonymous")},
    }
    for token, (code, why) in refused.items():
        response = served.post("tools/list", key=token)
        assert (response.status_code, why in response.text, token in response.text) == (code, True, False), (
            why
        )
        assert ('error="invalid_token"' in response.headers.get("WWW-Authenticate", "")) == (code == 401)
    assert status(served, issuer.token(nbf=now + 5, exp=now - 5)) == 200
    assert served.get("/admin/api/audit", good).status_code == 403

    served.call("probe_echo", {"value": f"Bearer%20{good}"}, good)
    served.call(good, key=good)
    ops = issuer.token(sub="ops")
    eventually(lambda: "Bearer%20***" in served.get("/admin/api/audit", ops).text)
    assert [row["credential"] for row in served.items("audit?name=probe_echo", ops)] == ["token"]
    served.process.terminate()
    served.process.wait(15)
    kept = b"".join(file.read_bytes() for file in Path(".regleta").rglob("*") if file.is_file())
    assert claims.encode() not in kept + served.output.encode()


def test_only_what_has_a_tokens_form_is_masked(issuer):
    plain = "keyJournal.example.com " + "eyJ" * 100_000
    assert Secrets().mask(f"{plain} '{issuer.token()}'") == f"{plain} '***'"


async def test_expiry_ends_streams_and_calls_without_inviting_a_repeat(serve, issuer, config):
    served = serve(config())
    assert status(served, issuer.token()) == 200
    token = issuer.token(exp=int(time.time()) - LEEWAY + 3)
    with listen(served, token) as stream:
        cut = served.post("tools/call", {"name": "probe_wait", "arguments": {"seconds": 20}}, token)
        assert (cut.status_code, "may have had its effect" in cut.text) == (403, True)
        assert ends(stream)
    assert status(served, token) == 401


def test_keys_rotate_under_a_running_gateway(serve, issuer, config):
    served, old = serve(config(), command=HURRIED), issuer.token()
    with listen(served, old) as stream:
        issuer.add_key("second")
        eventually(lambda: status(served, issuer.token("second")) == 200)
        assert status(served, old) == 200
        del issuer.published["first"]
        assert ends(stream)
    assert (status(served, old), status(served, issuer.token("second"))) == (401, 200)


def test_the_gateway_starts_and_takes_keys_while_the_issuer_is_down(serve, issuer, config):
    issuer.down = True
    served = serve('admin_key = "admin-key"\n' + config(), command=HURRIED)
    refused = served.post("tools/list", key=issuer.token())
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
    assert status(served, "admin-key") == served.get("/ready", issuer.token()).status_code == 200
    issuer.down = False
    eventually(lambda: status(served, issuer.token()) == 200)
    # It may come up between two requests of one fetch, which then fails for another cause.
    causes = re.findall("Cannot fetch the keys.*", served.output)
    assert len(causes) == len(set(causes)) > 0


def test_a_reload_applies_the_table_and_an_issuer_closes_the_gateway_for_good(
    serve, configure, regleta, issuer, config, probe
):
    served, ops = serve(config()), issuer.token(sub="ops", team="ops")
    person = issuer.token(team="nobody")
    assert (status(served, None), status(served, person)) == (401, 200)

    issuer.down = True
    assert served.change("reload", ops).status_code == status(served, issuer.token()) == 200
    issuer.down = False

    with listen(served, person) as stream:
        configure(config().replace("agents.reader", "agents.writer"))
        assert served.change("reload", ops).status_code == 200
        assert ends(stream)
    with listen(served, ops) as stream:
        configure(config(claim="team"))
        assert served.change("reload", ops).status_code == 200
        assert ends(stream)
    tried = (person, issuer.token(team="reader"), issuer.token(team=["reader"]))
    assert [status(served, token) for token in tried] == [403, 200, 401]

    configure(probe + "agents.anonymous = {}")
    assert served.change("reload", ops).status_code == 200
    assert (status(served, ops), served.get(WELL_KNOWN).status_code) == (401, 404)
    configure(probe)
    assert "it has had keys before" in regleta("serve", "--port", "0").stderr


@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "ES256", "EdDSA"])
async def test_a_token_finds_its_key_with_or_without_a_kid(issuer, tokens, algorithm):
    for other in ("RS256", "EdDSA"):
        issuer.add_key(other, other)
    issuer.published |= {"secret": {"kty": "oct", "k": "AAAA"}, "broken": {"kty": "RSA"}, "junk": 7}
    issuer.add_key("signer", algorithm)
    for headers in (None, {}):
        assert (await tokens.verify(issuer.token("signer", headers))).person.name == "reader"


@pytest.mark.parametrize("purpose", [{"use": "enc"}, {"alg": "ES384"}])
async def test_a_key_serves_only_its_stated_purpose(issuer, tokens, purpose):
    issuer.published["first"] |= purpose
    with pytest.raises(InvalidToken, match="not signed"):
        await tokens.verify(issuer.token())


async def test_an_issuer_may_publish_only_oauth_metadata(issuer, tokens):
    issuer.metadata_path = "/.well-known/oauth-authorization-server/team"
    assert (await tokens.verify(issuer.token())).person.name == "reader"


async def test_a_crowd_and_unknown_kids_cost_the_issuer_one_fetch(issuer, tokens, monkeypatch):
    monkeypatch.setattr(issuer_module, "COOL_DOWN", 60)
    await asyncio.gather(*(tokens.verify(issuer.token()) for _ in range(20)))
    issuer.add_key("second")
    for _ in range(20):
        with pytest.raises(InvalidToken, match="not signed"):
            await tokens.verify(issuer.token("second"))
    assert issuer.fetches == 1
    monkeypatch.setattr(issuer_module, "COOL_DOWN", -1)
    assert (await tokens.verify(issuer.token("second"))).key.kid == "second"


async def test_the_tokens_in_use_are_checked_once(issuer, tokens, monkeypatch):
    monkeypatch.setattr(tokens_module, "REMEMBERED", 2)
    busy, idle = issuer.token(jti="busy"), issuer.token(jti="idle")
    first = {token: await tokens.verify(token) for token in (busy, idle)}
    for number in range(3):
        assert await tokens.verify(busy) is first[busy]
        await tokens.verify(issuer.token(jti=str(number)))
    assert await tokens.verify(idle) is not first[idle]


async def test_the_last_keys_outlive_an_outage_for_a_while(issuer, tokens, monkeypatch, no_cool_down):
    await tokens.verify(known := issuer.token())
    issuer.down = True
    monkeypatch.setattr(issuer_module, "MAX_AGE", -1)
    tokens.issuer.keep_fresh()
    await until(lambda: tokens.issuer.problem)
    assert (await tokens.verify(issuer.token(jti="new"))).person.name == "reader"
    monkeypatch.setattr(issuer_module, "KEPT_IN_AN_OUTAGE", 0)
    with pytest.raises(IssuerUnavailable):
        await tokens.verify(known)


@pytest.mark.parametrize(
    ("fault", "logged"),
    [
        (lambda issuer: issuer.metadata.update(issuer=issuer.url + "/"), "oidc.issuer must be the same"),
        (lambda issuer: issuer.metadata.update(jwks_uri="http://keys.invalid/"), "is not https"),
        (lambda issuer: issuer.metadata.pop("jwks_uri"), "jwks_uri: Field required"),
        (lambda issuer: issuer.published.update(huge="x" * 2_000_000), "more than 1048576 bytes"),
        (lambda issuer: issuer.answering.clear(), "No answer in"),
    ],
)
async def test_an_issuers_fault_is_named_in_the_log(issuer, tokens, monkeypatch, caplog, fault, logged):
    fault(issuer)
    if not issuer.answering.is_set():
        monkeypatch.setattr(issuer_module, "FETCH_TIMEOUT", 0.1)
    with pytest.raises(IssuerUnavailable):
        await tokens.verify(issuer.token())
    assert logged in caplog.text


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('issuer = "http://id.example.com", audience = "a"', "must start with https://"),
        ('issuer = "https://id.example.com/.well-known/openid-configuration", audience = "a"', "iss claim"),
        ('issuer = "https://id.example.com"', "oidc.audience is required"),
        ('issuer = "https://id.example.com", audiance = "a"', "Did you mean 'audience'"),
    ],
)
def test_a_wrong_table_is_explained(configure, table, problem):
    configure(f"oidc = {{ {table} }}")
    with pytest.raises(ConfigError, match=problem):
        load_settings()


ACCESS_TOKENS = {
    "Entra": ("JWT", {"scp": "mcp", "azp": "app", "tid": "tenant", "uti": "u", "ver": "2.0"}),
    "Entra, for an application": ("JWT", {"roles": ["mcp"], "idtyp": "app"}),
    "Azure AD B2C": ("JWT", {"scp": "mcp", "nonce": "n"}),
    "Okta": (None, {"jti": "AT.1", "cid": "app", "scp": ["openid"], "auth_time": 1}),
    "Okta's own type": ("application/okta-internal-at+jwt", {}),
    "Keycloak": ("JWT", {"typ": "Bearer", "nonce": "n", "sid": "s", "acr": "1"}),
    "Auth0": ("JWT", {"azp": "app", "gty": "client-credentials", "scope": "mcp"}),
    "Google, for a service account": ("JWT", {"azp": "1", "email": "a@example.com", "email_verified": True}),
    "RFC 9068": ("application/AT+JWT", {"client_id": "app", "nonce": "n"}),
}
OTHER_TOKENS = [
    ("JWT", {"nonce": "n"}, "an ID token"),
    ("JWT", {"at_hash": "h"}, "an ID token"),
    (None, {"c_hash": "h", "scope": "openid"}, "an ID token"),
    ("JWT", {"typ": "ID"}, "an ID token"),
    ("JWT", {"token_use": "id"}, "an ID token"),
    ("JWT", {"typ": "Refresh", "scope": "mcp"}, "a refresh token"),
    ("JWT", {"events": {"http://schemas.openid.net/event/backchannel-logout": {}}}, "a logout token"),
    ("logout+jwt", {}, "'logout.jwt'"),
    ("application/secevent+JWT", {}, "secevent"),
    ("oauth-id-jag+jwt", {"scope": "mcp"}, "id-jag"),
    ("at+jwt", {"cnf": {"jkt": "thumbprint"}}, "DPoP"),
    ("JWT", {"cnf": {"x5t#S256": "thumbprint"}}, "certificate"),
]


async def test_only_a_bearer_access_token_is_taken(issuer, tokens):
    for provider, (media_type, claims) in ACCESS_TOKENS.items():
        verified = await tokens.verify(issuer.token(headers={"typ": media_type}, **claims))
        assert verified.person.name == "reader", provider
    for media_type, claims, why in OTHER_TOKENS:
        with pytest.raises(InvalidToken, match=why):
            await tokens.verify(issuer.token(headers={"typ": media_type}, **claims))


async def test_an_unverified_email_names_no_agent(issuer, tokens):
    by_email = Tokens(OidcConfig(issuer=issuer.url, audience=AUDIENCE, claim="email"))
    for flag in (True, "true", None):
        verified = await by_email.verify(issuer.token(email="ana@example.com", email_verified=flag))
        assert verified.person.name == "ana@example.com"
    for flag in (False, "false", "False", 0):
        token = issuer.token(email="ana@example.com", email_verified=flag)
        with pytest.raises(InvalidToken, match="'email_verified' claim is not true"):
            await by_email.verify(token)
        assert (await tokens.verify(token)).person.name == "reader"
