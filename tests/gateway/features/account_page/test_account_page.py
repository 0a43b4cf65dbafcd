"""`/account` and its API, over plain HTTP. `test_journeys` has them in a browser."""

import re
import sqlite3
from contextlib import closing

import httpx2
import pytest

from regleta.auth.throttle import FREE_FAILURES
from regleta.browser.sessions import MOST_PER_OWNER
from tests.support.mounting import unruly
from tests.support.processes import eventually, serving

ADMIN, ANA, BO = (f"fictional-key-of-{name}" for name in ("admin", "ana", "bo"))
TOKEN = "fictional-token-0123"
OWN = 'account = "token"\nenv = { TOKEN = "{token}" }'
CONFIG = f"""
plugins = []
data_dir = "data"
admin_key = "{ADMIN}"
agents.ana = {{ key = "{ANA}", allow = ["notes", "wiki"] }}
agents.bo = {{ key = "{BO}", allow = ["notes"] }}
agents.cy = {{ allow = ["notes"] }}
agents.anonymous = {{ allow = ["notes"] }}
{unruly("notes", more=OWN)}
{unruly("wiki", more=OWN)}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("account")
    (folder / "regleta.toml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with serving(folder) as served:
        yield served


@pytest.fixture(scope="module")
def other(served, folder):
    """A second process on the same store. Off loopback, it answers to any name."""
    with serving(folder, "--host", "0.0.0.0") as other:
        yield other


class Visitor:
    def __init__(self, served, key=None):
        self.http = httpx2.Client(base_url=served.base, trust_env=False, verify=False, follow_redirects=True)
        if key:
            self.submit("sign-in", key=key)

    def page(self):
        return self.http.get("/account").text

    def name(self):
        found = re.search(r"Signed in as <strong><bdi>(.*?)<", self.page())
        return found and found[1]

    def submit(self, action, opened=None, **fields):
        hidden = dict(re.findall(r'name="(csrf|owner)" value="(\w+)"', opened or self.page()))
        return self.http.post(f"/account/{action}", data=hidden | fields)


def states(served, key):
    page = served.get("/account", key).text
    return dict(re.findall(r'<h3><bdi>(.*?)</bdi>.*?class="badge.*?>(.*?)<', page))


def api(served, method, mount, key, **body):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return served.http.request(method, f"{served.base}/account/api/mounts/{mount}", headers=headers, **body)


def in_store(folder, sql):
    with closing(sqlite3.connect(next(folder.glob("data/regleta.*db")))) as store, store:
        return store.execute(sql).fetchall()


def test_the_api_stores_and_removes_a_token_for_its_caller_alone(served):
    answer = api(served, "PUT", "notes", ANA, json={"token": TOKEN})
    assert answer.json() == {"mount": "notes", "connected": True}
    assert api(served, "DELETE", "notes", BO).is_success
    assert states(served, ANA) == {"notes": "Connected", "wiki": "Not connected"}
    assert states(served, BO) == {"notes": "Not connected"}
    assert TOKEN not in served.get("/account", ANA).text + served.output
    assert api(served, "DELETE", "notes", ANA).json() == {"mount": "notes", "connected": False}
    assert states(served, ANA)["notes"] == "Not connected"


@pytest.mark.parametrize(
    ("method", "mount", "key", "body", "status"),
    [
        ("PUT", "notes", None, {"json": {"token": TOKEN}}, 401),
        ("PUT", "notes", "wrong", {"json": {"token": TOKEN}}, 401),
        ("PUT", "wiki", BO, {"json": {"token": TOKEN}}, 404),
        ("DELETE", "absent", BO, {}, 404),
        ("PUT", "notes", BO, {"json": {"token": 5}}, 422),
        ("PUT", "notes", BO, {"json": [TOKEN]}, 422),
        ("PUT", "notes", BO, {"json": {"token": f"{TOKEN}\r\nX-More: 1"}}, 400),
        ("PUT", "notes", BO, {"json": {"token": TOKEN * 4000}}, 413),
        ("PUT", "notes", BO, {"data": {"token": TOKEN}}, 415),
        ("GET", "notes", BO, {}, 405),
    ],
)
def test_the_api_refuses_without_repeating_the_token(served, method, mount, key, body, status):
    answer = api(served, method, mount, key, **body)
    assert answer.json()["error"]["code"] == answer.status_code == status
    assert TOKEN not in answer.text
    assert states(served, BO) == {"notes": "Not connected"}


def test_the_api_takes_no_cookie(served):
    assert Visitor(served, ANA).http.delete("/account/api/mounts/notes").status_code == 401


def test_a_connect_link_shows_each_visitor_their_own_page(served):
    said = served.call("wiki_connect", key=ANA)["result"]["content"][0]["text"]
    link = re.search(r"/account\S*", said)[0]
    assert "Your token for wiki" in Visitor(served, ANA).http.get(link).text
    assert "wiki" not in Visitor(served, BO).http.get(link).text
    assert 'name="key"' in Visitor(served).http.get(link).text


def test_anonymous_has_no_account_though_it_may_use_the_mount(served):
    visitor = Visitor(served)
    assert visitor.submit("sign-in", key="").status_code == 401
    assert visitor.submit("connect", mount="notes", token=TOKEN).status_code == 401
    assert "notes" not in visitor.page()


def test_a_session_holds_no_key_and_a_copy_ends_at_sign_out(served, folder):
    ana, copy = Visitor(served, f" {ANA}\n"), Visitor(served)
    secret = copy.http.cookies["regleta-session"] = ana.http.cookies["regleta-session"]
    assert copy.name() == "ana"
    stored = str(in_store(folder, "select * from regleta_browser_sessions"))
    assert ANA not in stored + str(ana.http.cookies)
    assert secret not in stored
    ana.submit("sign-out")
    assert (ana.name(), copy.name()) == (None, None)


def test_a_session_works_in_another_process_and_ends_with_its_key(served, other):
    issued = served.change("keys", ADMIN, {"agent": "cy"}).json()
    cy = Visitor(served, issued["key"])
    cy.http.base_url = other.base
    eventually(lambda: cy.name() == "cy")
    assert served.change(f"keys/{issued['id']}", ADMIN, method="DELETE").is_success
    eventually(lambda: cy.name() is None)


def test_forms_work_under_any_name_that_the_gateway_answers_to(other):
    visitor = Visitor(other)
    opened, visitor.http.follow_redirects = visitor.page(), False
    for origin, status in [("http://elsewhere.example.com", 403), ("http://mcp.example.com", 303)]:
        visitor.http.headers.update({"Host": "mcp.example.com", "Origin": origin})
        assert visitor.submit("sign-in", opened, key=ANA).status_code == status


def test_sessions_expire_and_are_bounded(served, folder):
    visitors = [Visitor(served, BO) for _ in range(MOST_PER_OWNER + 1)]
    assert [visitor.name() for visitor in visitors[:2]] == [None, "bo"]
    opened = visitors[1].page()
    in_store(folder, "update regleta_browser_sessions set expires_at = 1")
    assert "session has ended" in visitors[1].submit("connect", opened, mount="notes", token=TOKEN).text
    Visitor(served, ANA)
    assert in_store(folder, "select owner from regleta_browser_sessions") == [("agent:ana",)]


def test_a_tab_left_open_does_not_act_for_the_next_person(served):
    visitor = Visitor(served, ANA)
    anas_tab = visitor.page()
    visitor.submit("sign-in", key=BO)
    assert visitor.submit("connect", anas_tab, mount="notes", token=TOKEN).status_code == 409
    assert states(served, BO) == {"notes": "Not connected"}


@pytest.mark.parametrize("action", ["sign-in", "sign-out", "connect", "disconnect", "end-client"])
def test_every_form_needs_its_token(served, action):
    ana = Visitor(served, ANA)
    assert ana.submit(action, csrf="", key=BO, mount="notes", token=TOKEN).status_code == 403
    assert ana.name() == "ana"


def test_many_wrong_keys_are_slowed_and_the_right_one_still_works(served):
    visitor = Visitor(served)
    opened = visitor.page()
    for _ in range(FREE_FAILURES + 5):
        assert visitor.submit("sign-in", opened, key="wrong").status_code == 401
        if "Many wrong keys" in served.output:
            break
    assert "Many wrong keys" in served.output
    assert "Signed in as" in visitor.submit("sign-in", key=ANA).text
