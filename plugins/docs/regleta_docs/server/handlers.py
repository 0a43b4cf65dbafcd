"""The server of one collection: its pages as resources, and its search tool."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError
from mcp.server.mcpserver.resources.templates import ResourceSecurity
from mcp.types import CallToolResult, Resource, ToolAnnotations
from pydantic import Field

from regleta import __version__
from regleta_docs.application import Library
from regleta_docs.domain.pages import Page
from regleta_docs.domain.queries import SHORTEST_QUERY, Query, SearchError
from regleta_docs.server.answers import SearchAnswer, search_answer
from regleta_docs.server.collection import MARKDOWN, Collection

QueryText = Annotated[
    str,
    Field(min_length=SHORTEST_QUERY, max_length=10_000, description="Words, a question or an identifier"),
]
CaseSensitive = Annotated[bool, Field(description="Find only this literal text, in this case")]
MaxExcerpts = Annotated[int, Field(ge=1, le=5, description="The most excerpts from each page")]
Limit = Annotated[int, Field(ge=1, le=100, description="The most pages to return")]
Folder = Annotated[str, Field(max_length=4096, description="Search only this folder and those inside it")]


class DocsServer(MCPServer):
    def __init__(self, collection: Collection, library: Library) -> None:
        super().__init__(
            "docs",
            version=__version__,
            instructions=collection.described(
                f"The Markdown pages of the collection {collection.name}. "
                "Search them, then read the resources that the answer links to."
            ),
            # A path is only looked up among the pages, and the SDK's check would refuse "A: notes.md".
            resource_security=ResourceSecurity(reject_absolute_paths=False),
            log_level=None,
        )
        self._collection = collection
        self._library = library
        # More searches at once would finish no sooner, and would take the event loop's turns.
        self._searches = CapacityLimiter(2)
        self.add_tool(
            self.search,
            name=f"search-{collection.name}",
            description=collection.described(
                f"Search the {collection.name} pages, ignoring case and accents. "
                "Gives excerpts and a link for each matching page, best first."
            ),
            annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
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
            results = await to_thread.run_sync(
                self._library.search, asked, limit, maxExcerpts, limiter=self._searches
            )
        except SearchError as error:
            raise ToolError(str(error)) from error
        return search_answer(self._collection, asked, results, self._library.skipped)

    def page(self, path: str) -> str:
        """Any page, by its path in the collection."""
        return self._text(self._library.page(path), f"page {path[:200]!r}")

    def chapter(self, number: str) -> str:
        """A chapter, by its number in two digits."""
        return self._text(self._library.chapter(number), f"chapter {number[:200]!r}")

    def _text(self, page: Page | None, asked: str) -> str:
        if page is None:
            raise ResourceNotFoundError(
                f"The collection {self._collection.name} has no {asked}. List its resources, or search it."
            )
        return page.text

    def _resources(self) -> list[Resource]:
        collection = self._collection
        return [
            Resource(
                uri=collection.uri(entry),
                name=collection.resource_name(entry),
                title=entry.title,
                description=collection.described(f"The page {entry.path}."),
                mime_type=MARKDOWN,
            )
            for entry in self._library.entries()
        ]
