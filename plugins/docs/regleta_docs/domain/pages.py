"""Pages and their sections."""

import re
import unicodedata
from dataclasses import dataclass

_NOT_TEXT = re.compile("[\0\ud800-\udfff\ufffe\uffff]")
_BLANK_LINE = re.compile(r"\n\s*\n")


@dataclass(frozen=True, slots=True)
class Section:
    heading: str
    """Plain text; empty for what comes before the first heading."""
    text: str
    """The Markdown from the heading's own line to the next heading, or to the end of its place."""
    place: str = ""
    """Such as "page 3" or "slide 2". A section that runs on into the next is a new one with its heading."""
    level: int = 0
    """From 1 to 6 if the text opens with the heading, else 0."""
    anchors: str = ""
    """The ids that the author gave the heading, with spaces between them."""


@dataclass(frozen=True, slots=True)
class Page:
    path: str
    title: str
    sections: tuple[Section, ...]

    @property
    def text(self) -> str:
        return "".join(section.text for section in self.sections)


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file or folder that could not be served."""

    path: str
    reason: str


def one_line(text: str) -> str:
    """`text` with single spaces and composed accents, so that a phrase is found across a line break."""
    # Most lines of prose are so already, and telling costs less than splitting them into words.
    if text.isprintable() and "  " not in text:
        return unicodedata.normalize("NFC", text.strip())
    return unicodedata.normalize("NFC", " ".join(_NOT_TEXT.sub(" ", text).split()))


def paragraphs(text: str) -> list[str]:
    """Each on one line."""
    return [line for paragraph in _BLANK_LINE.split(text) if (line := one_line(paragraph))]


def page_path(path: str) -> str:
    """The one spelling of a path: macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path)
