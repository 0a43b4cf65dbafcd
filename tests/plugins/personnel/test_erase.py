"""`regleta personnel erase`. Everyone here is fictional."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from regleta import MountContext, RegletaError
from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.adapters.store.schema import known_words
from regleta_personnel.commands import build_commands
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee, PersonnelError
from regleta_personnel.domain.erasure import Mentions
from regleta_personnel.domain.search import Search
from regleta_personnel.settings import Settings

AUTHOR = Author("hr", datetime(2024, 5, 1, tzinfo=UTC))


@pytest.fixture
def erase(data_dir, tmp_path):
    def run(*arguments, url=None, **options):
        context = MountContext("personnel", Settings(database_url=url), data_dir, tmp_path, list)
        commands = build_commands(lambda mount: context)
        return CliRunner().invoke(commands, ["erase", *arguments], catch_exceptions=False, **options).output

    return run


async def fill(store):
    await store.create("1", {"name": "Bo Wren"}, Author("zq77@example.com", AUTHOR.at, "Zyxwa_Quillon.csv"))
    await store.create("2", {"name": "Zyxwa Quillon", "email": "zq77@example.com"}, AUTHOR)
    await store.update("2", {"name": "Zyxwa Vexmoor", "extra": {"Tax": "jjkk4455"}}, AUTHOR)
    await store.update("1", {"manager_id": "2", "extra": {"Boss": "Quillon, Zyxwa"}}, AUTHOR)
    await store.update("1", {"title": "Aide", "extra": {"Boss": "", "Note": "Ask Zyxwa Vexmoor"}}, AUTHOR)


async def test_they_are_gone_from_every_row_and_their_id_is_not_used_again(erase, data_dir, url):
    staff = LocalStaff("personnel", data_dir, url)
    await fill(staff.store)
    said = erase("2", url=url)
    assert all(words in said for words in ("from: '1'", "backups", "audit", "the next import"))
    assert staff.store.everyone() == [Employee("1", "Bo Wren", title="Aide", extra={"Note": "Ask [erased]"})]
    assert [(each.action, each.fields) for each in staff.store.history(None, 9)] == [
        ("erased", {}),
        ("updated", {"title": (None, "Aide"), "extra.Note": (None, "Ask [erased]")}),
        ("created", {}),
    ]
    with staff.store.database.reading() as connection:
        assert set(connection.scalars(select(known_words.c.word))) == {"aide", "bo", "wren"}
    for query, total in ("wern", 1), ("zyxwa", 0):
        search = Search(today=AUTHOR.today, query=query, fuzzy=True, sensitive=True, limit=9)
        assert (await staff.store.search(search)).total == total
    assert (await staff.store.create(None, {}, AUTHOR)).id == "3"
    with pytest.raises(PersonnelError, match="cannot be used again"):
        await staff.store.create("2", {}, AUTHOR)
    await staff.close()


async def test_no_byte_of_them_stays_in_the_files(erase, store, data_dir):
    def traces():
        held = b"".join(file.read_bytes() for file in data_dir.iterdir()).lower()
        return [
            word for word in (b"zyxw", b"uillon", b"exmoor", b"roomxev", b"zq77", b"jjkk") if word in held
        ]

    store.everyone()
    # An open connection keeps the write-ahead log from being deleted.
    with closing(sqlite3.connect(data_dir / "personnel.db")) as other:
        other.execute("SELECT * FROM employees").fetchall()
        await fill(store)
        assert len(traces()) == 6
        erase("2")
        assert traces() == []


async def test_erasing_the_last_person_leaves_an_empty_staff(erase, store, data_dir):
    await store.create("1", {}, AUTHOR)
    with pytest.raises(RegletaError, match=r"Nobody was erased\. No employee"):
        erase("01")
    erase("1")
    assert "erased already" in erase("1")
    assert await (await LocalStaff("personnel", data_dir).repository()).ids() == set()


async def test_a_terminal_is_asked_first(erase, store, monkeypatch):
    await store.create("1", {"name": "Bo Wren"}, AUTHOR)
    await store.create("2", {}, AUTHOR)
    monkeypatch.setattr("typer.testing._NamedTextIOWrapper.isatty", lambda _: True)
    with pytest.raises(RegletaError, match="Nobody was erased"):
        erase("1", input="n\n")
    assert "'Bo Wren'" in erase("1", input="y\n")
    assert "?" not in erase("2", "--yes")
    assert store.everyone() == []


@pytest.mark.parametrize(
    ("header", "text", "left"),
    [
        ("Jefe", "GARCIA LOPEZ, Ana", None),
        ("Jefe", "Ana M. García", None),
        ("Jefe", "Ana García Ruiz", "Ana García Ruiz"),
        ("Jefe", "María García López", "María García López"),
        ("Note", "Write to ANA@example.com.", "Write to [erased]."),
        ("Note", "Write to diana@example.com", "Write to diana@example.com"),
        ("Desk", "555 010 0100", "555 010 0100"),
        ("Mentor ID", "2", None),
        ("Children", "2", "2"),
    ],
)
def test_a_mention_is_told_from_what_only_looks_like_one(header, text, left):
    erased = Employee("2", "Ana García López", "ana@example.com", "555 010 0100")
    mentions = Mentions(erased, [], [Employee("3", "Ana García Ruiz", phone="555 010 0100")])
    assert mentions.removed_from(Employee("4", extra={header: text})).extra.get(header) == left
