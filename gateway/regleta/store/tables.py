"""The tables as the latest migration leaves them."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
    text,
)
from sqlalchemy.types import TypeDecorator

REVISION = "0008"
VERSION_TABLE = "regleta_version"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# SQLite numbers the rows only of a column that is called INTEGER.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")


class Moment(TypeDecorator[datetime]):
    """Microseconds since 1970, which every database keeps and compares alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else moment(value)


def now() -> datetime:
    return datetime.now(UTC)


def microseconds(value: datetime) -> int:
    return (value - _EPOCH) // _MICROSECOND


def moment(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def by_code_point(column: ColumnElement[str], dialect: Dialect) -> ColumnElement[str]:
    """Text that sorts and folds case as in SQLite, whatever the database's language."""
    return column.collate("C") if dialect.name == "postgresql" else column


metadata = MetaData()

revisions = Table(
    "regleta_revisions",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("number", BigInteger, nullable=False),
)

key_values = Table(
    "regleta_facts", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False)
)

keys = Table(
    "regleta_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("agent", Text, nullable=False),
    Column("label", Text),
    Column("created_at", Moment, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("expires_at", Moment),
    Column("last_used_at", Moment),
    Column("revoked_at", Moment),
)

# Nearly every row is ok. Indexing those would cost each call, and lure queries from a better index.
NOT_OK = text("outcome <> 'ok'")

audit = Table(
    "regleta_audit",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("time", Moment, nullable=False),
    Column("agent", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("mount", Text),
    Column("outcome", Text, nullable=False),
    Column("duration_ms", Double, nullable=False),
    Column("detail", Text),
    Column("arguments", Text),
    Column("credential", Text),
    Column("address", Text),
    Column("client", Text),
    Column("reason", Text),
    Index("regleta_audit_by_time", "time"),
    Index("regleta_audit_by_agent", "agent", "time"),
    Index("regleta_audit_by_name", "name", "time"),
    Index("regleta_audit_by_mount", "mount", "time"),
)


@event.listens_for(Index("regleta_audit_by_outcome", audit.c.outcome, audit.c.time), "before_create")
def _leave_out_ok_rows(index: Index, connection: Connection, **_: object) -> None:
    """Not `postgresql_where`, which would import that dialect at every start."""
    index.dialect_options[connection.dialect.name]["where"] = NOT_OK


audit_writers = Table(
    "regleta_audit_writers",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("batch", BigInteger, nullable=False),
    Column("time", Moment, nullable=False),
)

LATENCY_BINS = tuple(f"bin_{number}" for number in range(22))

activity = Table(
    "regleta_activity",
    metadata,
    # A row covers `grain` seconds from `start`, which counts seconds since 1970.
    Column("grain", Integer, primary_key=True),
    Column("dimension", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("slowest_ms", Double, nullable=False),
    Column("total_ms", Double, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("calls", "errors", "refused", *LATENCY_BINS)),
    sqlite_with_rowid=False,
)

approvals = Table(
    "regleta_approvals",
    metadata,
    Column("id", Text, primary_key=True),
    # Emptied when the request is over, so that the same call can be asked for again.
    Column("fingerprint", Text, unique=True),
    Column("agent", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("mount", Text, nullable=False),
    Column("arguments", JSON(none_as_null=True)),
    Column("state", Text, nullable=False),
    Column("requested_at", Moment, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Column("decided_by", Text),
    Column("decided_at", Moment),
    Column("reason", Text),
    # The first fingerprint. It stays, to tell that the same call was denied before.
    Column("digest", Text),
    Column("denied_before", JSON(none_as_null=True)),
    Column("full_name", Text),
    # The identities of the caller, and of the admin whose test call it is.
    Column("owners", JSON(none_as_null=True)),
    Column("tested_by", Text),
    Column("credential", Text),
    Column("key_tag", Text),
    Column("address", Text),
    Column("client", Text),
    # When each waiting process's lease ends. A denial has this until the agent's history shows it.
    Column("waiters", JSON(none_as_null=True)),
    Index("regleta_approvals_by_digest", "digest"),
    Index("regleta_approvals_by_state", "state", "agent"),
    Index("regleta_approvals_by_time", "requested_at"),
)

pinned_mounts = Table("regleta_pinned_mounts", metadata, Column("mount", Text, primary_key=True))

pins = Table(
    "regleta_pins",
    metadata,
    Column("mount", Text, primary_key=True),
    Column("tool", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("accepted", JSON(none_as_null=True)),
    Column("accepted_digest", Text),
    Column("proposed", JSON(none_as_null=True)),
    Column("proposed_digest", Text),
    Column("seen_at", Moment, nullable=False),
)

usage = Table(
    "regleta_usage",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("process", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("calls", Integer, nullable=False),
    Column("expires", Double, nullable=False),
    # Readers continue from the last id that they saw, so none may be used twice, and rows are added with
    # `Store.write`, which commits them in the order of their ids.
    sqlite_autoincrement=True,
)

results = Table(
    "regleta_results",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("mount", Text, nullable=False),
    Column("name", LargeBinary, nullable=False),
    Column("redacted", Text, nullable=False),
    Column("rules", Text, nullable=False),
    Column("max_result", BigInteger, nullable=False),
    Column("parts", Integer, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Index("regleta_results_by_owner", "owner", "expires_at"),
)

result_parts = Table(
    "regleta_result_parts",
    metadata,
    Column("result", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("text", LargeBinary, nullable=False),
)

clients = Table(
    "regleta_clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("secret_digest", Text),
    Column("details", JSON, nullable=False),
    # The address that registered it, until someone signs in with it. From then on, that `owner`.
    Column("address", Text),
    Column("owner", Text),
    Column("expires_at", Moment, nullable=False),
    Index("regleta_clients_by_address", "address", "expires_at"),
    Index("regleta_clients_by_owner", "owner", "expires_at"),
)

sign_ins = Table(
    "regleta_sign_ins",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("client", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("proof", JSON, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("refreshed_at", Moment),
    Column("locked_until", Moment),
    Column("expires_at", Moment, nullable=False),
    Index("regleta_sign_ins_by_owner", "owner"),
    Index("regleta_sign_ins_by_client", "client"),
)

tokens = Table(
    "regleta_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("sign_in", Text, nullable=False),
    Column("used_at", Moment),
    Column("expires_at", Moment, nullable=False),
    Index("regleta_tokens_by_sign_in", "sign_in"),
    Index("regleta_tokens_by_kind", "kind", "expires_at"),
)

credentials = Table(
    "regleta_credentials",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mount", Text, primary_key=True),
    # So that what is stored under a wrong key overwrites nothing that the right one opens.
    Column("key_id", Text, primary_key=True),
    Column("destination", Text, nullable=False),
    # Emptied at a disconnection. The row stays, for the other processes to learn of that.
    Column("sealed", LargeBinary),
    Column("saved_at", Moment, nullable=False),
    Column("connected_at", Moment),
    Column("refused", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),
    # The owner's name when they connected, for an admin to find them by.
    Column("agent", Text),
    Index("regleta_credentials_by_revision", "revision"),
)

oauth_flows = Table(
    "regleta_oauth_flows",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Index("regleta_oauth_flows_by_owner", "owner", "expires_at"),
)

browser_sessions = Table(
    "regleta_browser_sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("proof", JSON, nullable=False),
    Column("expires_at", Moment, nullable=False),
)
