"""Markdown text as a page: its title and its sections."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from regleta_docs.domain.pages import Page, Section, one_line

_LONGEST_HEADING = 300
_OPENING = 300
# Dashes followed by a blank line are a horizontal rule, unless a key comes next.
_FRONT_MATTER = re.compile(
    r"\s*^(---|\+\+\+)[ \t]*\n(?=\S|\s*\w+ *[:=])(?:.*?\n)??\1[ \t]*$", re.DOTALL | re.MULTILINE
)
# A title on one line, in YAML or TOML. One that spans lines gives way to the first heading.
_TITLE = re.compile(
    r"""^title *[:=][ \t]*(?:"(?P<double>(?:\\.|[^"\\\n])*)"|'(?P<single>.*)'|(?P<bare>[^\s>|#].*))""",
    re.IGNORECASE | re.MULTILINE,
)
_DRAFT = re.compile(r"^(?:draft *[:=] *true|published *[:=] *false)\b", re.IGNORECASE | re.MULTILINE)
_ANCHOR = re.compile(r"\{:? *#[^{}]*\}$")


class MarkdownParser:
    def __init__(self) -> None:
        # Inline markup is most of the parser's work, and only headings need it.
        self._blocks = MarkdownIt().disable("inline")
        self._blocks.block.ruler.before("code", "between_blocks", self._between_blocks)
        self._inline = MarkdownIt()
        self._closed = False

    def close(self) -> None:
        """End any parse that is under way, which would keep the process from exiting."""
        self._closed = True

    def parse(self, path: str, text: str) -> Page:
        """`text` has "\\n" line ends. The page's sections add up to it exactly."""
        front_matter = found[0] if (found := _FRONT_MATTER.match(text)) else ""
        headings = self._headings(text, len(front_matter))
        starts = {0: ""} | headings
        sections = tuple(
            Section(starts[start], text[start:end]) for start, end in pairwise([*starts, len(text)])
        )
        title = _declared_title(front_matter) or next(filter(None, headings.values()), "")
        return Page(path, title or PurePosixPath(path).stem, sections)

    def parse_places(self, path: str, places: Iterable[tuple[str, str]], title: str = "") -> Page:
        """A converted document, from each place's name and Markdown. `title` is the one that it declares."""
        sections: list[Section] = []
        for place, text in places:
            if not text.strip():
                continue
            for section in self.parse(path, text.strip("\n") + "\n\n").sections:
                heading = section.heading or (sections[-1].heading if sections else "")
                sections.append(replace(section, heading=heading, place=place))
        title = one_line(title) or (sections[0].heading if sections else "") or PurePosixPath(path).stem
        return Page(path, title, tuple(sections))

    def title(self, path: str, text: str) -> str:
        """What `parse` would give, from the opening lines alone if they have it."""
        front_matter = found[0] if (found := _FRONT_MATTER.match(text)) else ""
        opening = text[: text.find("\n", len(front_matter) + _OPENING) + 1 or None]
        return (
            _declared_title(front_matter)
            or next(filter(None, self._headings(opening, len(front_matter)).values()), "")
            or self.parse(path, text).title
        )

    def _headings(self, text: str, start: int) -> dict[int, str]:
        """The headings from `start` on, by the offset of their line."""
        body = text[start:]
        offsets = list(accumulate((len(line) + 1 for line in body.split("\n")), initial=start))
        found: dict[int, str] = {}
        _take_headings(self._blocks.parse(body, {"headings": found}), found)
        return {offsets[line]: self._plain(heading) for line, heading in found.items()}

    def _between_blocks(self, state: StateBlock, _start: int, _end: int, _silent: bool) -> bool:
        """A rule that matches nothing, for its turn before each block."""
        if self._closed:
            raise InterruptedError
        if state.level == 0:
            # Kept to the end, a long page's tokens would take a hundred times its size.
            _take_headings(state.tokens, state.env["headings"])
            state.tokens.clear()
        return False

    def _plain(self, heading: str) -> str:
        [inline] = self._inline.parseInline(_ANCHOR.sub("", one_line(heading))[:_LONGEST_HEADING])
        shown = (token.content for token in inline.children or () if token.type in ("text", "code_inline"))
        return one_line("".join(shown))


def is_draft(text: str) -> bool:
    """Whether its front matter keeps the page off a published site."""
    found = _FRONT_MATTER.match(text)
    return bool(found and _DRAFT.search(found[0]))


def _take_headings(tokens: list[Token], by_line: dict[int, str]) -> None:
    for opening, content in pairwise(tokens):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            by_line[opening.map[0]] = content.content


def _declared_title(front_matter: str) -> str:
    found = _TITLE.search(front_matter)
    if not found:
        return ""
    title = (
        re.sub(r"""\\(["\\])""", r"\1", found["double"] or "")
        or (found["single"] or "").replace("''", "'")
        or (found["bare"] or "").partition(" #")[0]
    )
    return one_line(title)[:_LONGEST_HEADING]
