"""Pages, their sections and chapter numbers, and the pages that a collection has at one moment."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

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
    return unicodedata.normalize("NFC", " ".join(_NOT_TEXT.sub(" ", text).split()))


def paragraphs(text: str) -> list[str]:
    """Each on one line."""
    return [line for paragraph in _BLANK_LINE.split(text) if (line := one_line(paragraph))]


def page_path(path: str) -> str:
    """The one spelling of a path: macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path)


def chapters(paths: Iterable[str]) -> dict[str, str]:
    """The chapter number, in two digits or more, of each top-level page that has a number to itself."""
    numbers = {path: [int(n) for n in re.findall("[0-9]+", path)] for path in paths if "/" not in path}
    leading = Counter(found[0] for found in numbers.values() if found)
    anywhere = Counter(number for found in numbers.values() for number in set(found))
    numbered = {}
    for path, found in numbers.items():
        # Leading numbers compete only with each other, or 07-oauth2.md would cost 02-models.md its place.
        own = [n for n in found[:1] if leading[n] == 1] or [n for n in found if anywhere[n] == 1]
        if own:
            numbered[path] = f"{own[0]:02}"
    return numbered


@dataclass(frozen=True, slots=True)
class Entry:
    """A page as it is listed."""

    path: str
    title: str
    chapter: str | None


@dataclass(frozen=True)
class Contents:
    titles: Mapping[str, str] = field(default_factory=dict)
    """Of every page that is served, by path."""
    stamps: Mapping[str, str] = field(default_factory=dict)
    skipped: Sequence[Skipped] = ()
    pending: Collection[str] = ()
    """The pages that have yet to be indexed, in their turn."""
    links: Mapping[str, str] = field(default_factory=dict)
    """For each page that is a link, its target's path."""
    hidden: frozenset[str] = frozenset()
    """The paths that `without` has taken out."""
    numbers: Mapping[str, str] | None = None
    """The chapters' numbers, where they are not to be worked out from `titles`."""

    def without(self, hidden: frozenset[str]) -> Self:
        """What is left for one caller. Every chapter keeps its number."""
        return replace(
            self,
            titles={path: title for path, title in self.titles.items() if path not in hidden},
            skipped=[each for each in self.skipped if each.path not in hidden],
            pending=[path for path in self.pending if path not in hidden],
            hidden=hidden,
            numbers={path: number for path, number in self._chapters.items() if path not in hidden},
        )

    def entries(self) -> list[Entry]:
        """Chapters first."""
        numbers = self._chapters
        paths = sorted(numbers, key=lambda path: int(numbers[path])) + sorted(self.titles.keys() - numbers)
        return [self._entry(path) for path in paths]

    def entry(self, path: str) -> Entry | None:
        path = page_path(path)
        return self._entry(path) if path in self.titles else None

    def chapter(self, number: str) -> Entry | None:
        return next((self._entry(path) for path, own in self._chapters.items() if own == number), None)

    def unlike(self, other: Self) -> list[Entry]:
        """The pages that `other` lacks, or has with another text or chapter number."""
        return [
            self._entry(path)
            for path in self.titles
            if path not in other.titles
            or self.stamps[path] != other.stamps[path]
            or self._chapters.get(path) != other._chapters.get(path)
        ]

    def _entry(self, path: str) -> Entry:
        return Entry(path, self.titles[path], self._chapters.get(path))

    @cached_property
    def _chapters(self) -> Mapping[str, str]:
        return chapters(self.titles) if self.numbers is None else self.numbers
