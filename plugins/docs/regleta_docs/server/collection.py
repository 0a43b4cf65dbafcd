"""How a collection and its pages are named to clients."""

from dataclasses import dataclass
from urllib.parse import quote

from regleta_docs.application import Entry

MARKDOWN = "text/markdown"
SAMPLE_NOTICE = (
    "This is a sample: a short Spanish guide to Backbone.js. "
    "To serve your own Markdown folder, set `path` in the mount's settings."
)


@dataclass(frozen=True)
class Collection:
    name: str
    is_sample: bool

    def uri(self, entry: Entry) -> str:
        if entry.chapter:
            return f"{self.name}://chapter/{entry.chapter}"
        return f"{self.name}://page/{quote(entry.path)}"

    def resource_name(self, entry: Entry) -> str:
        return f"{self.name}-chapter-{entry.chapter}" if entry.chapter else entry.path

    def described(self, description: str) -> str:
        return f"{description} {SAMPLE_NOTICE}" if self.is_sample else description
