"""The tools `read` and `outline`, which give clients without resources all that resources do."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel, Field

from regleta_docs.application.library import Library
from regleta_docs.domain.contents import Entry
from regleta_docs.domain.reading import Heading, ReadError, find_heading, headings, parts, pick, section_text
from regleta_docs.server.access import Access
from regleta_docs.server.collection import SAMPLE_NOTICE, Collection

_OUTLINE_LINES = 200

Line = TypeVar("Line")
PageName = Annotated[str, Field(max_length=4096, description="A page's path, URI or chapter number")]
SectionName = Annotated[str, Field(max_length=4096, description="A heading, as a hit or the outline has it")]
PartNumber = Annotated[int, Field(ge=1, description="Which part of a long answer")]


class InParts(BaseModel):
    part: int
    parts: int
    note: str | None = Field(default=None, description="Says so if the pages are a sample")


class Reading(InParts):
    page: str
    title: str
    uri: str
    section: str = Field(description="Empty for the whole page")
    text: str


class ListedPage(BaseModel):
    page: str
    title: str
    uri: str


class Outline(InParts):
    pages: list[ListedPage] = Field(description="The page that was asked for, or else the collection's")
    headings: list[Heading] = Field(description="Those of the page that was asked for")


class ReadingTools:
    """The SDK runs these in worker threads."""

    def __init__(self, collection: Collection, library: Library, access: Access) -> None:
        self._collection = collection
        self._library = library
        self._access = access

    def read(
        self, page: PageName, section: SectionName = "", part: PartNumber = 1
    ) -> Annotated[CallToolResult, Reading]:
        try:
            entry = self._collection.find(self._access.contents(), page)
            found = self._library.page(entry)
            heading = find_heading(found, section) if section.strip() else ""
            texts = parts(section_text(found, heading) if heading else found.text)
            text = pick(texts, part)
        except ReadError as error:
            raise ToolError(self._collection.described(str(error))) from error
        uri = self._collection.uri(entry)
        answer = Reading(
            page=entry.path,
            title=found.title,
            uri=uri,
            section=heading,
            text=text,
            part=part,
            parts=len(texts),
        )
        return self._result(text or f"{entry.path} is empty.", answer)

    def outline(self, page: PageName = "", part: PartNumber = 1) -> Annotated[CallToolResult, Outline]:
        contents = self._access.contents()
        shown: Sequence[Heading] = ()
        try:
            if page.strip():
                entries: Sequence[Entry] = [self._collection.find(contents, page)]
                shown, count = _part(headings(self._library.page(entries[0])), part)
            else:
                entries, count = _part(contents.entries(), part)
        except ReadError as error:
            raise ToolError(self._collection.described(str(error))) from error
        pages = [ListedPage(page=e.path, title=e.title, uri=self._collection.uri(e)) for e in entries]
        lines = [f"{each.title} ({each.page}) {each.uri}" for each in pages]
        lines += [f"{'#' * each.level} {each.section}" for each in shown]
        answer = Outline(pages=pages, headings=list(shown), part=part, parts=count)
        return self._result("\n".join(lines) or "The collection has no pages.", answer)

    def _result(self, text: str, answer: InParts) -> CallToolResult:
        if self._collection.is_sample:
            answer.note = SAMPLE_NOTICE
            text += f"\n\n[{SAMPLE_NOTICE}]"
        if answer.parts > 1:
            more = (
                f" Call again with part={answer.part + 1} for the next." if answer.part < answer.parts else ""
            )
            text += f"\n\n[Part {answer.part} of {answer.parts}.{more}]"
        structured = answer.model_dump(exclude_none=True)
        return CallToolResult(content=[TextContent(text=text)], structured_content=structured)


def _part(lines: Sequence[Line], number: int) -> tuple[Sequence[Line], int]:
    starts = range(0, len(lines) or 1, _OUTLINE_LINES)
    start = pick(starts, number)
    return lines[start : start + _OUTLINE_LINES], len(starts)
