"""The index as a file that outlives a process, and that several may share."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta_docs.adapters.index import tables
from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.domain.pages import Page, Section
from regleta_docs.domain.queries import Query

WORDS = ["running", "runs", "canción", "依赖", "C++"]


def page(path, text):
    return Page(path, "Title", (Section("", "Opening.\n"), Section("Part", text)))


@pytest.fixture
def file(tmp_path):
    file = tmp_path / "new folder" / "index.db"
    with closing(SqliteIndex(file)) as index:
        index.update([(page("a.md", "needle"), "stamp")], [])
    return file


def test_pages_outlive_the_index_that_stored_them(file):
    with closing(SqliteIndex(file)) as index:
        assert index.stored() == {"a.md": ("stamp", "Title")}
        assert (index.page("a.md"), index.page("b.md")) == (page("a.md", "needle"), None)
        [match] = index.rank(Query.parse("needles"), 5).best
        assert match.sections == [Section("Part", "needle")]


def test_a_released_file_is_opened_again_when_it_is_needed(file):
    with closing(SqliteIndex(file)) as index:
        index.update([(page("b.md", "needle"), "")], [])
        index.stored()
        index.release()
        # SQLite removes its -wal and -shm files with the last connection.
        assert list(file.parent.iterdir()) == [file]
        assert index.rank(Query.parse("needle"), 5).total == 2


def another_format(file):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE format SET version = 'another'")


def overwritten(file):
    file.write_bytes(b"not a database" * 100)


def cut_short(file):
    file.write_bytes(file.read_bytes()[:10_000])


@pytest.mark.parametrize("spoil", [another_format, overwritten, cut_short])
def test_a_file_of_no_use_is_started_afresh(file, spoil):
    spoil(file)
    with closing(SqliteIndex(file)) as index:
        assert index.stored() == {}
        index.update([(page("b.md", "needle"), "")], [])
        assert [match.path for match in index.rank(Query.parse("needle"), 5).best] == ["b.md"]


def test_an_index_that_was_folded_another_way_is_rebuilt(file, monkeypatch):
    fold = tables.fold
    monkeypatch.setattr(tables, "_format", tables._format.__wrapped__)
    monkeypatch.setattr(tables, "fold", lambda text: fold(text, all_marks=True))
    with closing(SqliteIndex(file)) as index:
        assert index.stored() == {}


def test_several_may_create_update_and_search_one_file_at_once(tmp_path):
    def work(name):
        with closing(SqliteIndex(tmp_path / "index.db")) as index:
            for n in range(10):
                index.update([(page(f"{name}{n}.md", "needle"), ""), (page("shared.md", name), "")], [])
                assert index.rank(Query.parse("needle"), 1).total > n

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    with closing(SqliteIndex(tmp_path / "index.db")) as index:
        assert index.rank(Query.parse("opening"), 1).total == 41


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.lists(st.sampled_from(WORDS)).map(" ".join)))
)
def test_edits_leave_what_a_fresh_index_would_hold(edits):
    with closing(SqliteIndex(None)) as edited, closing(SqliteIndex(None)) as fresh:
        for path, text in edits:
            edited.update(*(([], [path]) if text is None else ([(page(path, text), "")], [])))
        fresh.update([(page(path, text), "") for path, text in dict(edits).items() if text is not None], [])
        for query in map(Query.parse, [*WORDS, "nn", "runing"]):
            assert edited.rank(query, 5) == fresh.rank(query, 5)
            assert edited.near_spellings(query) == fresh.near_spellings(query)
