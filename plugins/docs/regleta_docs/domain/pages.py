"""Pages, their sections, and which of them are chapters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Section:
    heading: str
    """Plain text; empty for what comes before the first heading."""
    text: str
    """The Markdown from the heading's own line to the next heading."""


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
