"""How a collection and its pages are named to clients."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from regleta_docs.domain.contents import Contents, Entry
from regleta_docs.domain.reading import ReadError, nearest, quoted

MARKDOWN = "text/markdown"
SAMPLE_NOTICE = (
    "This is a sample: a short Spanish guide to Backbone.js. "
    "To serve your own Markdown folder, set `path` in the mount's settings."
)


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
