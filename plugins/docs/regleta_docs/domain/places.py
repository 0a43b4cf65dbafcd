"""A page of a PDF or a slide of a deck, by name."""

from dataclasses import replace

from regleta_docs.domain.pages import Page
from regleta_docs.domain.reading import ReadError

SCAN = "\N{OBJECT REPLACEMENT CHARACTER}"
"""Stands for a page that is only a picture. It has no words, so no search finds it."""


def with_scans_explained(page: Page) -> Page:
    sections = (
        replace(each, text=f"[{each.place.capitalize()} has no text: it may be a scan.]\n\n")
        if each.place and each.text.strip() == SCAN
        else each
        for each in page.sections
    )
    return replace(page, sections=tuple(sections))


def find_place(page: Page, asked: str) -> str:
    """The place as the page spells it, given that or its number."""
    places = [section.place for section in page.sections if section.place]
    if not places:
        raise ReadError(f"{page.path} has no numbered pages or slides. Leave `place` out.")
    kind = places[0].partition(" ")[0]
    wanted = f"{kind} {asked.lower().replace('page', '').replace('slide', '').strip()}"
    if wanted not in places:
        raise ReadError(f"{page.path} has no text at {asked!r}. It runs from {places[0]} to {places[-1]}.")
    return wanted


def place_text(page: Page, place: str) -> str:
    return "".join(section.text for section in page.sections if section.place == place)
