"""The account page in Chromium, with a real provider and an upstream that takes OAuth."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.gateway.admin.console.conftest import browser, tab_on  # noqa: F401
from tests.support.company_provider import company_provider
from tests.support.mounting import free_port, http_mount
from tests.support.oauth_client import OAuthClient, sent_back
from tests.support.oauth_upstream import oauth_upstream
from tests.support.processes import eventually, serving

ADMIN, BOT = "fictional-key-of-admin", "fictional-key-of-bot"
MARKUP = '<b class="injected">Desk</b>'


class Company:
    def __init__(self, running, folder):
        self.provider = running.enter_context(company_provider())
        self.upstream = running.enter_context(oauth_upstream())
        self.provider.set("ana", groups=["sales"])
        self.provider.set("eve", groups=["visitors"])
        port = free_port()
        self.config = folder / "regleta.toml"
        self.config.write_text(
            f'plugins = []\npublic_url = "http://127.0.0.1:{port}"\nadmin_key = "{ADMIN}"\n'
            f'agents.bot = {{ key = "{BOT}", allow = ["crm", "notes"] }}\n'
            'groups.sales.allow = ["crm", "notes"]\n'
            + self.provider.table
            + http_mount("crm", self.upstream.url, 'account = "oauth"')
            + http_mount("notes", self.upstream.url, 'account = "token"')
            + http_mount("payroll", self.upstream.url, 'account = "token"')
        )
        self.served = running.enter_context(serving(folder, "--port", str(port)))

    def sign_in_client(self, login):
        client, http = OAuthClient(self.served, client_name=MARKUP), self.served.http
        at_provider = client.consent(client.authorize()).headers["location"]
        code = sent_back(http.get(self.provider.sign_in(http, at_provider, login)))["code"]
        return client.redeem(code).json()["access_token"]


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with ExitStack() as running:
        yield Company(running, tmp_path_factory.mktemp("company"))


@pytest.fixture
def visit(company, tab_on):  # noqa: F811
    def opened():
        tab = tab_on(company.served)
        tab.expected_faults += [company.provider.url, company.upstream.base, "status of 40"]
        tab.page.goto(f"{company.served.base}/account")
        return tab

    return opened


def by_provider(tab, login):
    tab.press("Sign in with your company")
    tab.page.locator("[name=login]").fill(login)
    tab.page.locator("[name=password]").fill("any")
    tab.press("Sign-in")
    tab.press("Continue")


def by_key(tab, key):
    tab.page.get_by_text("I have a key").click()
    tab.page.get_by_label("Your key").fill(key)
    tab.page.keyboard.press("Enter")


def card(tab, name):
    return tab.page.get_by_role("article").filter(has=tab.page.get_by_role("heading", name=name))


def test_a_person_connects_and_ends_their_accounts_and_clients(company, visit):
    served, token = company.served, company.sign_in_client("ana")
    tab = visit()
    by_provider(tab, "ana")
    expect(tab.page.get_by_text("Signed in as ana@example.com")).to_be_visible()
    expect(tab.page.get_by_role("heading", level=3)).to_have_text(["crm", "notes", MARKUP])

    tab.press("Connect crm")
    expect(card(tab, "crm").get_by_text("Connected", exact=True)).to_be_visible()
    tab.page.get_by_label("Your token for notes").fill("two words")
    tab.press("Connect notes")
    expect(tab.page.get_by_role("alert")).to_contain_text("one word")
    tab.check_appearance()
    tab.page.get_by_label("Your token for notes").fill(pasted := company.upstream.issue("ana"))
    tab.press("Connect notes")
    expect(card(tab, "notes").get_by_text("Connected", exact=True)).to_be_visible()
    assert pasted not in tab.page.content()
    said = [served.call(f"{mount}_whoami", key=token)["result"]["content"] for mount in ("crm", "notes")]
    assert [content[0]["text"] for content in said] == ["alice", "ana"]
    tab.press("Disconnect crm")
    expect(card(tab, "crm")).to_contain_text("Not connected")

    assert "ana@example.com" in served.get("/account", token).text
    tab.press(f"End access for {MARKUP}")
    expect(tab.page.get_by_text("No client is signed in as you.")).to_be_visible()
    eventually(lambda: served.post("tools/list", key=token).status_code == 401)

    with_group = company.config.read_text()
    company.config.write_text(with_group.replace("groups.sales", "groups.other"))
    assert served.change("reload", ADMIN).is_success
    tab.page.reload()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Sign in")
    company.config.write_text(with_group)
    assert served.change("reload", ADMIN).is_success


def test_someone_with_no_grant_is_told_so_and_a_key_works_beside_the_provider(visit):
    tab = visit()
    by_provider(tab, "eve")
    expect(tab.page.get_by_role("alert")).to_contain_text("eve@example.com, who has no access")
    tab.page.get_by_role("link", name="Go to your account").click()
    by_key(tab, "wrong")
    expect(tab.page.get_by_role("alert")).to_have_text("The key is not valid.")
    tab.check_appearance()
    tab.page.get_by_label("Your key").fill(BOT)
    tab.press("Sign in with your key")
    tab.press("Sign out")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_a_link_to_the_upstream_connects_nothing_for_whoever_else_is_sent_it(company, visit):
    sender, other = visit(), visit()
    by_key(sender, BOT)
    form = card(sender, "crm").locator("form").evaluate("form => Object.fromEntries(new FormData(form))")
    begun = sender.page.request.post(f"{company.served.base}/account/connect", form=form, max_redirects=0)
    link = begun.headers["location"]

    other.page.goto(link)
    expect(other.page.get_by_role("alert")).to_contain_text("Nothing was connected")
    by_key(other, ADMIN)
    expect(other.page.get_by_text("Signed in as admin")).to_be_visible()
    other.page.goto(link)
    expect(other.page.get_by_role("alert")).to_contain_text("A different user started")
    expect(card(other, "crm")).to_contain_text("Not connected")
    sender.page.reload()
    expect(card(sender, "crm")).to_contain_text("Not connected")
