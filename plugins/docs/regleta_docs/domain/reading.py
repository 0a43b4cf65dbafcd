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
_ANCHOR = re.compile(r"#([\w:.-]++)[ */}]*+$")

Part = TypeVar("Part")


class ReadError(LookupError):
    """There is no such page, section or part."""


@dataclass(frozen=True)
class Heading:
    section: str
    level: int
    place: str = ""
    anchor: str = ""


def headings(page: Page) -> list[Heading]:
    return [
        Heading(each.heading, each.level, each.place, each.anchors.partition(" ")[0])
        for each in page.sections
        if each.level
    ]


def find_heading(page: Page, asked: str) -> str:
    """The heading as the page spells it, given that, its Markdown or its anchor."""
    return _named(page, asked)[0].heading


def section_text(page: Page, asked: str) -> str:
    """Every section that `asked` names, each with its subsections."""
    named = set(map(id, _named(page, asked)))
    texts = []
    open_level = 0
    for section in page.sections:
        if 0 < section.level <= open_level:
            open_level = 0
        if not open_level and id(section) in named:
            open_level = section.level
        if open_level:
            texts.append(section.text)
    return "".join(texts)


def _named(page: Page, asked: str) -> list[Section]:
    """An anchor names one section. A heading names all that have it, since a hit cannot tell them apart."""
    headed = [section for section in page.sections if section.level]
    names = list(dict.fromkeys(section.heading for section in headed))
    anchor = given[1] if (given := _ANCHOR.search(asked)) else asked.strip()
    for spelling in (str, fold, _letters):
        wanted, wanted_anchor = spelling(asked), spelling(anchor)
        if wanted and (found := next((name for name in names if spelling(name) == wanted), None)):
            return [section for section in headed if section.heading == found]
        if anchored := [each for each in headed if wanted_anchor in map(spelling, each.anchors.split())]:
            return anchored
    choices = nearest(asked, names) or names[:_NEAREST_NAMED]
    advice = f"Nearest: {quoted(choices)}. `outline` gives them all." if names else "It has no headings."
    raise ReadError(f"{page.path} has no section {asked[:200]!r}. {advice}")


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
