"""The hooks and settings: the one place where the layers are wired together."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, Field, PrivateAttr, SecretStr, model_validator

from regleta import MountContext, RegletaError, hookimpl

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

    from regleta_sql.application.statements import Statements


class Settings(BaseModel):
    url: SecretStr | None = Field(
        None, description="A SQLite file, or a postgres:// or mysql:// URL; without it, the sample"
    )
    max_rows: int = Field(200, ge=1, description="The most rows in one answer")
    timeout: float = Field(30, gt=0, allow_inf_nan=False, description="Seconds before a query is stopped")
    writable: bool = Field(False, description="Whether to list the tool `execute`, which changes data")
    hide: list[str] = Field([], description="Tables to leave out of the schema and refuse, as names or globs")
    hide_columns: list[str] = Field([], description="Columns to keep from agents, as table.column or globs")

    # A mount's hooks get the same settings, so this is how its server and its health check share a pool.
    _statements: "Statements | None" = PrivateAttr(None)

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
        _statements(context),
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

    health = _statements(context).health

    async def check() -> None:
        try:
            await health.check()
        except SqlError as error:
            raise RegletaError(str(error)) from error

    settings = context.settings
    return check if settings.url is not None or settings.hide or settings.hide_columns else None


def _statements(context: MountContext[Settings]) -> "Statements":
    from regleta_sql.adapters.urls import open_database, open_sample
    from regleta_sql.application.catalogue import Access, Catalogue
    from regleta_sql.application.database import Health
    from regleta_sql.application.statements import Statements
    from regleta_sql.domain.errors import SqlError
    from regleta_sql.domain.results import Limits
    from regleta_sql.domain.schema import Hidden

    settings = context.settings
    if settings._statements is None:
        url, hidden = settings.url, Hidden(tuple(settings.hide), tuple(settings.hide_columns))
        try:
            database = (
                open_sample(hidden)
                if url is None
                else open_database(
                    url.get_secret_value(), context.base_dir, hidden, writable=settings.writable
                )
            )
            health = Health(database, hidden)
        except SqlError as error:
            raise RegletaError(str(error)) from error
        access = Access(context)
        catalogue = Catalogue(database, health, access, settings.timeout, context.embeddings)
        limits = Limits(settings.max_rows, settings.timeout)
        settings._statements = Statements(database, catalogue, health, access, limits)
    return settings._statements
