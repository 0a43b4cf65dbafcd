"""The server of one collection: its pages as resources, and its tools."""

from collections.abc import Callable
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError
from mcp.server.mcpserver.resources.templates import ResourceSecurity
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.types import CallToolResult, Resource, ToolAnnotations
from pydantic import Field

from regleta import __version__
from regleta_docs.application import Library
from regleta_docs.domain.contents import Entry
from regleta_docs.domain.queries import SHORTEST_QUERY, Query, SearchError
from regleta_docs.domain.reading import ReadError
from regleta_docs.server.collection import MARKDOWN, Access, Collection
from regleta_docs.server.sync import IndexSync, Watch
from regleta_docs.server.tools import ReadingTools, SearchAnswer, search_answer

QueryText = Annotated[
    str,
    Field(min_length=SHORTEST_QUERY, max_length=10_000, description="Words, a question or an identifier"),
]
CaseSensitive = Annotated[bool, Field(description="Find only this literal text, in this case")]
MaxExcerpts = Annotated[int, Field(ge=1, le=5, description="The most excerpts from each page")]
Limit = Annotated[int, Field(ge=1, le=100, description="The most pages to return")]
Folder = Annotated[str, Field(max_length=4096, description="Search only this folder and those inside it")]


class DocsServer(MCPServer):
    def __init__(self, collection: Collection, library: Library, access: Access, watch: Watch | None) -> None:
        bus = InMemorySubscriptionBus()
        self._sync = IndexSync(collection, library, bus, watch)
        super().__init__(
            "docs",
            version=__version__,
            instructions=collection.described(
                f"The Markdown pages of the collection {collection.name}. "
                "Search them, then read the pages or sections that the answer names."
            ),
            # A path is only looked up among the pages, and the SDK's check would refuse "A: notes.md".
            resource_security=ResourceSecurity(reject_absolute_paths=False),
            subscriptions=bus,
            lifespan=self._sync.running,
            log_level=None,
        )
        self._collection = collection
        self._library = library
        self._access = access
        # More searches at once would finish no sooner, and would take the event loop's turns.
        self._searches = CapacityLimiter(2)
        reading = ReadingTools(collection, library, access)
        self._add_read_only_tool(
            f"search-{collection.name}",
            self.search,
            f"Search the {collection.name} pages, ignoring case and accents. "
            "Gives excerpts and a link for each matching page, best first.",
        )
        self._add_read_only_tool(
            "read",
            reading.read,
            f"Read one of the {collection.name} pages, or one section with its subsections, as Markdown. "
            "Long text comes in parts.",
        )
        self._add_read_only_tool(
            "outline",
            reading.outline,
            f"List a page's headings or, with no page, the {collection.name} pages.",
        )
        self.resource(f"{collection.name}://page/{{+path}}", name="page", mime_type=MARKDOWN)(self.page)
        self.resource(f"{collection.name}://chapter/{{number}}", name="chapter", mime_type=MARKDOWN)(
            self.chapter
        )

    async def list_resources(self) -> list[Resource]:
        return await to_thread.run_sync(self._resources)

    async def search(
        self,
        query: QueryText,
        caseSensitive: CaseSensitive = False,
        maxExcerpts: MaxExcerpts = 3,
        limit: Limit = 10,
        folder: Folder = "",
    ) -> Annotated[CallToolResult, SearchAnswer]:
        try:
            asked = Query.parse(query, case_sensitive=caseSensitive, folder=folder)
            await self._sync.caught_up()
            results = await to_thread.run_sync(
                lambda: self._library.search(self._access.contents(), asked, limit, maxExcerpts),
                limiter=self._searches,
            )
        except SearchError as error:
            raise ToolError(self._collection.described(str(error))) from error
        return search_answer(self._collection, asked, results)

    def page(self, path: str) -> str:
        """Any page, by its path in the collection."""
        return self._text(self._library.contents.entry(path), f"page {path[:200]!r}")

    def chapter(self, number: str) -> str:
        """A chapter, by its number in two digits."""
        return self._text(self._library.contents.chapter(number), f"chapter {number[:200]!r}")

    def _add_read_only_tool(self, name: str, tool: Callable[..., object], description: str) -> None:
        self.add_tool(
            tool,
            name=name,
            description=self._collection.described(description),
            annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )

    def _text(self, entry: Entry | None, asked: str) -> str:
        if entry is None or not self._access.may_read(self._library.contents, entry):
            raise ResourceNotFoundError(
                f"The collection {self._collection.name} has no {asked}. List its resources, or search it."
            )
        try:
            return self._library.page(entry).text
        except ReadError as error:
            raise ResourceNotFoundError(str(error)) from error

    def _resources(self) -> list[Resource]:
        collection = self._collection
        return [
            Resource(
                uri=collection.uri(entry),
                name=collection.resource_name(entry),
                title=entry.title,
                description=collection.described(f"The page {entry.path}."),
                mime_type=MARKDOWN,
                # So that the gateway applies a rule on either URI to both.
                _meta={"regleta/aliases": [collection.page_uri(entry.path)]} if entry.chapter else None,
            )
            for entry in self._library.contents.entries()
        ]
