"""The hooks and settings: the one place where the layers are wired together."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr, model_validator

from regleta import MountContext, RegletaError, hookimpl
from regleta_sql.domain.saved import ParameterType, SavedQuery

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

    from regleta_sql.application.saved import SavedQueries
    from regleta_sql.application.statements import Statements


class QuerySettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str = Field(description="One read-only statement, with a :name placeholder for each parameter")
    description: str = Field("", description="What the tool answers, for a model to choose it by")
    params: dict[str, ParameterType] = Field({}, description="Each parameter's type")


class Settings(BaseModel):
    url: SecretStr | None = Field(
        None, description="A SQLite file, or a postgres:// or mysql:// URL; without it, the sample"
    )
    max_rows: int = Field(200, ge=1, description="The most rows in one answer")
    timeout: float = Field(30, gt=0, allow_inf_nan=False, description="Seconds before a query is stopped")
    writable: bool = Field(False, description="Whether to list the tool `execute`, which changes data")
    hide: list[str] = Field([], description="Tables to leave out of the schema and refuse, as names or globs")
    hide_columns: list[str] = Field([], description="Columns to keep from agents, as table.column or globs")
    queries: dict[str, QuerySettings] = Field({}, description="Saved queries, each a tool of that name")

    # A mount's hooks get the same settings, so this is how its server and its health check share a pool.
    _use_cases: "tuple[Statements, SavedQueries] | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _keep_the_sample_read_only(self) -> Self:
        if self.writable and self.url is None:
            raise ValueError("writable needs a url, because the sample is read-only")
        return self

    @model_validator(mode="after")
    def _name_each_columns_table(self) -> Self:
        for entry in self.hide_columns:
            if "." not in entry.strip("."):
                raise ValueError(f"hide_columns has {entry!r}: write table.column, or *.column for any table")
        return self


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> "MCPServer":
    # Imported here, so that commands which start no mount do not load the SDK.
    from regleta_sql.server import build_server

    settings = context.settings
    return build_server(
        *_use_cases(context),
        mount=context.name,
        writable=settings.writable,
        sample=settings.url is None,
    )


@hookimpl
def regleta_is_sample(context: MountContext[Settings]) -> bool:
    return context.settings.url is None


@hookimpl
def regleta_health(context: MountContext[Settings]) -> Callable[[], Awaitable[None]] | None:
    from regleta_sql.domain.errors import SqlError

    _, saved = _use_cases(context)

    async def check() -> None:
        try:
            await saved.check()
        except SqlError as error:
            raise RegletaError(str(error)) from error

    settings = context.settings
    return (
        check
        if settings.url is not None or settings.hide or settings.hide_columns or settings.queries
        else None
    )


def _use_cases(context: MountContext[Settings]) -> "tuple[Statements, SavedQueries]":
    from regleta_sql.application.saved import SavedQueries
    from regleta_sql.domain.errors import SqlError

    settings = context.settings
    if settings._use_cases is None:
        queries = [
            SavedQuery(name, it.sql, it.description, it.params) for name, it in settings.queries.items()
        ]
        try:
            statements = _statements(context)
            settings._use_cases = statements, SavedQueries(queries, statements, context.name)
        except SqlError as error:
            raise RegletaError(str(error)) from error
    return settings._use_cases


def _statements(context: MountContext[Settings]) -> "Statements":
    from regleta_sql.adapters.urls import open_database, open_sample
    from regleta_sql.application.catalogue import Access, Catalogue
    from regleta_sql.application.database import Health
    from regleta_sql.application.statements import Statements
    from regleta_sql.domain.results import Limits
    from regleta_sql.domain.schema import Hidden

    settings = context.settings
    url, hidden = settings.url, Hidden(tuple(settings.hide), tuple(settings.hide_columns))
    database = (
        open_sample(hidden)
        if url is None
        else open_database(url.get_secret_value(), context.base_dir, hidden, writable=settings.writable)
    )
    health, access = Health(database, hidden), Access(context)
    catalogue = Catalogue(database, health, access, settings.timeout, context.embeddings)
    return Statements(database, catalogue, health, access, Limits(settings.max_rows, settings.timeout))
