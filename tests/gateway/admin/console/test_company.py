"""The console as a company runs it: a provider, two replicas on PostgreSQL and Redis, and nginx with TLS."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect

from tests.gateway.admin.console.browsing import ADMIN_KEY
from tests.support import nginx
from tests.support.company_provider import company_provider
from tests.support.mounting import free_port, when_ready
from tests.support.oauth_client import OAuthClient, sent_back
from tests.support.postgres import throwaway_postgres
from tests.support.processes import eventually, serving
from tests.support.redis_server import throwaway_redis

BOT_KEY = "fictional-key-of-the-bot"
CONFIG = f"""
plugins = ["template"]
admin_key = "{ADMIN_KEY}"
secret_key = "fictional-0123456789-abcdefghij"
trusted_proxies = ["{nginx.ADDRESS}"]
mounts.wiki = {{ command = "never-started", account = "token", env.TOKEN = "{{token}}" }}
groups.ops.admin = true
groups.leads.approves = ["template_sumar"]
groups.temps.approves = ["template_greet"]
groups.staff.allow = ["wiki"]

[agents.bot]
key = "{BOT_KEY}"
allow = ["template"]
approve = ["template_sumar"]
approval_wait = 60
redact = ["emails"]
max_result = 20000
arguments.template_greet.name = ["A*"]
"""
GROUPS = {"ana": "ops", "leo": "leads", "tim": "temps", "sam": "staff"}


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    port, folders = free_port(), [tmp_path_factory.mktemp("replica") for _ in range(2)]
    url = f"https://127.0.0.1:{port}"
    with ExitStack() as running:
        provider = running.enter_context(company_provider(f"{url}/oidc/callback"))
        for login, group in GROUPS.items():
            provider.set(login, groups=[group])
        shared = {
            "REGLETA_PUBLIC_URL": url,
            "REGLETA_DATABASE_URL": running.enter_context(throwaway_postgres()).create("SELECT 1"),
            "REGLETA_REDIS_URL": running.enter_context(throwaway_redis()).url(),
        }
        replicas = []
        for folder in folders:
            (folder / "regleta.toml").write_text(CONFIG + provider.table)
            replicas.append(
                running.enter_context(serving(folder, env=shared | {"XDG_DATA_HOME": str(folder)}))
            )
        for replica in replicas:
            when_ready(replica, "template", key=ADMIN_KEY)
        certificate = running.enter_context(nginx.tls_proxy(tmp_path_factory.mktemp("nginx"), port, replicas))
        trust = ssl.create_default_context(cafile=certificate)
        http = running.enter_context(httpx2.Client(verify=trust, timeout=90, trust_env=False))
        front = replace(replicas[0], base=url, http=http)
        yield SimpleNamespace(front=front, replicas=replicas, folders=folders, provider=provider)


@pytest.fixture
def signed_in(company, tab_on):
    """`signed_in(login, route)` follows a link, as a webhook writes it, in a browser of that person's own."""

    def follow(login, route):
        tab = tab_on(company.front, ignore_https_errors=True)
        tab.expected_faults += [company.provider.url, "404 (Not Found)"]  # The provider has no favicon.
        tab.page.goto(f"{company.front.base}/admin/#/{route}")
        tab.press("Sign in with your company")
        tab.page.locator("[name=login]").fill(login)
        tab.page.locator("[name=password]").fill("any")
        tab.press("Sign-in")
        tab.press("Continue")
        expect(tab.page.get_by_role("navigation")).to_be_visible()
        assert tab.page.url == f"{company.front.base}/admin#/{route}"
        return tab

    return follow


def test_an_approver_follows_a_link_and_an_admin_reads_what_they_did(company, signed_in):
    front = company.front
    with ThreadPoolExecutor() as background:
        call = background.submit(front.call, "template_sumar", {"a": 2, "b": 3}, BOT_KEY)
        leo = signed_in("leo", "approvals")
        expect(leo.page.get_by_role("navigation").get_by_role("link")).to_have_text(["Approvals1 waiting"])
        leo.page.get_by_role("button", name="Approve").click()
        assert "5" in call.result()["result"]["content"][0]["text"]
    token = leo.page.evaluate("sessionStorage.getItem('regleta.key')")
    leo.press("Sign out")
    eventually(lambda: all(it.get("/admin/api/session", token).status_code == 401 for it in company.replicas))

    ana = signed_in("ana", "audit?agent=leo%40example.com")
    expect(ana.page.get_by_role("main")).to_contain_text("admin/approvals/approve")
    rows = front.items("audit?agent=leo@example.com", ADMIN_KEY)
    assert [(row["method"], row["outcome"], row["address"]) for row in reversed(rows)] == [
        (f"admin/{change}", "ok", "127.0.0.1") for change in ("sign-in", "approvals/approve", "sign-out")
    ]

    ana.link("Agents").click()
    for text in ("template_greet: name is A*", "Redactsemail", "past 20,000 bytes", "approval60 s"):
        expect(ana.region("bot")).to_contain_text(text)
    expect(ana.region("Group leads")).to_contain_text("Approvestemplate_sumar")
    ana.link("Overview").click()
    expect(ana.page.locator(".mount", has_text="wiki")).to_contain_text("each person's own account")

    client = OAuthClient(front)
    at_provider = client.consent(client.authorize()).headers["location"]
    back = front.http.get(company.provider.sign_in(front.http, at_provider, "sam"))
    access = client.redeem(sent_back(back)["code"]).json()["access_token"]
    bearer = {"Authorization": f"Bearer {access}"}
    front.http.put(f"{front.base}/account/api/mounts/wiki", json={"token": "fictional"}, headers=bearer)
    ana.link("People").click()
    expect(ana.page.get_by_role("row")).to_contain_text(["Person", "ana@example.com", "sam@example.com"])
    ana.page.get_by_label("Search").fill("SAM")
    expect(ana.page.get_by_role("row")).to_have_count(2)
    expect(ana.page.get_by_role("row").last).to_contain_text("wiki connected")
    ana.check_appearance()
    ana.press("Remove sam@example.com")
    ana.press("Remove")
    expect(ana.page.get_by_text("Nobody matches")).to_be_visible()
    eventually(lambda: all(it.post("tools/list", key=access).status_code == 401 for it in company.replicas))


def back_from_provider(company, login, to=""):
    http = company.front.http
    http.cookies.clear()
    begun = http.get(f"{company.front.base}/admin/sign-in", params={"to": to})
    return http.get(company.provider.sign_in(http, begun.headers["location"], login))


def claim(company, **headers):
    front = company.front
    return front.http.post(f"{front.base}/admin/session", headers={"Origin": front.base} | headers)


def test_a_session_is_handed_over_once_and_only_to_the_console(company):
    front = company.front
    back = back_from_provider(company, "ana", to="//elsewhere.example/\r\n")
    assert back.headers["location"] == "/admin?signed-in#//elsewhere.example/%0D%0A"
    cookie = back.headers["set-cookie"].partition(";")[0]
    assert front.get("/admin/api/session").status_code == 401
    assert claim(company, Origin="http://localhost:8000").status_code == 403
    token = claim(company).json()["token"]
    assert claim(company, Cookie=cookie).status_code == 401

    assert front.get("/admin/api/session", token).json()["admin"]
    assert front.post("tools/list", key=token).status_code == 401
    assert front.get("/account", token).status_code == 401
    assert "ana@" not in front.get("/account", headers={"Cookie": f"__Host-regleta-session={token}"}).text

    [ana] = front.items("people?search=ana@", token)
    assert front.change("people/remove", ADMIN_KEY, {"identity": ana["identity"]}).is_success
    assert [it.get("/admin/api/session", token).status_code for it in company.replicas] == [401, 401]


def test_only_admins_and_approvers_get_a_session_and_it_ends_with_the_grant(company):
    front = company.front
    refused = back_from_provider(company, "sam")
    assert (refused.status_code, claim(company).status_code) == (403, 401)
    assert "neither an admin nor an approver" in refused.text

    back_from_provider(company, "tim")
    token = claim(company).json()["token"]
    assert front.get("/admin/api/approvals", token).status_code == 200
    assert front.get("/admin/api/people", token).status_code == 403
    for folder in company.folders:
        config = folder / "regleta.toml"
        config.write_text(config.read_text().replace("temps.approves", "temps.allow"))
    assert front.change("reload", ADMIN_KEY).is_success
    eventually(
        lambda: all(it.get("/admin/api/approvals", token).status_code == 401 for it in company.replicas)
    )
