"""HTML, as a reader sees it. Word documents and reStructuredText come through here too."""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

from bs4 import BeautifulSoup, Tag, UnicodeDammit
from bs4.element import PreformattedString
from markdownify import MarkdownConverter

from regleta_docs.adapters.documents import markup
from regleta_docs.adapters.documents.formats import ConversionError, Document
from regleta_docs.adapters.documents.text import document
from regleta_docs.adapters.visibility import is_hidden

NUMBERED_IN_TEXT = "data-numbered-in-text"
"""An attribute for an <ol> whose items start with their own numbers."""

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_UNSEEN_TAGS = {"title", "iframe", "svg", "xml", "select", "nav"}
_UNSEEN_ROLES = {"navigation", "search"}
_UNSEEN_CLASSES = {
    *("headerlink", "hash-link", "linenos", "viewcode-link"),  # Sphinx, MkDocs and Docusaurus
    *("toc-macro", "aui-icon"),  # Confluence
    *("msocomanchor", "msoDel"),  # Word's comments and tracked deletions
}
_BLOCKS = {"main", "header", "footer", "aside", "address", "details", "summary", "figure", "form", "center"}
_NO_ADDRESS = re.compile(r"\s*(?:#|data:|javascript:|$)", re.IGNORECASE)
_WORD_BOOKMARK = re.compile(r"_(?:Toc|Ref|Hlk)\d+")
# LibreOffice puts no space between these and their notes.
_NOTE_NUMBERS = {"sdfootnotesym", "sdendnotesym"}
_WIDEST_CELL = 100

# Marks where a run of text starts, for only the finished Markdown shows whether that starts a line.
_RUN = "\0"
_RUN_AS_MARKUP = re.compile(rf"^((?:[ >]|[-*+:] |\d+\. )*){_RUN}(.*)", re.MULTILINE)


def convert(file: Path) -> Document:
    # An editor may save as UTF-8 and leave the old declaration. Browsers read Latin-1 with Windows's quotes.
    decoded = UnicodeDammit(file.read_bytes(), user_encodings=["utf-8"], is_html=True, smart_quotes_to="xml")
    html = decoded.unicode_markup or ""
    if "\0" in html:
        raise ConversionError("it is not HTML, though its name says so")
    return from_html(html)


def from_html(html: str) -> Document:
    soup = BeautifulSoup(html, "lxml")
    declared = _words(soup.select_one("head > title"))
    _remove_unseen(soup)
    _simplify(soup)
    # A site adds its own name to the <title> of each page.
    shown = (text for each in soup.find_all("h1") if (text := _words(each)) and text in declared)
    title = max(shown, key=len, default=declared)
    markdown = _RUN_AS_MARKUP.sub(_escape_line, _Writer().convert_soup(soup))
    return document(markdown.replace(_RUN, ""), title)


def _escape_line(line: re.Match[str]) -> str:
    return line[1] + markup.escape_line_starts(line[2].replace(_RUN, ""))


def _words(tag: Tag | None) -> str:
    return " ".join(tag.get_text().split()) if tag else ""


def _remove_unseen(soup: BeautifulSoup) -> None:
    for node in list(soup.descendants):
        if isinstance(node, PreformattedString):  # A comment, doctype or processing instruction.
            node.extract()
        elif isinstance(node, Tag) and _is_unseen(node):
            node.clear()
            node.name, node.attrs = "span", {}


def _is_unseen(tag: Tag) -> bool:
    attributes = {key: " ".join(tag.get_attribute_list(key)) for key in tag.attrs}
    return (
        is_hidden(tag.name, attributes)
        or tag.name in _UNSEEN_TAGS
        or tag.get("role") in _UNSEEN_ROLES
        or tag.get("id") == "breadcrumb-section"
        or not _UNSEEN_CLASSES.isdisjoint(tag.get_attribute_list("class"))
    )


def _simplify(soup: BeautifulSoup) -> None:
    """Leave only the structure that Markdown can hold."""
    for tag in soup.find_all():
        if tag.name in _BLOCKS:
            tag.name = "div"
        elif tag.name == "p" and "MsoTitle" in tag.get_attribute_list("class"):
            tag.name = "h1"
        elif tag.name == "input" and tag.get("type") == "checkbox":
            tag.string = "[x] " if tag.has_attr("checked") else "[ ] "
        elif tag.name == "strike" or (tag.name == "span" and "line-through" in str(tag.get("style", ""))):
            tag.name = "del"  # Struck text must not read as if it were in force.
        elif tag.name == "a" and not _NOTE_NUMBERS.isdisjoint(tag.get_attribute_list("class")):
            tag.append(" ")
    for tag in soup.find_all([*_HEADINGS, "table"]):
        if tag.name == "table":
            # A table around another, or around a listing with line numbers, only lays out the page.
            if tag.find("table") or "highlighttable" in tag.get_attribute_list("class"):
                tag.name = "div"
            continue
        for line_break in tag.find_all("br"):
            line_break.replace_with(" ")
        # Inside a table, list or link, a heading would not start a section.
        for parent in tag.parents:
            if parent is not soup and parent.name not in _HEADINGS:
                parent.name = "div"


def _anchor(heading: Tag) -> str:
    """Its own id, that of a bookmark in or before it, or that of the section which it opens."""
    holders = [heading, *heading.find_all(["a", "span"])]
    before = next((each for each in heading.previous_siblings if isinstance(each, Tag)), None)
    if before and before.name in ("a", "span") and not _words(before):
        holders.append(before)
    if heading.parent and not any(
        isinstance(each, Tag) and _words(each) for each in heading.previous_siblings
    ):
        holders.append(heading.parent)
    names = (str(each.get("id") or each.get("name") or "") for each in holders)
    return next((name for name in names if name and not _WORD_BOOKMARK.match(name)), "")


def _number(tag: Tag, attribute: str, default: int = 1) -> int:
    value = str(tag.get(attribute, ""))
    return max(1, int(value)) if value.isdecimal() else default


class _Writer(MarkdownConverter):
    """markdownify calls `convert_<tag>` with each element and the Markdown of its content."""

    def __init__(self) -> None:
        # Emphasis is left out, as its asterisks would split words and phrases.
        super().__init__(bullets="-", strip=["b", "strong", "i", "em"], wrap=True, wrap_width=None)
        self._cells: dict[int, str] = {}
        self._next_number: dict[int, int] = {}

    def escape(self, text: str, parent_tags: set[str]) -> str:
        return re.sub(r"^ ?(?=[-=+*#`~<>:\d])", rf"\g<0>{_RUN}", markup.escape_comments(text))

    def convert_hN(self, level: int, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\n\n{markup.heading(level, _words(el), _anchor(el))}\n\n"

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        address, label = str(el.get("href", "")), text.strip()
        if (
            _NO_ADDRESS.match(address)
            or label in ("", address)
            or "\n" in label
            or "_noformat" in parent_tags
        ):
            return text
        return text.replace(label, f"[{label}]({'%20'.join(address.split())})", 1)

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        description = " ".join(str(el.get("alt", "")).split())
        return f" {self.escape(description, parent_tags)} " if description else ""

    def convert_video(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return ""

    def convert_hr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return "\n\n"

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Ten cubed is not 103, and a footnote's number is no part of the word before it."""
        if not _words(el).lstrip("+-−").isdecimal():
            return text
        return f"[{text}]" if "a" in parent_tags or el.a else f"^{text}"

    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if "_inline" in parent_tags:
            return f" {markup.escape_comments(text)} "
        code = text.strip("\n")
        return f"\n\n{markup.code_block(code)}\n\n" if code.strip() else ""

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """markdownify's own counts the items before each one, which is slow in a long list."""
        marker = "- "
        if (parent := el.parent) and parent.name == "ol":
            number = _number(el, "value", self._next_number.get(id(parent), _number(parent, "start")))
            self._next_number[id(parent)] = number + 1
            marker = "" if parent.has_attr(NUMBERED_IN_TEXT) else f"{number}. "
        item = textwrap.indent(text.strip(), " " * (len(marker) or 3)).lstrip()
        return f"{marker}{item}\n" if item else ""

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if "table" not in parent_tags:
            return f"\n\n{text.strip()}\n\n"
        self._cells[id(el)] = text
        return ""

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """A cell that spans rows is repeated in each, so that every value stays under its header."""
        rows: dict[int, list[Tag]] = defaultdict(list)
        for cell in el.find_all(["td", "th"]):
            rows[id(cell.parent)].append(cell)
        grid: list[dict[int, str]] = [{} for _ in rows]
        for top, cells in enumerate(rows.values()):
            left = 0
            for cell in cells:
                while left in grid[top]:
                    left += 1
                spanned = [self._cells.pop(id(cell), "")] + [""] * (
                    min(_number(cell, "colspan"), _WIDEST_CELL) - 1
                )
                for row in grid[top : top + _number(cell, "rowspan")]:
                    row.update(enumerate(spanned, left))
        table = markup.table([[row.get(column, "") for column in range(max(row) + 1)] for row in grid])
        return f"\n\n{text.strip()}\n\n{table}\n\n" if text.strip() else f"\n\n{table}\n\n"
