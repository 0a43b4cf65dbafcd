"""The hooks: the one place where the layers are wired together and handed to Regleta."""

from __future__ import annotations

import hashlib
import json
import logging
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field, field_validator

from regleta import MountContext, RegletaError, hookimpl
from regleta_docs.adapters.documents.formats import FORMATS, MARKDOWN, Format

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

logger = logging.getLogger(__name__)

SAMPLE = Path(__file__).with_name("sample")

Glob = Annotated[str, Field(min_length=1)]


class Settings(BaseModel):
    path: Path | None = None
    # It becomes a URI's scheme and part of a tool's name.
    collection: str | None = Field(default=None, pattern=r"^[a-z][a-z0-9-]*$")
    include: list[Glob] = []
    exclude: list[Glob] = []
    formats: list[str] = Field(default=[MARKDOWN.name], min_length=1)
    drafts: bool = False

    @field_validator("formats")
    @classmethod
    def _known(cls, formats: list[str]) -> list[str]:
        known = [each.name for each in FORMATS]
        for name in formats:
            if name not in (*known, "*"):
                raise ValueError(f'{name!r} is not a format. Choose from {", ".join(known)}, or "*" for all')
        return formats

    @property
    def chosen(self) -> tuple[Format, ...]:
        """The sample is Markdown, whatever `formats` says."""
        names = self.formats if self.path else [MARKDOWN.name]
        return tuple(each for each in FORMATS if each.name in names or "*" in names)


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    from regleta_docs.adapters.folder import MarkdownFolder
    from regleta_docs.adapters.index.store import SqliteIndex
    from regleta_docs.adapters.watch import changes
    from regleta_docs.application import Library, SourceError
    from regleta_docs.domain.selection import Selection
    from regleta_docs.server.collection import Access, Collection
    from regleta_docs.server.handlers import DocsServer

    settings = context.settings
    path = settings.path
    _require_libraries(settings.chosen)
    selection = Selection(settings.include, settings.exclude)
    folder = MarkdownFolder(path or SAMPLE, selection, settings.chosen, drafts=settings.drafts)
    index = SqliteIndex(context.data_dir / _index_name(settings) if path else None)
    library = Library(folder, index, context.embeddings.index() if context.embeddings else None)
    try:
        library.indexer.scan()
        folder.check_exclude()
    except SourceError as error:
        library.indexer.close()
        raise RegletaError(str(error)) from error
    if not library.contents.titles:
        logger.warning("Mount %s has no pages: no file of its `formats` was read in %s.", context.name, path)

    name = settings.collection or (context.name if path else "backbone")
    collection = Collection(name, context.name, is_sample=path is None)
    access = Access(context, collection, library)
    return DocsServer(collection, library, access, partial(changes, folder) if path else None)


@hookimpl
def regleta_is_sample(context: MountContext[Settings]) -> bool:
    return context.settings.path is None


def _require_libraries(formats: tuple[Format, ...]) -> None:
    if lacking := [each.name for each in formats if not all(map(find_spec, each.libraries))]:
        raise RegletaError(
            f"Serving {', '.join(lacking)} needs some libraries. "
            "Install regleta's `documents` extra: regleta[documents]."
        )


def _index_name(settings: Settings) -> str:
    """One file for each choice of pages, since processes with other settings may share the data folder."""
    # Defaults add nothing, so an upgrade replaces the old index instead of leaving it behind.
    others = [each.name for each in settings.chosen] if settings.chosen != (MARKDOWN,) else []
    others += ["drafts"] if settings.drafts else []
    choice = json.dumps([str(settings.path), sorted(settings.include), sorted(settings.exclude), *others])
    return f"index-{hashlib.sha256(choice.encode()).hexdigest()[:16]}.sqlite"
