"""The pages that a caller may see. One that its policy keeps from it, by either URI, looks absent."""

import re
import threading
from collections.abc import Hashable
from typing import Any

from regleta import MountContext
from regleta_docs.application.library import Library
from regleta_docs.domain.contents import Contents, Entry
from regleta_docs.server.collection import Collection

_POLICIES_CACHED = 32
_NUMBERED = re.compile(r"([0-9]+)[^/]*")


class Access:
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
            if before is not whole:
                # Each rescan makes new contents, and seldom with other paths.
                hidden = visible.hidden if _paths(before) == _paths(whole) else self._hidden(whole)
                visible = whole.without(hidden) if hidden else whole
            self._cache[rules] = whole, visible
            if len(self._cache) > _POLICIES_CACHED:
                del self._cache[next(iter(self._cache))]
        return visible

    def _hidden(self, whole: Contents) -> frozenset[str]:
        pages = [entry.path for entry in whole.entries() if not self.may_read(whole, entry)]
        return frozenset([*pages, *(each.path for each in whole.skipped if not self._may_name(each.path))])

    def _uris(self, entry: Entry) -> set[str]:
        uris = self._collection.uris(entry)
        # A copy of 01-pay.md costs it its chapter URI, which must not free it from a rule on that URI.
        if numbered := _NUMBERED.fullmatch(entry.path):
            uris.add(self._collection.chapter_uri(f"{int(numbered[1]):02}"))
        return uris

    def _may_name(self, skipped: str) -> bool:
        """It may be a folder, which a rule such as `private/*` covers only with its slash."""
        return all(self._context.may_read(self._collection.page_uri(skipped + end)) for end in ("", "/"))


def _paths(contents: Contents) -> tuple[object, ...]:
    return contents.titles.keys(), contents.skipped, contents.links
