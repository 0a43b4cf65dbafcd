"""The hooks and settings: the one place where the layers are wired together."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, Field, SecretStr

from regleta import MountContext, RegletaError, hookimpl

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer


class Settings(BaseModel):
    url: SecretStr | None = Field(None, description="A SQLite file, as a path or URL; without it, the sample")
    max_rows: int = Field(200, ge=1, description="The most rows in one answer")
    timeout: float = Field(30, gt=0, allow_inf_nan=False, description="Seconds before a query is stopped")


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> "MCPServer":
    # Imported here, so that commands which start no mount do not load the SDK.
    from regleta_sql.adapters.sample import open_sample
    from regleta_sql.adapters.urls import open_database
    from regleta_sql.application import Reader
    from regleta_sql.domain.errors import SqlError
    from regleta_sql.domain.results import Limits
    from regleta_sql.server import build_server

    settings, url = context.settings, context.settings.url
    try:
        database = open_sample() if url is None else open_database(url.get_secret_value(), context.base_dir)
    except SqlError as error:
        raise RegletaError(str(error)) from error
    return build_server(Reader(database, Limits(settings.max_rows, settings.timeout)), sample=url is None)
