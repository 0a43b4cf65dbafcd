"""What access tokens cost the store, and what is deleted from it."""

from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from regleta.auth.authentication import Agents, ApiKeys, CannotCheck, InvalidToken, digest_of
from regleta.features.sign_in import records
from regleta.features.sign_in import tokens as module
from regleta.features.sign_in.records import Evidence, NewToken, Request, SignIn
from regleta.features.sign_in.tokens import AccessTokens, Signer, new_sign_in_id
from regleta.settings import load_settings
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, tables

URL, KEY = "https://mcp.example.com", "fictional-key-of-ana"
SIGNER = Signer(b"fictional")


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store.db")) as opened:
        yield opened


@pytest.fixture
def api_keys(store):
    return ApiKeys(store)


@pytest.fixture
def access(configure, store, api_keys, tmp_path):
    configure(f'public_url = "{URL}"\nagents.ana.key = "{KEY}"')
    settings = load_settings()
    in_force = SimpleNamespace(settings=settings, agents=Agents(settings, DataFolder(tmp_path), api_keys))
    return AccessTokens(store, in_force, api_keys, SIGNER, api_keys.refresh)


def signed_in(store, minutes=10):
    moment, sign_in_id = tables.now(), new_sign_in_id()
    request = Request(
        issuer=URL,
        client_name="Desk",
        redirect_uri=URL,
        redirect_uri_was_given=True,
        code_challenge="",
        scopes=[],
    )
    sign_in = SignIn(
        id=sign_in_id,
        owner="agent:ana",
        agent="ana",
        client="desk",
        request=request,
        proof=Evidence(key_digest=digest_of(KEY), checked_at=moment),
        created_at=moment,
        expires_at=moment,
    )
    token = SIGNER.new_token("access", sign_in_id)
    store.write_now(records.begin, sign_in, NewToken(sign_in_id, "code", moment + timedelta(1)))
    new = NewToken(digest_of(token), "access", moment + timedelta(minutes=minutes))
    store.write_now(records.redeem, sign_in_id, sign_in_id, [new])
    return token


def column(store, it):
    return store.read_now(lambda connection: connection.scalars(select(it)).all())


async def test_only_the_first_use_of_a_real_token_reads_the_store(store, access, api_keys):
    good, expired = signed_in(store), signed_in(store, -1)
    await access.identify(good)
    with pytest.raises(InvalidToken):
        await access.identify(expired)
    store.close()
    assert (await access.identify(good)).caller.agent.name == "ana"
    for token in (expired, Signer(b"another").new_token("access", new_sign_in_id()), "rgt_"):
        with pytest.raises(InvalidToken):
            await access.identify(token)
    api_keys.doubt(True)
    with pytest.raises(CannotCheck):
        await access.identify(good)


async def test_an_open_request_outlives_its_token_by_a_little(store, access, monkeypatch):
    login, moment = await access.identify(token := signed_in(store)), tables.now().timestamp()
    monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: moment + 11 * 60))
    with pytest.raises(InvalidToken):
        await access.identify(token)
    assert login.token_holds()
    moment += 5 * 60
    assert not login.token_holds()


def test_what_has_expired_is_deleted(store):
    kept, _ = signed_in(store), signed_in(store, -10)
    store.write_now(records.delete_expired)
    assert column(store, tables.tokens.c.digest) == [digest_of(kept)]
    assert column(store, tables.sign_ins.c.id) == [module.sign_in_of(kept)]
    assert column(store, tables.audit.c.detail)[-1].startswith("It expired.")


def test_a_caller_past_the_limit_loses_the_oldest_sign_in(store, monkeypatch):
    monkeypatch.setattr(records, "MOST_PER_OWNER", 2)
    oldest, *_ = [signed_in(store) for _ in range(3)]
    assert store.read_now(records.revoked) == {digest_of(oldest)}
