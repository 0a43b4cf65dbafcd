"""The REST source through the gateway, against a backend of the tests' own. Everyone here is fictional."""

import asyncio
import json
import logging
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import anyio
import pytest

from regleta_personnel.adapters import rest
from regleta_personnel.adapters.rest import client as rest_client
from tests.support.hr_backend import EMAIL, PASSWORD, Answer, hr_backend, persona

PEOPLE = [
    persona(1, "José", "Ángel", "Muñoz", "de la Peña", "1984-03-09", curp="MUPJ84"),
    persona(2, "María del Carmen", None, "López", None, "1990-11-23T00:00:00"),
    persona(3, "Raúl", "", "Muñoz", "Gil", state="INACTIVO"),
    persona(4, "Begoña", None, "Ibáñez", "Roa", "1979-06-30"),
]
AGENTS = """
[agents.assistant]
allow = ["personnel"]
[agents.payroll]
allow = ["personnel"]
scopes = ["personnel:sensitive"]
"""


class Caller:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def ids(self, query="", **arguments):
        found = await self("search_employees", query=query, **arguments)
        return [person["id"] for person in found["items"]]


@pytest.fixture
def backend():
    with hr_backend(PEOPLE) as running:
        yield running


@pytest.fixture
def calling(connect, backend, data_dir):
    @asynccontextmanager
    async def connected(agent="payroll", password=PASSWORD, mount="", url=None):
        login = f', backend_email = "{EMAIL}", backend_password = "{password}"' if password else ""
        settings = f'settings = {{ source = "rest", backend_url = "{url or backend.url}"{login} }}'
        config = f'[mounts.personnel]\nplugin = "personnel"\nprefix = false\n{mount}\n{settings}\n{AGENTS}'
        async with connect(config, agent) as client:
            yield Caller(client)

    return connected


@pytest.fixture
async def call(calling):
    async with calling() as caller:
        yield caller


@pytest.fixture
def history(data_dir):
    def read():
        with closing(sqlite3.connect(data_dir / "personnel.db")) as database:
            return database.execute(
                "SELECT employee_id, action, agent FROM changes ORDER BY rowid"
            ).fetchall()

    return read


def instead(method, answer):
    """For `tamper`. `answer` may be a function of the true one."""

    def tamper(request, true):
        if request.method != method or "login" in request.path:
            return true
        return answer(true) if callable(answer) else answer

    return tamper


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.01)


async def test_only_what_the_backend_supports_is_listed_and_listing_asks_nothing_of_it(call, backend):
    tools = {
        tool.name: set(tool.input_schema["properties"]) for tool in (await call.client.list_tools()).tools
    }
    assert tools == {
        "get_employee": {"id"},
        "search_employees": {"query", "status", "limit", "cursor", "sort", "fields"},
        "headcount": {"query", "status", "by"},
        "statistics": {"query", "status", "by", "measure"},
        "changes": {"id", "field", "since", "limit", "cursor"},
        "create_employee": {"name", "birth_date"},
        "update_employee": {"id", "name", "birth_date", "clear", "status"},
        "deactivate_employee": {"id"},
    }
    assert backend.requests == []


async def test_only_the_backends_fields_are_choices(call):
    schemas = {tool.name: tool.input_schema["properties"] for tool in (await call.client.list_tools()).tools}
    sorts = schemas["search_employees"]["sort"]["anyOf"][0]["enum"]
    assert sorts == ["name", "-name", "birth_date", "-birth_date"]
    assert schemas["update_employee"]["clear"]["anyOf"][0]["items"]["const"] == "birth_date"


async def test_people_are_counted_and_their_ages_summed_up(call, calling):
    assert (await call("headcount"))["total"] == 3
    assert (await call("headcount", query="munoz"))["total"] == 1
    years = (await call("headcount", by="birth_year"))["groups"]
    assert sorted(group["value"] for group in years) == [1979, 1984, 1990]
    ages = await call("statistics", measure="age")
    assert ages["count"] == 3
    assert ages["max"] - ages["min"] == pytest.approx(11.4, abs=0.7)
    assert await call.error("statistics", measure="salary")
    assert "does not keep department" in await call.error("headcount", by="department")
    async with calling("assistant") as assistant:
        assert "scope" in await assistant.error("statistics", measure="age")


async def test_changes_are_those_made_here(call, calling):
    await call("update_employee", id="4", birth_date="1979-07-01")
    await call("deactivate_employee", id="2")
    assert (await call("changes"))["total"] == 2
    assert "does not keep title" in await call.error("changes", field="title")
    async with calling("assistant") as assistant:
        answer = await assistant("changes")
    assert [(each["id"], each["agent"], each["action"]) for each in answer["items"]] == [
        ("2", "payroll", "deactivated")
    ]
    assert "through this gateway" in answer["note"]


async def test_the_resource_and_the_prompt(call):
    read = await call.client.read_resource("employee://4")
    assert json.loads(read.contents[0].text)["name"] == "Begoña Ibáñez Roa"
    prompt = await call.client.get_prompt("onboarding", {"id": "4"})
    assert "Begoña Ibáñez Roa" in prompt.messages[0].content.text


async def test_the_address_defaults_to_backend_url(connect, backend, monkeypatch):
    monkeypatch.setenv("BACKEND_URL", backend.url)
    settings = f'source = "rest", backend_email = "{EMAIL}", backend_password = "{PASSWORD}"'
    async with connect(f'[mounts.personnel]\nplugin = "personnel"\nsettings = {{ {settings} }}') as client:
        assert (await Caller(client)("personnel_get_employee", id="4"))["name"] == "Begoña Ibáñez Roa"


async def test_get_always_asks_the_backend(call, backend):
    await call.ids()
    backend.people["1"]["nombre"] = "Josué"
    person = await call("get_employee", id=1)
    assert (person["name"], person["birth_date"]) == ("Josué Ángel Muñoz de la Peña", "1984-03-09")
    assert (await call("get_employee", id="3"))["status"] == "inactive"


async def test_an_unknown_id_is_named_and_never_changes_the_path(call, backend):
    for unknown in ("99", "ana", "1?x=2", "1#", "ñ 1", ".", "..", "", "1/", "a/../1", "%31", "1;a", "1\n2"):
        assert "No employee has the id" in await call.error("get_employee", id=unknown)
        assert "No employee has the id" in await call.error("deactivate_employee", id=unknown)
    asked = {request.path.removeprefix("/api/personas/") for request in backend.seen("GET")}
    assert asked == {"99", "ana", "1%3Fx%3D2", "1%23", "%C3%B1%201"}
    assert backend.seen("DELETE") == []


async def test_another_person_is_never_taken_for_the_one_asked(call, backend):
    backend.tamper = instead("GET", Answer(200, PEOPLE[0]))
    assert "No employee has the id '001'" in await call.error("deactivate_employee", id="001")


async def test_search_follows_the_directorys_rules(call):
    assert await call.ids("PENA jose") == ["1"]
    assert await call.ids("ibanez begoan") == ["4"]
    assert await call.ids("munoz") == ["1"]
    assert await call.ids("munoz", status="all") == ["1", "3"]
    assert await call.ids(sort="birth_date") == ["4", "1", "2"]
    first = await call("search_employees", limit=2)
    assert (first["total"], await call.ids(limit=2, cursor=first["next"])) == (3, ["2"])


async def test_birth_dates_are_neither_matched_nor_shown_without_the_scope(calling, backend):
    async with calling("payroll") as call:
        assert await call.ids("1984") == ["1"]
    async with calling("assistant") as call:
        assert await call.ids("1984") == []
        assert "1984" not in json.dumps(await call("update_employee", id="1", name="Muñoz, José"))
    assert backend.people["1"]["fechaNacimiento"] == "1984-03-09"
    assert not any("search" in request.query for request in backend.requests)


async def test_calls_at_once_share_one_login_and_one_reading_of_capped_pages(call, backend, monkeypatch):
    monkeypatch.setattr(rest, "MIN_TTL_SECONDS", 60)
    backend.people |= {str(n): persona(n, "Prueba") for n in range(5, 251)}
    backend.delay = 0.02
    found = await asyncio.gather(*(call("search_employees", query="pureba") for _ in range(10)))
    assert {answer["total"] for answer in found} == {246}
    assert (backend.logins, [r.query["page"] for r in backend.seen("GET")]) == (1, ["0", "1", "2"])


async def test_a_backend_that_refuses_large_pages_is_asked_for_smaller_ones(call, backend):
    backend.tamper = lambda request, true: Answer(400) if int(request.query.get("size", 0)) > 100 else true
    assert len(await call.ids()) == 3


async def test_changes_made_elsewhere_appear_once_the_list_is_old(call, backend, monkeypatch):
    monkeypatch.setattr(rest, "MAX_TTL_SECONDS", 0.1)
    assert await call.ids("ximena") == []
    backend.people["5"] = persona(5, "Ximena")
    await anyio.sleep(0.11)
    assert await call.ids("ximena") == ["5"]


async def test_nobody_is_skipped_when_the_pages_shift(call, backend):
    backend.largest_page = 2
    backend.tamper = instead("GET", lambda true: [backend.people.pop("1", None), true][1])
    assert await call.ids(status="all") == ["4", "2", "3"]


async def test_a_list_that_cannot_be_read_whole_is_refused(call, backend):
    backend.tamper = instead("GET", Answer(200, {"content": PEOPLE, "totalElements": 9}))
    assert "fewer people than" in await call.error("search_employees")
    backend.tamper = instead("GET", Answer(200, {"content": PEOPLE, "totalElements": 50_001}))
    assert "50,001 people, and search works with up to 50,000" in await call.error("search_employees")


async def test_a_slow_list_is_finished_later_and_keeps_what_was_written_meanwhile(call, backend, monkeypatch):
    monkeypatch.setattr(rest, "MIN_TTL_SECONDS", 60)
    release = threading.Event()
    backend.tamper = lambda request, true: true if not request.query or release.wait(20) else None
    with monkeypatch.context() as patch:
        patch.setattr(rest, "WAIT_SECONDS", 0.05)
        assert "still being read" in await call.error("search_employees")
    await until(lambda: backend.seen("GET"))
    await call("deactivate_employee", id="4")
    release.set()
    assert await call.ids() == ["1", "2"]
    assert len(backend.seen("GET", "/api/personas")) == 1


async def test_changes_reach_the_backend_the_search_and_the_history(call, backend, history):
    assert await call.ids("cruz") == []
    new = await call("create_employee", name="de la Cruz Sanz, Ana Sofía", birth_date="2001-02-03")
    assert (new["id"], new["name"]) == ("5", "Ana Sofía de la Cruz Sanz")
    assert backend.people["5"] == persona(5, "Ana", "Sofía", "de la Cruz", "Sanz", "2001-02-03")
    assert await call.ids("cruz") == ["5"]
    await call("update_employee", id="5", name="Ana Vidal", clear=["birth_date"])
    assert backend.people["5"] == persona(5, "Ana", None, "Vidal")
    for _ in range(2):
        assert (await call("deactivate_employee", id="5"))["status"] == "inactive"
    assert (await call.ids("vidal"), len(backend.seen("DELETE"))) == ([], 1)
    await call("update_employee", id="5", status="active")
    assert (await call.ids("vidal"), backend.people["5"]["estadoRegistro"]) == (["5"], True)
    actions = "created", "updated", "deactivated", "updated"
    assert history() == [("5", action, "payroll") for action in actions]


async def test_an_update_leaves_alone_what_it_does_not_change(call, backend):
    await call("update_employee", id="2", name="María del Carmen López", birth_date="1990-11-24")
    assert backend.people["2"] == PEOPLE[1] | {"fechaNacimiento": "1990-11-24T00:00:00"}
    await call("update_employee", id="3", status="active")
    assert backend.people["3"] == PEOPLE[2] | {"estadoRegistro": "ACTIVO"}


async def test_two_updates_of_one_person_at_once_are_both_kept(call, backend):
    backend.delay = 0.03
    await asyncio.gather(
        call("update_employee", id="1", name="José Muñoz"),
        call("update_employee", id="1", birth_date="1985-01-01"),
    )
    assert backend.people["1"] == persona(1, "José", None, "Muñoz", None, "1985-01-01", curp="MUPJ84")


async def test_a_bad_change_is_not_sent(call, backend):
    assert "future" in await call.error("create_employee", name="Ana Gil", birth_date="2999-01-01")
    assert "Surnames, Given names" in await call.error("create_employee", name="Gil, Ana, Jr.")
    assert "clear" in await call.error("update_employee", id="1", clear=["email"])
    assert backend.seen("POST", "/api/personas") == backend.seen("PUT") == []


async def test_a_reactivation_that_the_backend_ignores_is_an_error(call, backend):
    backend.tamper = instead("PUT", lambda _: backend.people["3"].update(PEOPLE[2]) or Answer(204))
    assert "left '3' inactive" in await call.error("update_employee", id="3", status="active")


async def test_a_change_that_cannot_be_recorded_is_still_reported_done(call, data_dir, caplog):
    await call("deactivate_employee", id="1")
    with closing(sqlite3.connect(data_dir / "personnel.db")) as database:
        database.execute("DROP TABLE changes")
    assert (await call("update_employee", id="4", birth_date="1979-07-01"))["birth_date"] == "1979-07-01"
    assert "'4' was updated by payroll, but the history could not record it" in caplog.text
    assert "1979" not in caplog.text


async def test_a_change_is_recorded_although_its_caller_has_left(calling, backend, history):
    release = threading.Event()
    backend.tamper = instead("DELETE", lambda true: release.wait(20) and true)
    async with calling() as call:
        leaving = asyncio.create_task(call("deactivate_employee", id="4"))
        await until(lambda: backend.seen("DELETE"))
        leaving.cancel()
        await anyio.sleep(0.1)
        release.set()
        # This waits its turn behind the first.
        await call("deactivate_employee", id="4")
        assert history() == [("4", "deactivated", "payroll")]


async def test_a_change_is_not_sent_once_its_caller_has_left(call, backend):
    release = threading.Event()
    backend.tamper = instead("GET", lambda true: release.wait(20) and true)
    leaving = asyncio.create_task(call("deactivate_employee", id="4"))
    await until(lambda: backend.seen("GET"))
    leaving.cancel()
    await anyio.sleep(0.1)
    release.set()
    assert (await call("update_employee", id="4", name="Begoña Roa"))["status"] == "active"


@pytest.mark.parametrize("fate", ["slow", None, Answer(502), Answer(201, b"Creada"), Answer(201, {})])
async def test_a_write_of_unknown_outcome_says_so_and_is_not_repeated(call, backend, monkeypatch, fate):
    assert await call.ids("ximena") == []
    backend.tamper = instead("POST", (lambda _: backend.hang()) if fate == "slow" else fate)
    with monkeypatch.context() as patch:
        patch.setattr(rest_client, "REQUEST_SECONDS", 0.5 if fate == "slow" else 10)
        assert "may have been made" in await call.error("create_employee", name="Ximena Sanz")
    assert await call.ids("ximena") == ["5"]
    assert len(backend.seen("POST", "/api/personas")) == 1


async def test_an_expired_token_is_renewed_once_for_all_and_requests_take_turns(call, backend):
    await call("get_employee", id="1")
    backend.tokens.clear()
    backend.delay = 0.03
    await asyncio.gather(
        call("create_employee", name="Ximena"), *(call("get_employee", id=1) for _ in range(20))
    )
    assert (backend.logins, len(backend.people)) == (2, 5)
    assert 1 < backend.most_at_once <= rest_client.MAX_CONCURRENCY


async def test_a_token_that_never_works_is_renewed_only_once(call, backend):
    backend.tamper = instead("GET", Answer(401))
    assert "refused its own token" in await call.error("get_employee", id="1")
    assert backend.logins == 2


@pytest.mark.parametrize(("pause", "logins"), [(30, 1), (0, 3)])
async def test_wrong_credentials_are_tried_again_only_after_a_pause(
    calling, backend, monkeypatch, pause, logins
):
    monkeypatch.setattr(rest_client, "LOGIN_BACKOFF_SECONDS", pause)
    async with calling(password="wrong-password") as call:
        for _ in range(3):
            error = await call.error("create_employee", name="Ximena")
            assert "Check backend_email and backend_password" in error
            assert "wrong-password" not in error
            assert "may have been made" not in error
    assert backend.logins == logins


async def test_with_no_email_no_login_is_tried(calling, backend):
    async with calling(password=None) as call:
        assert "Set backend_email and backend_password" in await call.error("get_employee", id="1")
        backend.needs_login = False
        assert await call.ids("lopez") == ["2"]
    assert backend.logins == 0


async def test_the_mount_starts_with_the_backend_down_and_recovers(calling, backend):
    backend.stop()
    async with calling() as call:
        assert "is down" in await call.error("search_employees")
        assert "may have been made" not in await call.error("create_employee", name="Ximena")
        backend.start()
        assert await call.ids("lopez") == ["2"]


@pytest.mark.parametrize(("module", "limit"), [(rest_client, "REQUEST_SECONDS"), (rest, "STEP_SECONDS")])
async def test_a_slow_backend_is_given_up_on(call, backend, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 0.1)
    backend.tamper = lambda *_: backend.hang()
    assert "too slow" in await call.error("get_employee", id="1")


async def test_failures_name_their_cause_and_repeat_nothing(call, backend, caplog):
    caplog.set_level(logging.DEBUG, "regleta")
    caplog.set_level(logging.DEBUG, "regleta_personnel")
    private = {"message": "Nacido el 1984-03-09"}
    for answer, cause in [
        (Answer(500, private), "failed: HTTP 500"),
        (Answer(403, private), "refused the request: HTTP 403"),
        (Answer(200, b"<html>1984-03-09</html>"), "not JSON"),
        (Answer(200, b"[" * 100_000), "not JSON"),
        (Answer(200, private), "wrong shape"),
        (Answer(200, [private]), "wrong shape"),
        (Answer(200, b" " * 10_000_001), "larger than 10 MB"),
        (Answer(200, b"1984-03-09", {"Content-Length": 99}), "connection to the HR backend broke"),
        (None, "connection to the HR backend broke"),
    ]:
        backend.tamper = instead("GET", answer)
        for error in await call.error("get_employee", id="1"), await call.error("search_employees"):
            assert cause in error
            assert not any(secret in error + caplog.text for secret in ("1984-03", PASSWORD, *backend.tokens))


async def test_a_token_that_is_no_header_is_not_repeated(call, backend):
    backend.tamper = lambda *_: Answer(200, {"token": "secret\r\nvalue"})
    assert (await call.error("get_employee", id="1")).endswith("the login gave no usable `token`.")


async def test_a_redirect_is_not_followed(call, backend):
    with hr_backend() as other:
        backend.tamper = lambda request, _: Answer(307, None, {"Location": other.url + request.path})
        assert "Set backend_url to its final address" in await call.error("get_employee", id="1")
        assert other.requests == []


async def test_a_path_in_the_url_is_kept_and_a_wrong_one_is_named(calling, backend):
    async with calling(url=f"{backend.url}/rrhh/") as call:
        assert "Check backend_url" in await call.error("get_employee", id="1")
    assert [request.path for request in backend.requests] == ["/rrhh/api/auth/login"]
