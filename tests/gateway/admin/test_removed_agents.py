"""An agent's issued keys end with it, but not with a config that is briefly broken."""

import json
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from regleta.admin import key_owners as owners
from regleta.admin.queries import Paging
from regleta.app.gateway import Gateway
from regleta.calls import LOCAL
from regleta.features.approvals import records as approvals
from regleta.features.approvals.approvers import decide_as
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.store import StoreError

HEAD = 'plugins = []\nadmin_key = "admin-key"\n'
ANA, BOB, EVE = (f'agents.{name}.allow = ["{name}_*"]\n' for name in ("ana", "bob", "eve"))
NEW_ANA = 'agents.ana.allow = ["*"]\n'
ALL = HEAD + ANA + BOB + EVE


class Running:
    def __init__(self, gateway, file):
        self.gateway, self._file = gateway, file
        self.admin = gateway.administration()

    async def issue(self, *agents):
        return [(await self.gateway.keys.issue(self.admin, agent))[1] for agent in agents]

    async def reload(self, text):
        write(self._file, text)
        await self.gateway.operations.reload(self.admin)

    def works(self, *keys):
        return [self.gateway.agents.authenticate(key) is not None for key in keys]

    async def states(self):
        return [key.state for key in reversed((await self.gateway.keys.page(self.admin, Paging(100)))[0])]


def write(file, text):
    Path(file).write_text(text, encoding="utf-8")


@asynccontextmanager
async def started(text, file="regleta.toml", serving=True):
    write(file, text)
    async with Gateway(load_settings(Path(file)), Secrets(), serving=serving) as gateway:
        if serving:
            await gateway.join_the_others()
        yield Running(gateway, file)


async def issued(*agents):
    """As `regleta keys create` does it, before any gateway has served."""
    async with started(ALL, serving=False) as command:
        return await command.issue(*agents)


def test_a_namesake_does_not_inherit_a_key(serve, configure, regleta):
    served = serve(ALL)
    old, kept = (served.change("keys", "admin-key", {"agent": it}).json()["key"] for it in ("ana", "bob"))
    for text in (HEAD + BOB + EVE, ALL):
        configure(text)
        assert served.change("reload", "admin-key").status_code == 200
        assert [key["state"] for key in served.items("keys", "admin-key")] == ["active", "revoked"]
    assert [key["state"] for key in json.loads(regleta("keys", "--json").stdout)] == ["active", "revoked"]
    new = served.change("keys", "admin-key", {"agent": "ana"}).json()["key"]
    assert [served.post("ping", key=key).status_code for key in (old, kept, new)] == [401, 200, 200]
    details = [row["detail"] for row in served.items("audit", "admin-key") if "revoke" in row["method"]]
    assert details == ["Of ana, which left the config."]


@pytest.mark.parametrize("from_the_release", [False, True])
async def test_a_removal_while_stopped_counts(in_store, from_the_release):
    keys = await issued("ana", "bob", "admin")
    if from_the_release:
        in_store("DELETE FROM regleta_facts")
    async with started(HEAD + BOB + EVE) as running:
        assert await running.states() == ["revoked", "active", "active"]
    async with started(ALL) as running:
        assert running.works(*keys) == [False, True, True]


@pytest.mark.parametrize("cut", [HEAD, HEAD + EVE])
@pytest.mark.parametrize("from_the_release", [False, True])
async def test_a_file_that_is_cut_short_only_suspends(in_store, cut, from_the_release):
    keys = await issued("ana", "bob")
    if from_the_release:
        in_store("DELETE FROM regleta_facts")
    async with started(cut) as running:
        assert await running.states() == ["suspended"] * 2
    async with started(ALL) as running:
        assert running.works(*keys) == [True, True]
        await running.reload(cut)
        assert running.works(*keys) == [False, False]
        await running.reload(ALL)
        assert (running.works(*keys), await running.states()) == ([True, True], ["active"] * 2)


async def test_a_suspended_key_ends_with_a_new_table_or_a_revocation():
    keys = await issued("ana", "bob", "eve")
    async with started(ALL) as running:
        await running.reload(HEAD)
        await running.gateway.keys.revoke(
            running.admin, (await running.gateway.keys.page(running.admin, Paging(1)))[0][0].id
        )
        await running.reload(HEAD + NEW_ANA + BOB + EVE)
        assert running.works(*keys) == [False, True, False]
        assert await running.states() == ["revoked", "active", "revoked"]


async def test_a_namesake_does_not_inherit_an_approval():
    call = {"method": "tools/call", "name": "till_pay", "mount": "till", "arguments": {}}
    async with started(ALL) as running:
        for agent in ("ana", "bob"):
            asked = await running.gateway.store.write(
                approvals.ask, [agent], agent, call.copy, timedelta(hours=1), LOCAL, None
            )
            await decide_as(running.admin, asked.id, approve=True)
        await running.reload(HEAD + BOB + EVE)
        requests, _ = await running.gateway.store.read(approvals.page, Paging(10), "all")
        assert {it.agent: it.state for it in requests} == {"ana": "expired", "bob": "approved"}


async def test_a_suspension_runs_out(monkeypatch):
    monkeypatch.setattr(owners, "SUSPENDED_FOR", 0)
    keys = await issued("ana", "bob")
    async with started(ALL) as running:
        await running.reload(HEAD)
        await running.reload(ALL)
        assert (running.works(*keys), await running.states()) == ([False, False], ["revoked"] * 2)


@pytest.mark.parametrize("serving", [False, True])
async def test_neither_another_config_nor_an_edited_table_ends_a_key(serving):
    keys = await issued("ana", "bob")
    async with started(HEAD + BOB, "other.toml", serving) as other:
        await other.states()
    async with started(HEAD + NEW_ANA + BOB) as running:
        assert running.works(*keys) == [True, True]


@pytest.mark.parametrize(("back", "works"), [(ANA, True), (NEW_ANA, False)])
async def test_a_removal_that_only_a_command_saw_counts_once_the_name_is_reused(back, works):
    [old] = await issued("ana")
    async with started(HEAD + BOB, serving=False) as command:
        assert await command.states() == ["suspended"]
    async with started(HEAD + back + BOB, serving=False) as command:
        [new] = await command.issue("ana")
    async with started(HEAD + back + BOB) as running:
        assert running.works(old, new) == [works, True]


async def test_a_name_that_is_reused_before_the_store_can_be_written_gets_no_key(monkeypatch):
    async def fail(*_):
        raise StoreError("the disk is full")

    keys = await issued("ana", "bob")
    async with started(ALL) as running:
        with monkeypatch.context() as patch:
            patch.setattr(running.gateway.store, "write", fail)
            await running.reload(HEAD + BOB + EVE)
            await running.reload(ALL)
            assert running.works(*keys) == [False, True]
        await running.gateway.sync.writing.now()
        assert (running.works(*keys), await running.states()) == ([False, True], ["revoked", "active"])
