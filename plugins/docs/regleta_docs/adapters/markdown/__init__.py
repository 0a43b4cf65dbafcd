"""Markdown text as a page: its title and its sections, without what a published site would not show."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from regleta_docs.adapters.markdown.blocks import Blocks
from regleta_docs.adapters.markdown.front_matter import front_matter
from regleta_docs.adapters.markdown.headings import LONGEST_HEADING, HeadingReader, has_words
from regleta_docs.adapters.markdown.hidden import without_long_data
from regleta_docs.domain.pages import Page, Section, one_line


def is_draft(text: str) -> bool:
    """Whether its front matter keeps the page out of a published site, or out of that site's search."""
    return front_matter(text).is_draft


class MarkdownParser:
    """Texts have "\\n" line ends."""

    def __init__(self) -> None:
        self._headings = HeadingReader()
        self._closed = False

    def close(self) -> None:
        """End any parse that is under way, which would keep the process from exiting."""
        self._closed = True

    def parse(self, path: str, text: str) -> Page:
        """The page's sections add up to `text`, less its comments and the bytes of its inline files."""
        return self._page(path, text)

    def title(self, path: str, text: str) -> str:
        """What `parse` would give, read no further than the first heading, unless that is empty."""
        return self._page(path, text, for_title=True).title

    def parse_places(self, path: str, places: Iterable[tuple[str, str]], title: str = "") -> Page:
        """A converted document, from each place's name and Markdown. `title` is the one that it declares."""
        sections: list[Section] = []
        for place, text in places:
            if not text.strip():
                continue
            blocks = Blocks(without_long_data(text).strip("\n") + "\n\n", hides_comments=False)
            for section in self._sections(blocks):
                heading = section.heading or (sections[-1].heading if sections else "")
                sections.append(replace(section, heading=heading, place=place))
        return Page(path, _title(path, title, sections), tuple(sections))

    def _page(self, path: str, text: str, *, for_title: bool = False) -> Page:
        text = without_long_data(text)
        front = front_matter(text)
        blocks = Blocks(text[front.end :], is_mdx=path.lower().endswith(".mdx"))
        sections = self._sections(blocks, for_title=for_title)
        title = _title(path, front.title, sections)
        if front.end or not sections:
            opening = sections.pop(0).text if sections and not sections[0].level else ""
            sections.insert(0, Section("", text[: front.end] + opening))
        return Page(path, title, tuple(sections))

    def _sections(self, blocks: Blocks, *, for_title: bool = False) -> list[Section]:
        blocks.read(enough=lambda: self._closed or bool(blocks.headings))
        if not (for_title and any(self._headings.read(it.markdown)[0] for it in blocks.headings)):
            blocks.read(enough=lambda: self._closed)
        starts = {0: ("", 0, "")}
        for heading in blocks.headings:
            if self._closed:
                break
            name, anchors = self._headings.read(heading.markdown)
            if name:
                starts[heading.start] = (
                    name,
                    heading.level,
                    " ".join(dict.fromkeys(anchors + heading.anchors)),
                )
        if self._closed:
            raise InterruptedError
        sections = []
        for start, end in pairwise([*starts, len(blocks.lines)]):
            name, level, ids = starts[start]
            if text := "".join(blocks.lines[start:end]):
                sections.append(Section(name, text, level=level, anchors=ids))
        return sections


def _title(path: str, declared: str, sections: Sequence[Section]) -> str:
    """A heading that is not top-level, or that comes after some text, names only a part of the page."""
    opening = next((each for each in sections if each.level or has_words(each.text)), None)
    heading = opening.heading if opening and opening.level == 1 else ""
    return one_line(declared)[:LONGEST_HEADING] or heading or PurePosixPath(path).stem
