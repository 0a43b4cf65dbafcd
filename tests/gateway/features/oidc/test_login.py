"""Signing in at the provider: at a real one, and at a script for faults and for others' habits."""

import json
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from sqlalchemy import select

from regleta.browser.provider import LoginRefused, Proof, ProviderUnavailable
from regleta.calls import Person
from regleta.features.oidc import issuer as issuer_module
from regleta.features.oidc import login as login_module
from regleta.features.oidc import login_state
from regleta.features.oidc.login import ProviderLogin
from regleta.settings.tables import OidcConfig
from regleta.store import Store
from regleta.store.tables import key_values
from tests.support.company_provider import CLIENT_ID, CLIENT_SECRET, company_provider
from tests.support.issuer import ScriptedIssuer, _Handler

pytestmark = pytest.mark.anyio

BROWSER = "ana's browser"
ANA = {"sub": "ana", "email": "ana@example.com", "email_verified": True, "groups": ["eng"]}


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("login") / "store.db")
    yield store
    store.close()


def login_at(provider, store, **changes):
    table = {"audience": "api", "claim": "email", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    config = OidcConfig(issuer=provider.url, **table | changes)
    return ProviderLogin(config, "http://127.0.0.1:8000/", store, b"fictional state key")


@pytest.fixture(scope="module")
def real():
    with company_provider() as provider:
        yield provider


def come_back(real, url):
    with httpx2.Client(trust_env=False) as http:
        return query_of(real.sign_in(http, url, "ana"))


async def test_any_replica_finishes_a_login_and_a_refresh_tells_of_changes(real, store):
    real.set("ana", groups=["eng", "ops"])
    first, second = login_at(real, store), login_at(real, store)
    url = await first.begin(BROWSER, "/account?é")
    back = come_back(real, url)

    assert second.carried(BROWSER, back) == "/account?é"
    proof = await second.finish(BROWSER, back)
    assert proof.person == Person(real.url, "ana", "ana@example.com", frozenset({"eng", "ops"}))

    for again in (back, come_back(real, url)):
        with pytest.raises(LoginRefused, match="has been used"):
            await first.finish(BROWSER, again)

    real.set("ana", groups=["ops"])
    renewed = await first.refresh(proof)
    assert renewed.person.groups == {"ops"}
    assert renewed.refresh_token != proof.refresh_token

    with pytest.raises(ProviderUnavailable):
        await login_at(real, store, client_secret="mistyped").refresh(renewed)
    real.remove("ana")
    with pytest.raises(LoginRefused, match="invalid_grant"):
        await first.refresh(renewed)


async def test_a_login_is_for_one_browser_one_code_and_one_provider(real, store):
    real.set("ana")
    login = login_at(real, store)
    back = come_back(real, await login.begin(BROWSER, "", offline=False))
    other = query_of(await login.begin(BROWSER, ""))["state"]

    for browser, query, problem in [
        ("another browser", back, "not begun in this browser"),
        (BROWSER, back | {"state": "é"}, "not begun in this browser"),
        (BROWSER, {}, "not begun in this browser"),
        (BROWSER, back | {"iss": "http://127.0.0.1"}, "not from the gateway's"),
        (BROWSER, {"state": back["state"], "code": back["code"]}, "not from the gateway's"),
        (BROWSER, back | {"error": "access_denied", "error_description": "Ask IT"}, "denied: Ask IT"),
        (BROWSER, back | {"state": other}, "invalid_grant"),
    ]:
        with pytest.raises(LoginRefused, match=problem):
            await login.finish(browser, query)

    proof = await login.finish(BROWSER, back)
    assert proof == Proof(Person(real.url, "ana", "ana@example.com"), None)
    with pytest.raises(LoginRefused, match="gave no refresh token"):
        await login.refresh(proof)


class _Endpoints(_Handler):
    def do_GET(self):
        if self.path == "/userinfo":
            self.reply(*self.server.userinfo)
        else:
            super().do_GET()

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.posted = form, self.headers["Authorization"]
        self.server.answering.wait(30)
        self.reply(*self.server.answer)


@pytest.fixture
def script():
    with ScriptedIssuer().running() as script:
        script.RequestHandlerClass = _Endpoints
        script.metadata["userinfo_endpoint"] = f"{script.base}/userinfo"
        script.userinfo, script.posted = (401,), None
        yield script


async def signed_in(script, login, key="first", **claims):
    script.asked = asked = query_of(await login.begin(BROWSER, ""))
    id_token = script.token(key, **ANA | {"aud": CLIENT_ID, "nonce": asked["nonce"]} | claims)
    script.answer = 200, {"access_token": "access", "id_token": id_token, "refresh_token": "lasting"}
    return await login.finish(BROWSER, {"state": asked["state"], "code": "code"})


@pytest.mark.parametrize(
    ("claims", "problem"),
    [
        ({"key": "unpublished"}, "not signed with"),
        ({"aud": "api"}, "audience is not 'regleta'"),
        ({"aud": [CLIENT_ID, "other"], "azp": "other"}, "another client"),
        ({"iss": "https://other.example.com"}, "issuer is not"),
        ({"exp": 1}, "expired"),
        ({"nonce": "other"}, "another sign-in"),
        ({"nonce": None}, "another sign-in"),
        ({"sub": None}, "no 'sub' claim"),
        ({"email": None}, "no 'email' claim"),
        ({"email_verified": False}, "Verify the email"),
    ],
)
async def test_a_wrong_id_token_is_refused(script, store, claims, problem):
    script.add_key("unpublished")
    del script.published["unpublished"]
    with pytest.raises(LoginRefused, match=problem):
        await signed_in(script, login_at(script, store), **claims)


async def test_userinfo_fills_in_what_the_id_token_leaves_out(script, store):
    login = login_at(script, store)
    assert (await signed_in(script, login, groups=None)).person.groups == set()

    script.userinfo = 200, ANA | {"groups": ["ops"], "email_verified": False}
    assert (await signed_in(script, login)).person.groups == {"eng"}
    assert (await signed_in(script, login, groups=None)).person.groups == {"ops"}
    with pytest.raises(LoginRefused, match="Verify the email"):
        await signed_in(script, login, email_verified=None)

    script.userinfo = 200, ANA | {"sub": "bo"}
    with pytest.raises(LoginRefused, match="someone else"):
        await signed_in(script, login, groups=None)

    script.userinfo = (403,)
    with pytest.raises(ProviderUnavailable):
        await signed_in(script, login, groups=None)


async def test_a_refresh_without_an_id_token_asks_userinfo(script, store):
    login = login_at(script, store)
    proof = await signed_in(script, login)
    script.answer = 200, {"access_token": "access"}
    with pytest.raises(LoginRefused, match="Sign in again"):
        await login.refresh(proof)

    script.userinfo = 200, ANA | {"groups": ["ops"]}
    assert await login.refresh(proof) == Proof(proof.person._replace(groups={"ops"}), "lasting")

    script.userinfo = 200, ANA | {"sub": "bo"}
    with pytest.raises(LoginRefused, match="someone else"):
        await login.refresh(proof)

    script.posted = None
    with pytest.raises(LoginRefused, match="another identity provider"):
        await login.refresh(proof._replace(person=proof.person._replace(issuer="https://old.example.com")))
    assert script.posted is None


@pytest.mark.parametrize(
    ("answer", "failure", "said"),
    [
        ((400, {"error": "invalid_grant", "error_description": "lasting?"}), LoginRefused, "grant: ***?"),
        ((400, {"error": "interaction_required"}), LoginRefused, "interaction_required"),
        ((401, {"error": "invalid_client", "error_description": CLIENT_SECRET}), ProviderUnavailable, "***"),
        ((503, {"error": "invalid_grant"}), ProviderUnavailable, "HTTP 503"),
        ((403, "lasting"), ProviderUnavailable, "something else"),
        ((200, {}), ProviderUnavailable, "no token"),
        ((200, {"access_token": "lasting\n"}), ProviderUnavailable, "access_token"),
        ((200, {"access_token": "lasting" * 200_000}), ProviderUnavailable, "more than"),
    ],
)
async def test_a_refusal_is_told_from_an_outage_and_neither_shows_a_secret(
    script, store, caplog, answer, failure, said
):
    script.answer = answer
    with pytest.raises(failure) as raised:
        await login_at(script, store).refresh(Proof(Person(script.url, "ana", "ana"), "lasting"))
    shown = f"{raised.value} {caplog.text}"
    assert said in shown
    assert "lasting" not in shown
    assert CLIENT_SECRET not in shown


async def test_a_provider_that_is_silent_down_or_unsafe_is_unavailable(script, store, monkeypatch, caplog):
    login = login_at(script, store)
    proof = await signed_in(script, login)
    with monkeypatch.context() as patch:
        patch.setattr(issuer_module, "FETCH_TIMEOUT", 0.05)
        script.answering.clear()
        with pytest.raises(ProviderUnavailable):
            await login.refresh(proof)
        script.answering.set()
    assert "No answer in 0.05 s" in caplog.text

    script.metadata["authorization_endpoint"] = "http://login.example.com/"
    with pytest.raises(ProviderUnavailable):
        await login_at(script, store).begin(BROWSER, "")
    assert "is not https" in caplog.text

    script.down = True
    with pytest.raises(ProviderUnavailable):
        await login_at(script, store).begin(BROWSER, "")
    assert "HTTP 502" in caplog.text


async def test_a_state_expires_and_is_then_forgotten(script, store, monkeypatch):
    login = login_at(script, store)
    monkeypatch.setattr(login_state, "LIFETIME", -1)
    with pytest.raises(LoginRefused, match="took more than"):
        await signed_in(script, login)

    old, new = login_state.Attempt("old", "", 1_000_000_000, b""), login_state.Attempt.new(b"", "")
    for attempt in (old, new):
        await store.write(attempt.spend)
    names = json.dumps(await store.read(lambda it: it.scalars(select(key_values.c.name)).all()))
    assert new.id in names
    assert "login:old" not in names


@pytest.mark.parametrize(("scope", "prompt"), [("offline_access", "consent"), ("profile", None)])
async def test_the_provider_asks_again_only_for_offline_access(script, store, scope, prompt):
    script.metadata["scopes_supported"] = ["openid", "email", scope]
    await signed_in(script, login_at(script, store))
    assert script.asked.get("prompt") == prompt


async def test_the_habits_of_entra(script, store):
    del script.metadata["code_challenge_methods_supported"]
    script.metadata |= {
        "cloud_instance_name": "microsoftonline.com",
        "scopes_supported": ["openid", "profile", "email", "offline_access"],
    }
    login = login_at(script, store, claim="preferred_username", groups_claim="roles")
    proof = await signed_in(script, login, preferred_username="ana@example.com", roles=["sales"])

    assert proof.person.groups == {"sales"}
    assert script.asked["code_challenge_method"] == "S256"
    assert not {"resource", "prompt"} & script.asked.keys()
    await login.refresh(proof)
    assert script.posted[0]["scope"] == script.asked["scope"] == "openid profile offline_access"

    overage = await signed_in(script, login_at(script, store), groups=None, _claim_names={"groups": "src1"})
    assert "app roles" in overage.person.groups_problem


async def test_the_habits_of_google(script, store, monkeypatch):
    monkeypatch.setattr(login_module, "GOOGLE", script.url)
    script.metadata["scopes_supported"] = ["openid", "email", "profile"]
    login = login_at(script, store)

    assert (await signed_in(script, login, hd="example.com")).person.name == "ana@example.com"
    assert (
        script.asked.items()
        >= {"scope": "openid email", "access_type": "offline", "prompt": "consent"}.items()
    )
    with pytest.raises(LoginRefused, match="private Google account"):
        await signed_in(script, login)
    with pytest.raises(LoginRefused, match=r"not one of example\.com"):
        await signed_in(script, login_at(script, store, hosted_domain="example.com"), hd="example.org")
    assert script.asked["hd"] == "example.com"


@pytest.mark.parametrize("secret", [CLIENT_SECRET, None])
async def test_a_provider_without_basic_gets_the_client_in_the_form(script, store, secret):
    script.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post", "none"]
    await signed_in(script, login_at(script, store, client_secret=secret))
    form, header = script.posted
    assert (form["client_id"], form.get("client_secret"), header) == (CLIENT_ID, secret, None)
