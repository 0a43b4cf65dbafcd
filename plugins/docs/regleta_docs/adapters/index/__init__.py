"""The search index: SQLite, with FTS5."""
