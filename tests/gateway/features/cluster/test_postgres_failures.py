"""A gateway in this process, whose store is wrongly named, busy or away."""

import asyncio
import sys
import threading
import time
from contextlib import contextmanager

import httpx2
import pytest

from regleta.admin import queries
from regleta.admin.queries import Paging
from regleta.app.gateway import Gateway
from regleta.auth.authentication import CannotCheck
from regleta.errors import RegletaError
from regleta.masking import Secrets
from regleta.mounts.listing import Kind
from regleta.runtime import sync
from regleta.settings import load_settings
from regleta.store import kv as revisions
from regleta.transports.http import AuthMiddleware
from tests.support.clients import until

ODD_NAMES = """
import secrets
from mcp.server.mcpserver import MCPServer

LONG = secrets.token_hex(4000)

def regleta_server():
    server = MCPServer("odd", log_level=None)
    for name in ("a\\x00b", LONG):
        server.add_tool(lambda: "done", name=name)
    return server
"""


def gateway_on(url, **settings):
    loaded = load_settings(database_url=url, plugins=[], admin_key="admin-key", **settings)
    return Gateway(loaded, Secrets(loaded.secrets()), serving=True)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://me:hunter2@/db?host={folder}", "must start with postgresql:// or postgres://"),
        ("postgresql://me:a@hunter2@/db?host={folder}", "password authentication failed|write @ as %40"),
        ("postgresql://me:hunter2/x@/db?host={folder}", "write @ as %40"),
        ("postgresql://me:hunter2%zz@/db?host={folder}", "write a % as %25"),
        ("postgresql://me:hunter2@/db?host={folder}&colour=red", "names of its options"),
        ("postgres://me:hunter2@/postgres?host={folder}&port=5432", "password authentication failed"),
        ("postgresql://owner:hunter2@/absent?host={folder}&port=5432", '"absent" does not exist'),
        ("postgresql://owner:hunter2@/db?host={folder}&port=1", "Cannot open the PostgreSQL database"),
    ],
)
def test_a_url_that_leads_nowhere_is_refused_with_the_cause_and_no_password(postgres, url, words):
    with pytest.raises(RegletaError, match=words) as refusal:
        gateway_on(url.format(folder=postgres.folder))
    assert "hunter2" not in str(refusal.value)


def test_a_database_that_cannot_keep_every_character_is_refused(postgres):
    with pytest.raises(RegletaError, match="encoding is LATIN1"):
        gateway_on(postgres.create(encoding="LATIN1"))


def test_the_extra_is_named_when_the_driver_is_absent(postgres, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "regleta.store.postgres", raising=False)
    with pytest.raises(RegletaError, match=r"regleta\[postgres\]"):
        gateway_on(postgres.url("postgres"))


async def test_tools_with_names_that_postgresql_refuses_are_pinned(postgres, install):
    install("odd", ODD_NAMES)
    url = postgres.create()
    for _ in range(2):
        async with gateway_on(url, mounts={"odd": {"plugin": "odd", "pin": True}}) as gateway:
            await gateway.start()
            await gateway.sync.save()
            served = gateway.registry.view(gateway.agents.named("admin")).shown(Kind.TOOL)
            assert (len(served), gateway.sync.problem) == (2, None)


async def request_that_stays_open(gateway, key):
    def hang(*_):
        return asyncio.Event().wait()

    guarded = AuthMiddleware(hang, hang, gateway.registry, gateway.authenticator, gateway.extensions)
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(guarded)) as http:
        return await http.post("http://127.0.0.1/mcp", headers={"Authorization": f"Bearer {key}"})


@contextmanager
def held_up(monkeypatch, module, name):
    """That work on the store waits, in its thread, until the block ends. Gives the list of its calls."""
    work, began, released = getattr(module, name), [], threading.Event()

    def held(*arguments):
        began.append(arguments)
        released.wait()
        return work(*arguments)

    monkeypatch.setattr(module, name, held)
    try:
        yield began
    finally:
        released.set()


async def test_a_sleep_in_the_middle_of_a_read_is_no_outage(monkeypatch):
    monkeypatch.setattr(sync, "KEYS_TRUSTED_FOR", 0.25)
    async with gateway_on(None) as gateway:
        with held_up(monkeypatch, revisions, "current") as began:
            await until(lambda: began)
            time.sleep(0.3)  # The whole process stands still.
            await asyncio.sleep(0.01)
            assert not gateway.api_keys.in_doubt


async def test_slow_searches_of_the_audit_do_not_hold_up_keys(monkeypatch):
    async with gateway_on(None) as gateway:
        admin = gateway.administration()
        with held_up(monkeypatch, queries, "audit_page") as began:
            searches = asyncio.gather(*(admin.audit(queries.Filter(), Paging(10, None)) for _ in range(8)))
            await until(lambda: began)
            assert await gateway.authenticator.identify("rgl_unknown") is None
        await searches


async def test_a_reload_is_passed_on_without_a_store_that_hangs(monkeypatch):
    monkeypatch.setattr(sync, "_LONGEST_DELAY", 0.2)
    async with gateway_on(None) as gateway:
        untold = []
        await gateway.join_the_others(report=lambda _settings, _reload, pass_on: untold.append(pass_on))
        with held_up(monkeypatch, revisions, "advance"):
            await asyncio.wait_for(gateway.operations.reload(gateway.administration()), 5)
        assert untold == [True]


async def test_issued_keys_stop_while_a_revocation_may_have_been_missed(postgres, monkeypatch):
    url = postgres.create()
    async with gateway_on(url) as gateway:
        identify, admin = (
            gateway.authenticator.identify,
            gateway.administration(),
        )
        (_, kept), (record, revoked) = [await gateway.keys.issue(admin, "admin") for _ in range(2)]
        # Only the gateway loses the store, so another replica can still revoke.
        postgres.run(url, "ALTER TABLE regleta_revisions RENAME TO hidden")
        postgres.run(url, f"UPDATE regleta_keys SET revoked_at = 1 WHERE id = '{record.id}'")
        postgres.run(url, "UPDATE hidden SET number = number + 1")
        await until(lambda: gateway.sync.problem)
        assert await identify(kept)
        held = asyncio.create_task(request_that_stays_open(gateway, kept))
        await until(lambda: gateway.authenticator.open_requests)
        monkeypatch.setattr(sync, "KEYS_TRUSTED_FOR", 0.1)
        answer = await asyncio.wait_for(held, 30)
        assert (answer.status_code, "may have had its effect" in answer.text) == (503, True)
        for key in (kept, revoked):
            with pytest.raises(CannotCheck):
                await identify(key)
        assert await identify("admin-key")
        postgres.run(url, "ALTER TABLE hidden RENAME TO regleta_revisions")
        await until(lambda: not gateway.sync.problem)
        assert (bool(await identify(kept)), await identify(revoked)) == (True, None)
