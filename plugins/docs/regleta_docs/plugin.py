"""The hooks: the one place where the layers are wired together and handed to Regleta."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from regleta import MountContext, hookimpl

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

logger = logging.getLogger(__name__)

SAMPLE = Path(__file__).with_name("sample")


class Settings(BaseModel):
    path: Path | None = None
    # It becomes a URI's scheme and part of a tool's name.
    collection: str | None = Field(default=None, pattern=r"^[a-z][a-z0-9-]*$")


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    from regleta_docs.adapters.folder import MarkdownFolder
    from regleta_docs.adapters.memory_index import MemoryIndex
    from regleta_docs.application import Library
    from regleta_docs.server.collection import Collection
    from regleta_docs.server.handlers import DocsServer

    path = context.settings.path
    library = Library(MemoryIndex())
    library.load(MarkdownFolder(path or SAMPLE))
    for skipped in library.skipped:
        logger.warning("Mount %s skipped %r: %s.", context.name, skipped.path, skipped.reason)
    if not library.entries():
        logger.warning("Mount %s has no pages: no Markdown file was read in %s.", context.name, path)

    name = context.settings.collection or (context.name if path else "backbone")
    return DocsServer(Collection(name, is_sample=path is None), library)
