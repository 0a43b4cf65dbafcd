"""The index as the use cases see it."""

from collections.abc import Collection, Container, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection

from regleta_docs.adapters.index import rows
from regleta_docs.adapters.index.database import Database
from regleta_docs.adapters.index.search import Search
from regleta_docs.adapters.index.spellings import near_spellings
from regleta_docs.adapters.index.tokens import Tokenizer
from regleta_docs.domain.pages import Page
from regleta_docs.domain.queries import Query
from regleta_docs.domain.ranking import Ranking


class SqliteIndex:
    """A cache that threads and processes may share. With no file it is kept in memory."""

    def __init__(self, file: Path | None) -> None:
        self._database = Database(file)
        self._tokenizer = Tokenizer()

    def stamps(self) -> Mapping[str, str]:
        return self._database.read(
            lambda connection: dict(connection.execute("SELECT path, stamp FROM pages"))
        )

    def titles(self) -> Mapping[str, str]:
        return self._database.read(
            lambda connection: dict(connection.execute("SELECT path, title FROM pages"))
        )

    def update(self, pages: Sequence[tuple[Page, str]], removed: Sequence[str]) -> None:
        latest = {page.path: (page, stamp) for page, stamp in pages}

        def replace(connection: Connection) -> None:
            stale = {rows.find(connection, path) for path in (*removed, *latest)}
            # FTS5 writes out its buffer whenever ids go backwards.
            for page_id in sorted(filter(None, stale)):
                rows.delete(connection, self._tokenizer, page_id)
            for page, stamp in latest.values():
                rows.insert(connection, self._tokenizer, page, stamp)

        self._database.write(replace)

    def page(self, path: str) -> Page | None:
        def load(connection: Connection) -> Page | None:
            page_id = rows.find(connection, path)
            return None if page_id is None else rows.load(connection, page_id)

        return self._database.read(load)

    def rank(self, query: Query, limit: int, hidden: Collection[str] = ()) -> Ranking:
        phrases = self._tokenizer.phrases(query.terms, query.languages)
        return self._database.read(
            lambda connection: Search(connection, query, phrases, hidden).ranking(limit)
        )

    def near_spellings(self, query: Query, paths: Container[str] | None = None) -> list[str]:
        return self._database.read(lambda connection: near_spellings(connection, query, paths))

    def release(self) -> None:
        self._database.release()

    def close(self) -> None:
        self._database.close()
