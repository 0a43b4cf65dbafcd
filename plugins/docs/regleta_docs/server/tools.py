"""The answers of the tools: a search's, and `read` and `outline` for clients without resources."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, TypeVar

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ResourceLink, TextContent
from pydantic import BaseModel, Field

from regleta_docs.application import Hit, Library, Results
from regleta_docs.domain.contents import Contents, Entry
from regleta_docs.domain.excerpts import Excerpt
from regleta_docs.domain.places import find_place, place_text
from regleta_docs.domain.queries import Query
from regleta_docs.domain.reading import (
    Heading,
    ReadError,
    find_heading,
    headings,
    parts,
    pick,
    quoted,
    section_text,
)
from regleta_docs.server.collection import MARKDOWN, SAMPLE_NOTICE, Access, Collection

_SKIPPED_NAMED = 5
_LONGEST_ECHO = 100

_OUTLINE_LINES = 200

Line = TypeVar("Line")
PageName = Annotated[str, Field(max_length=4096, description="A page's path, URI or chapter number")]
SectionName = Annotated[str, Field(max_length=4096, description="A heading, as a hit or the outline has it")]
PlaceName = Annotated[str, Field(max_length=100, description='In a PDF or deck: "page 3" or "slide 2"')]
PartNumber = Annotated[int, Field(ge=1, description="Which part of a long answer")]


class FoundPage(BaseModel):
    page: str = Field(description="The page's path in the collection")
    title: str
    uri: str
    excerpts: list[Excerpt]


class SearchAnswer(BaseModel):
    items: list[FoundPage] = Field(description="Best first")
    total: int = Field(description="How many pages match, before `limit`")
    notes: list[str]


def search_answer(collection: Collection, query: Query, results: Results) -> CallToolResult:
    answer = SearchAnswer(
        items=[_found_page(collection, hit) for hit in results.hits],
        total=results.total,
        notes=_notes(collection, results),
    )
    headline = _headline(query, answer, is_partial=bool(results.contents.pending))
    blocks = [headline, *(_block(n, item) for n, item in enumerate(answer.items, 1))]
    summary = TextContent(text="\n\n".join(blocks + answer.notes))
    return CallToolResult(
        content=[summary, *(_link(collection, hit) for hit in results.hits)],
        structured_content=answer.model_dump(exclude_defaults=True),
    )


def _found_page(collection: Collection, hit: Hit) -> FoundPage:
    entry = hit.entry
    return FoundPage(page=entry.path, title=entry.title, uri=collection.uri(entry), excerpts=hit.excerpts)


def _link(collection: Collection, hit: Hit) -> ResourceLink:
    return ResourceLink(
        uri=collection.uri(hit.entry),
        name=collection.resource_name(hit.entry),
        title=hit.entry.title,
        description=hit.excerpts[0].text if hit.excerpts else None,
        mime_type=MARKDOWN,
    )


def _headline(query: Query, answer: SearchAnswer, *, is_partial: bool) -> str:
    text = query.text if len(query.text) <= _LONGEST_ECHO else query.text[:_LONGEST_ECHO] + "…"
    asked = f'"{text}" in {query.folder}' if query.folder else f'"{text}"'
    if not answer.total and is_partial:
        return f"No page matches {asked} so far."
    if not answer.total:
        advice = "Try without caseSensitive." if query.case_sensitive else "Try other words."
        return f"No page matches {asked}. {advice}"
    count = "1 page matches" if answer.total == 1 else f"{answer.total} pages match"
    shown = f" Showing the best {len(answer.items)}." if len(answer.items) < answer.total else ""
    return f"{count} {asked}.{shown}"


def _block(position: int, item: FoundPage) -> str:
    lines = [f"{position}. {item.title} ({item.page})", item.uri]
    for each in item.excerpts:
        where = ", ".join(filter(None, (each.section, each.place)))
        lines.append(f"- [{where}] {each.text}" if where else f"- {each.text}")
    return "\n   ".join(lines)


def _notes(collection: Collection, results: Results) -> list[str]:
    skipped = results.contents.skipped
    notes = [f"Near spellings: {quoted(results.near_spellings)}."] if results.near_spellings else []
    if results.contents.pending:
        notes.append(_partial(results.contents))
    if results.notice:
        notes.append(results.notice)
    notes += [f"Skipped {each.path}: {each.reason}." for each in skipped[:_SKIPPED_NAMED]]
    if len(skipped) > _SKIPPED_NAMED:
        notes.append(f"Skipped {len(skipped) - _SKIPPED_NAMED} more, which the gateway's log names.")
    if not results.total:
        notes += _unserved(results.contents)
    if collection.is_sample:
        notes.append(SAMPLE_NOTICE)
    return notes


def _unserved(contents: Contents) -> list[str]:
    servable = [kind for kind in contents.unserved.values() if not kind.startswith(".")]
    others = [kind for kind in contents.unserved.values() if kind.startswith(".")]
    advice = (
        (servable, "To serve them, add their formats to the mount's `formats`."),
        (others, "`formats` cannot serve these: save them as PDF."),
    )
    return [f"Not searched: {_counted(kinds)}. {remedy}" for kinds, remedy in advice if kinds]


def _counted(kinds: Sequence[str]) -> str:
    each = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kinds).most_common())
    return f"{len(kinds):,} {'file' if len(kinds) == 1 else 'files'} ({each})"


def _partial(contents: Contents) -> str:
    pages = len(contents.titles)
    return (
        f"These results are partial: {pages - len(contents.pending):,} of {pages:,} pages are indexed. "
        "Search again shortly, with the gateway left running."
    )


class InParts(BaseModel):
    part: int
    parts: int
    note: str | None = Field(default=None, description="Says so if the pages are a sample")


class Reading(InParts):
    page: str
    title: str
    uri: str
    section: str = Field(description="Empty for the whole page")
    place: str = Field(default="", description="The page of a PDF or the slide that was asked for")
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
        self, page: PageName, section: SectionName = "", part: PartNumber = 1, place: PlaceName = ""
    ) -> Annotated[CallToolResult, Reading]:
        try:
            entry = self._collection.find(self._access.contents(), page)
            found = self._library.page(entry)
            # A hit names both, and the place is the narrower as a rule.
            place = find_place(found, place) if place.strip() else ""
            heading = find_heading(found, section) if section.strip() and not place else ""
            whole = section_text(found, section) if heading else found.text
            texts = parts(place_text(found, place) if place else whole)
            text = pick(texts, part)
        except ReadError as error:
            raise ToolError(self._collection.described(str(error))) from error
        uri = self._collection.uri(entry)
        answer = Reading(
            page=entry.path,
            title=found.title,
            uri=uri,
            section=heading,
            place=place,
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
        lines += map(_outline_line, shown)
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
        structured = answer.model_dump(exclude_defaults=True)
        return CallToolResult(content=[TextContent(text=text)], structured_content=structured)


def _outline_line(heading: Heading) -> str:
    line = f"{'#' * heading.level} {heading.section}"
    return f"{line} ({heading.place})" if heading.place else line


def _part(lines: Sequence[Line], number: int) -> tuple[Sequence[Line], int]:
    starts = range(0, len(lines) or 1, _OUTLINE_LINES)
    start = pick(starts, number)
    return lines[start : start + _OUTLINE_LINES], len(starts)
