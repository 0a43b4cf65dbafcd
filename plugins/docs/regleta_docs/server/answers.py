"""A search's answer, three ways: as text, as links and as structured content."""

from mcp.types import CallToolResult, ResourceLink, TextContent
from pydantic import BaseModel, Field

from regleta_docs.application.library import Hit, Results
from regleta_docs.domain.contents import Contents
from regleta_docs.domain.excerpts import Excerpt
from regleta_docs.domain.queries import Query
from regleta_docs.domain.reading import quoted
from regleta_docs.server.collection import MARKDOWN, SAMPLE_NOTICE, Collection

_SKIPPED_NAMED = 5
_LONGEST_ECHO = 100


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
    blocks = [_headline(query, answer), *(_block(n, item) for n, item in enumerate(answer.items, 1))]
    summary = TextContent(text="\n\n".join(blocks + answer.notes))
    return CallToolResult(
        content=[summary, *(_link(collection, hit) for hit in results.hits)],
        structured_content=answer.model_dump(),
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


def _headline(query: Query, answer: SearchAnswer) -> str:
    text = query.text if len(query.text) <= _LONGEST_ECHO else query.text[:_LONGEST_ECHO] + "…"
    asked = f'"{text}" in {query.folder}' if query.folder else f'"{text}"'
    if not answer.total:
        advice = "Try without caseSensitive." if query.case_sensitive else "Try other words."
        return f"No page matches {asked}. {advice}"
    count = "1 page matches" if answer.total == 1 else f"{answer.total} pages match"
    shown = f" Showing the best {len(answer.items)}." if len(answer.items) < answer.total else ""
    return f"{count} {asked}.{shown}"


def _block(position: int, item: FoundPage) -> str:
    lines = [f"{position}. {item.title} ({item.page})", item.uri]
    lines += [
        f"- [{each.section}] {each.text}" if each.section else f"- {each.text}" for each in item.excerpts
    ]
    return "\n   ".join(lines)


def _notes(collection: Collection, results: Results) -> list[str]:
    skipped = results.contents.skipped
    notes = [f"Near spellings: {quoted(results.near_spellings)}."] if results.near_spellings else []
    if results.contents.pending:
        notes.append(_partial(results.contents))
    notes += [f"Skipped {each.path}: {each.reason}." for each in skipped[:_SKIPPED_NAMED]]
    if len(skipped) > _SKIPPED_NAMED:
        notes.append(f"Skipped {len(skipped) - _SKIPPED_NAMED} more, which the gateway's log names.")
    if collection.is_sample:
        notes.append(SAMPLE_NOTICE)
    return notes


def _partial(contents: Contents) -> str:
    pages = len(contents.titles)
    return (
        f"These results are partial: {pages - len(contents.pending):,} of {pages:,} pages are indexed. "
        "Search again shortly."
    )
