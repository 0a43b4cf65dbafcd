"""A page as rows of the index's tables."""

from pathlib import PurePosixPath
from sqlite3 import Connection

from regleta_docs.adapters.index.database import SECTION_BITS
from regleta_docs.adapters.index.tokens import Tokenizer
from regleta_docs.domain.pages import Page, Section
from regleta_docs.domain.text import fold, one_line

_IN_PAGE = f"id >= :page << {SECTION_BITS} AND id < (:page + 1) << {SECTION_BITS}"
_COLUMNS = {
    "page_stems": "title, heading, body",
    "section_stems": "heading, body",
    "trigrams": "body",
    "spellings": "body",
}


def find(connection: Connection, path: str) -> int | None:
    row = connection.execute("SELECT id FROM pages WHERE path = ?", (path,)).fetchone()
    return row[0] if row else None


def load(connection: Connection, page_id: int) -> Page:
    path, title = connection.execute("SELECT path, title FROM pages WHERE id = ?", (page_id,)).fetchone()
    rows = connection.execute(
        f"SELECT heading, text FROM sections WHERE {_IN_PAGE} ORDER BY id", {"page": page_id}
    )
    return Page(path, title, tuple(Section(*row) for row in rows))


def insert(connection: Connection, tokenizer: Tokenizer, page: Page, stamp: str) -> None:
    page_id = connection.execute(
        "INSERT INTO pages(path, title, stamp) VALUES (?, ?, ?)", (page.path, page.title, stamp)
    ).lastrowid
    assert page_id is not None
    connection.executemany(
        "INSERT INTO sections VALUES (?, ?, ?)",
        ((n, each.heading, each.text) for n, each in enumerate(page.sections, page_id << SECTION_BITS)),
    )
    plain = one_line(page.text)
    folded = fold(plain)
    connection.execute("INSERT INTO texts VALUES (?, ?, ?)", (page_id, folded, plain))
    for table, rows in _searchable(tokenizer, page_id, page, folded).items():
        marks = ", ".join("?" * (_COLUMNS[table].count(",") + 2))
        connection.executemany(f"INSERT INTO {table}(rowid, {_COLUMNS[table]}) VALUES ({marks})", rows)


def delete(connection: Connection, tokenizer: Tokenizer, page_id: int) -> None:
    page = load(connection, page_id)
    # An FTS5 table that keeps no copy of a row must be told its tokens again to forget it.
    for table, rows in _searchable(tokenizer, page_id, page, fold(one_line(page.text))).items():
        marks = ", ".join("?" * (_COLUMNS[table].count(",") + 2))
        connection.executemany(
            f"INSERT INTO {table}({table}, rowid, {_COLUMNS[table]}) VALUES ('delete', {marks})", rows
        )
    connection.execute(f"DELETE FROM sections WHERE {_IN_PAGE}", {"page": page_id})
    connection.execute("DELETE FROM texts WHERE id = ?", (page_id,))
    connection.execute("DELETE FROM pages WHERE id = ?", (page_id,))


def _searchable(
    tokenizer: Tokenizer, page_id: int, page: Page, folded: str
) -> dict[str, list[tuple[int | str, ...]]]:
    names = dict.fromkeys((fold(page.title), fold(PurePosixPath(page.path).stem)))
    title = tokenizer.tokens(" ".join(names))
    headings = [tokenizer.tokens(fold(section.heading)) for section in page.sections]
    bodies = [tokenizer.tokens(fold(section.text)) for section in page.sections]
    sections = enumerate(zip(headings, bodies, strict=True), page_id << SECTION_BITS)
    return {
        "page_stems": [(page_id, title, " ".join(headings), " ".join(bodies))],
        "section_stems": [(section_id, heading, body) for section_id, (heading, body) in sections],
        # With the padding, every character of the text starts a trigram.
        "trigrams": [(page_id, folded + "  ")],
        "spellings": [(page_id, folded)],
    }
