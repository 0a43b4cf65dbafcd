"""A page of a PDF or a slide of a deck, by name."""

from regleta_docs.domain.pages import Page
from regleta_docs.domain.reading import ReadError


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
