from contextlib import closing
from datetime import timedelta

import pytest
from pydantic import SecretStr
from sqlalchemy import select

from regleta.admin.retention import Retention
from regleta.calls import Agent, Caller
from regleta.features.relocation.copying import copy_store
from regleta.store import Store, results, tables
from regleta.store.results import Kept, NoRoom, Quota
from tests.support.clients import until

SMALL = Quota(each=30, per_owner=40, in_all=60, least_charge=10)
AWKWARD = ["a\0b", "\ud83d alone", "é😀"]


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    url = SecretStr(request.getfixturevalue("postgres").create()) if request.param == "postgresql" else None
    with closing(Store(tmp_path / "store.db", url)) as store:
        yield store


def keep(store, result_id, parts=("x",), quota=SMALL):
    """An id begins with its owner's name."""
    owner = Caller(Agent(result_id[0])).identity
    kept = Kept(result_id, owner, "RESOURCE", "m", "m://\0", "", "", 1000, len(parts))
    store.write_now(results.keep, kept, parts, quota)
    return kept


def stored(store):
    columns = tables.results.c.id, tables.result_parts.c.result
    ids, with_parts = (store.read_now(lambda it, c=c: set(it.scalars(select(c)))) for c in columns)
    assert ids == with_parts
    return ids


def test_any_text_comes_back_to_its_owner_alone_and_survives_a_copy(store, tmp_path):
    with closing(Store(tmp_path / "source.db")) as source:
        copied = keep(source, "a1", AWKWARD)
        keep(source, "a2", quota=SMALL._replace(lifetime=timedelta(0)))
        for _ in range(2):
            copy_store(source, store)
    assert stored(store) == {"a1"}
    for kept in (copied, keep(store, "b1", AWKWARD)):
        assert store.read_now(results.find, kept.owner, kept.id) == kept
        assert store.read_now(results.find, "c", kept.id) is None
        assert store.read_now(results.read_parts, kept.id, 1, 3) == AWKWARD
        assert store.read_now(results.read_parts, kept.id, 2, 2) == AWKWARD[1:2]
    store.write_now(results.delete_those_of, ["a"])
    assert stored(store) == {"b1"}


def test_a_flood_pushes_out_only_whoever_holds_the_most(store):
    keep(store, "a1")
    for number in range(9):
        keep(store, f"b{number}")
    assert stored(store) == {"a1", "b5", "b6", "b7", "b8"}
    for number in range(9):
        keep(store, f"c{number}")
    held = [it[0] for it in stored(store)]
    assert (held.count("a"), sorted(map(held.count, "bc"))) == (1, [2, 3])
    for owner in "def":
        keep(store, f"{owner}1")
    before = stored(store)
    with pytest.raises(NoRoom):
        keep(store, "g1", ["x" * 30])
    assert stored(store) == before
    assert {it[0] for it in before} == set("abcdef")


@pytest.mark.anyio
async def test_what_is_due_cannot_be_read_and_is_deleted(store):
    keep(store, "a1")
    keep(store, "a2", quota=SMALL._replace(lifetime=timedelta(0)))
    assert stored(store) == {"a1", "a2"}
    assert store.read_now(results.find, "a", "a2") is None
    retention = Retention(store, lambda: 0)
    retention.start()
    await until(lambda: store.read_now(results.read_parts, "a2", 1, 1) == [])
    await retention.stop(0)
    assert stored(store) == {"a1"}
