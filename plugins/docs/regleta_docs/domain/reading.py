"""A page's headings, its sections by name, and long text in parts."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import TypeVar

from regleta.text import fold
from regleta_docs.domain.pages import Page, Section

PART_LENGTH = 20_000
_NEAREST_NAMED = 5
_HASHES = re.compile(r" {0,3}(#{1,6})\s")
_UNDERLINE = re.compile(r"^ {0,3}(=+|-+)[ \t]*$", re.MULTILINE)

Part = TypeVar("Part")


class ReadError(LookupError):
    """There is no such page, section or part."""


@dataclass(frozen=True)
class Heading:
    section: str
    level: int


def headings(page: Page) -> list[Heading]:
    return [Heading(section.heading, _level(section)) for section in page.sections if section.heading]


def find_heading(page: Page, asked: str) -> str:
    """The heading as the page spells it, given that, its Markdown or its anchor."""
    names = list(dict.fromkeys(section.heading for section in page.sections if section.heading))
    for spelling in (str, fold, _letters):
        wanted = spelling(asked)
        if wanted and (found := next((name for name in names if spelling(name) == wanted), None)):
            return found
    choices = nearest(asked, names) or names[:_NEAREST_NAMED]
    advice = f"Nearest: {quoted(choices)}. `outline` gives them all." if names else "It has no headings."
    raise ReadError(f"{page.path} has no section {asked[:200]!r}. {advice}")


def section_text(page: Page, heading: str) -> str:
    """Every section with this heading, since a hit cannot tell them apart, each with its subsections."""
    texts = []
    open_level = None
    for section in page.sections:
        if open_level and section.heading and _level(section) <= open_level:
            open_level = None
        if not open_level and section.heading == heading:
            open_level = _level(section)
        if open_level:
            texts.append(section.text)
    return "".join(texts)


def parts(text: str) -> list[str]:
    """They add up to `text`, and end with a paragraph, a line or a word where they can."""
    found, start = [], 0
    while len(text) - start > PART_LENGTH:
        limit = start + PART_LENGTH
        breaks = ((text.rfind(gap, limit - PART_LENGTH // 2, limit), gap) for gap in ("\n\n", "\n", " "))
        end = next((at + len(gap) for at, gap in breaks if at >= 0), limit)
        found.append(text[start:end])
        start = end
    return [*found, text[start:]]


def pick(choices: Sequence[Part], number: int) -> Part:
    if number > len(choices):
        raise ReadError(f"There is no part {number}: the last is {len(choices)}.")
    return choices[number - 1]


def nearest(asked: str, names: Iterable[str]) -> list[str]:
    """The names that hold what was asked for, or else those spelt like it."""
    wanted = fold(asked[:200])
    folded = {fold(name): name for name in names}
    stem = PurePosixPath(wanted).stem or wanted
    holding = sorted((name for name in folded if stem in name), key=len)[:_NEAREST_NAMED]
    alike = holding or get_close_matches(wanted, folded, _NEAREST_NAMED)
    return [folded[name] for name in alike]


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, fold(text)))


def _level(section: Section) -> int:
    if hashes := _HASHES.match(section.text):
        return len(hashes[1])
    underline = _UNDERLINE.search(section.text)
    return 1 if underline and underline[1].startswith("=") else 2
