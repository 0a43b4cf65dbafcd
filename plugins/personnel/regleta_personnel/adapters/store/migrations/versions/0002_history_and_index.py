"""The history of changes, and a full-text index. The store fills the index after any migration."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Date, Double, Integer, Text

revision = "0002"
down_revision = "0001"

_Number = BigInteger().with_variant(Integer, "sqlite")
_Sorted = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "changes",
        Column("number", _Number, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("employee_id", "action", "agent", "made_at")),
        Column("file", Text),
        Column("fields", JSON, nullable=False),
    )
    op.create_index("changes_by_employee", "changes", ["employee_id", "number"])
    _replace_search_keys()
    _create_search_terms()
    op.create_table(
        "known_words",
        Column("letters", Integer, primary_key=True),
        Column("word", _Sorted, primary_key=True),
        Column("backwards", _Sorted, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("known_words_backwards", "known_words", ["letters", "backwards"])


def _replace_search_keys() -> None:
    op.drop_table("search_keys")
    op.create_table(
        "search_keys",
        Column("number", _Number, primary_key=True, autoincrement=False),
        Column("id", _Sorted, nullable=False),
        Column("active_until", Date, nullable=False),
        *(Column(name, Date) for name in ("hired_on", "left_on", "birth_date")),
        Column("salary", Double),
        Column("manager_id", Text),
        Column("department_key", Text, nullable=False),
        Column("nameless", Boolean, nullable=False),
        Column("name_words", _Sorted, nullable=False),
    )
    op.create_index("search_keys_by_id", "search_keys", ["id"], unique=True)
    in_order = ["name_words", "id", "active_until", "hired_on"]
    op.create_index("search_keys_by_name", "search_keys", in_order)
    op.create_index("search_keys_by_department", "search_keys", ["department_key", *in_order])
    op.create_index("search_keys_by_manager", "search_keys", ["manager_id"])


def _create_search_terms() -> None:
    if op.get_bind().dialect.name == "sqlite":
        # The terms come folded and split, and `ascii` is the tokenizer that leaves them so.
        # The start of a word is five times quicker to find where its length is among the prefixes.
        op.execute(
            "CREATE VIRTUAL TABLE search_terms USING fts5"
            "(terms, tokenize = ascii, detail = none, columnsize = 0, prefix = '2 3 4 5 6 7 8')"
        )
        return
    op.execute(
        "CREATE TABLE search_terms (rowid bigint PRIMARY KEY, terms text NOT NULL, lexemes tsvector"
        " GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED)"
    )
    # Every search reads the whole list of pending entries, so it is kept short.
    op.execute(
        "CREATE INDEX search_terms_by_lexeme ON search_terms USING gin (lexemes)"
        " WITH (gin_pending_list_limit = 512)"
    )
