"""A collection as a client sees it: the names of its pages, and those that its policy lets it read."""

import re
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from regleta import MountContext
from regleta_docs.application import Library
from regleta_docs.domain.contents import Contents, Entry
from regleta_docs.domain.reading import ReadError, nearest, quoted

MARKDOWN = "text/markdown"
SAMPLE_NOTICE = (
    "This is a sample: a short Spanish guide to Backbone.js. "
    "To serve your own Markdown folder, set `path` in the mount's settings."
)

_POLICIES_CACHED = 32
_NUMBERED = re.compile(r"([0-9]+)[^/]*")


@dataclass(frozen=True)
class Collection:
    name: str
    mount: str
    is_sample: bool

    def uri(self, entry: Entry) -> str:
        if entry.chapter:
            return self.chapter_uri(entry.chapter)
        return self.page_uri(entry.path)

    def uris(self, entry: Entry) -> set[str]:
        return {self.uri(entry), self.page_uri(entry.path)}

    def find(self, contents: Contents, asked: str) -> Entry:
        """The page, by any name that an answer or a listing gives it."""
        if entry := contents.entry(asked):
            return entry
        name, mount = re.escape(self.name), re.escape(self.mount)
        asked = asked.strip()
        path = asked.replace("\\", "/").removeprefix("./").lstrip("/")
        if uri := re.fullmatch(rf"{name}://(?:{mount}/)?page/(.+)", asked):
            path = unquote(uri[1])
        chapter = re.fullmatch(
            rf"(?:{name}://(?:{mount}/)?chapter/|{name}-chapter-|[Cc]hapter[ /])?([0-9]{{1,255}})", asked
        )
        if entry := contents.chapter(f"{int(chapter[1]):02}") if chapter else contents.entry(path):
            return entry
        for each in contents.skipped:
            if each.path == path:
                raise ReadError(f"Cannot read {path}: {each.reason}.")
        near = nearest(path, contents.titles)
        advice = f"Nearest: {quoted(near)}. " if near else ""
        raise ReadError(f"There is no page {asked[:200]!r}. {advice}`outline` with no page lists them all.")

    def resource_name(self, entry: Entry) -> str:
        return f"{self.name}-chapter-{entry.chapter}" if entry.chapter else entry.path

    def described(self, description: str) -> str:
        return f"{description} {SAMPLE_NOTICE}" if self.is_sample else description

    def page_uri(self, path: str) -> str:
        return f"{self.name}://page/{quote(path)}"

    def chapter_uri(self, number: str) -> str:
        return f"{self.name}://chapter/{number}"


class Access:
    """A page that the caller's policy keeps from it, by either URI, looks absent."""

    def __init__(self, context: MountContext[Any], collection: Collection, library: Library) -> None:
        self._context = context
        self._collection = collection
        self._library = library
        self._cache: dict[Hashable, tuple[Contents, Contents]] = {}
        """By policy: the whole collection, and the part of it that may be seen."""
        self._caching = threading.Lock()

    def may_read(self, contents: Contents, entry: Entry) -> bool:
        entries = [entry]
        if target := contents.links.get(entry.path):
            entries.append(contents.entry(target) or Entry(target, "", None))
        return all(self._context.may_read(uri) for each in entries for uri in self._uris(each))

    def contents(self) -> Contents:
        """It may ask about every page, so call it from a worker thread."""
        whole = self._library.contents
        if (rules := self._context.read_rules()) is None:
            return whole
        with self._caching:
            before, visible = self._cache.pop(rules, (Contents(), Contents()))
            if not whole.lists_as(before):
                # A new title changes the listing too, but not what is hidden.
                hidden = visible.hidden if _paths(before) == _paths(whole) else self._hidden(whole)
                visible = whole.without(hidden) if hidden else whole
            elif before is not whole:
                visible = visible.as_of(whole) if visible.hidden else whole
            self._cache[rules] = whole, visible
            if len(self._cache) > _POLICIES_CACHED:
                del self._cache[next(iter(self._cache))]
        return visible

    def _hidden(self, whole: Contents) -> frozenset[str]:
        pages = [entry.path for entry in whole.entries() if not self.may_read(whole, entry)]
        others = [*(each.path for each in whole.skipped), *whole.unserved]
        return frozenset([*pages, *(path for path in others if not self._may_name(whole, path))])

    def _uris(self, entry: Entry) -> set[str]:
        uris = self._collection.uris(entry)
        # A copy of 01-pay.md costs it its chapter URI, which must not free it from a rule on that URI.
        if numbered := _NUMBERED.fullmatch(entry.path):
            uris.add(self._collection.chapter_uri(f"{int(numbered[1]):02}"))
        return uris

    def _may_name(self, whole: Contents, path: str) -> bool:
        """It may be a folder, which a rule such as `private/*` covers only with its slash."""
        as_folder = self._collection.page_uri(f"{path}/")
        return self.may_read(whole, Entry(path, "", None)) and self._context.may_read(as_folder)


def _paths(contents: Contents) -> tuple[object, ...]:
    return contents.titles.keys(), contents.skipped, contents.links, contents.unserved
