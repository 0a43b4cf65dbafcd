"""One pass over a page's lines, which tells code from prose and finds the headings.

A CommonMark parser will not do here. It takes the body of an MkDocs admonition or of a JSX tag for code, and
so would serve its comments, and it takes a heading that follows a tag for more HTML.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from regleta_docs.adapters.markdown.elements import hidden_tag
from regleta_docs.adapters.markdown.headings import labels
from regleta_docs.adapters.markdown.hidden import Lookahead, Prose

_CODE_INDENT = 4
_LINE = re.compile(r"(?P<quotes>(?>[ \t]*+> ?)*+)(?P<indent>[ \t]*+)(?P<content>.*)\n?")
_RULE = re.compile(r"([-*_])(?>[ \t]*+\1){2,}+[ \t]*$")
_UNDERLINE = re.compile(r"(?:=++|-++)[ \t]*$")
_LIST_MARKERS = re.compile(r"(?>(?:[-*+:]|\d{1,9}[.)])(?:[ \t]{1,4}+|$))++")
# Admonitions, tabs and footnotes, whose bodies are indented.
_INDENTING = re.compile(r"""(?:!!!|\?\?\?\+?) ?\w|!!! *["']|===[!+]{0,2} +["']|\[\^[^\]]+\]:""")
_FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+)[ \t]*+(.*)")
_PROSE_DIRECTIVE = re.compile(
    r"mdx-code-block|ad-\w+|\{(?:admonition|attention|caution|danger|error|hint|important|note|seealso|tip"
    r"|warning|dropdown|card|figure|margin|sidebar|topic|tab-set|tab-item|grid|grid-item-card)\}"
)
_OTHER_CODE = [
    (re.compile(start), re.compile(end))
    for start, end in [
        (r"<(?:pre|textarea)[\s>]", r"</(?:pre|textarea)>"),
        (r"\{%-? *highlight\b", r"\{%-? *endhighlight *-?%\}"),
        (r"\{\{[<%] *(?:highlight|mermaid)\b", r"\{\{[<%] */ *(?:highlight|mermaid) *[>%]\}\}"),
        (r":::+ ?\{code(?:-block|-cell)?\}", r"\n[ \t]*:::"),
        (r"\$\$[ \t]*\n", r"\$\$"),
    ]
]
# `#tag` is a tag, but `##Heading` is a heading to MkDocs and to whoever typed it.
_ATX = re.compile(r"(#{1,6}+)(?:\s|$|(?<=##)(?=[^\W\d]))")
_HTML_HEADING = re.compile(r"(?=<)[^`]*?<h([1-6])(?=[\s>])", re.IGNORECASE)
_HTML_HEADING_END = re.compile(r"</h[1-6]>", re.IGNORECASE)
_HTML_HEADING_LINES = 20
_ANCHOR_TAGS = re.compile(r"(?><a [^<>]*+> ?(?:</a>)? ?)++(?=#)")
_TAG = re.compile(
    r"<(/?)(?:div|details|section|table|figure|center|p|[ou]l|([A-Z][a-z]\w*+))\b[^<>]*+(?<!/)>"
)
_MARKUP = re.compile(
    r"</?[A-Za-z][^<>]*+(?:$|>(?:.*>)?\s*$)|:::|///|--8<--|\{[{%:#]|\||\(\S+\)=|\[[^\]]+\]: "
)
_TAGGED_WORDS = re.compile(r"<(?:[abi]|em|strong|code|span)\b[^<>]*+>\w")
_LINK_COMMENT = re.compile(
    r"(?=\[[^\]\n]*\]: *(?:#|<>)(?: +[(\"']|[ \t]*$)|\[//\]:)(?:[^(\n]*+\((?>[^()\n]++|\n(?!\n))*+\))?.*\n?",
    re.MULTILINE,
)
_IMPORT_OR_EXPORT = re.compile(
    r"""import\s(?:[\w\s{},*$]{1,2000}?\bfrom )?["'][^"'\n]+["'];?[ \t]*(?:\n|\Z)"""
    r"|export (?:(?:const|let) \w+ ?=|(?:default )?function ?\w*\(|\{).*(?>\n++[ \t})\]].*)*+\n?"
)
# Quarto and R Markdown put a language in the same braces.
_MYST = re.compile(r"\n(?:(?:```|:::)[`:]*\{(?!python|julia|bash|sql|ojs)[a-z-]{3,}\}|\([\w:.-]+\)=\n)")


@dataclass(slots=True)
class Heading:
    start: int
    """The index of its first line."""
    level: int
    markdown: str
    anchors: list[str]


class Blocks:
    """`lines` gathers what a reader would see of `text`, and `headings` the headings among them."""

    def __init__(self, text: str, *, is_mdx: bool = False, hides_comments: bool = True) -> None:
        self.lines: list[str] = []
        self.headings: list[Heading] = []
        self._text = text
        self._at = 0
        self._is_mdx = is_mdx
        self._hides_comments = hides_comments
        self._prose = Prose(text, hides_comments=hides_comments)
        self._ahead = Lookahead(text)
        self._is_myst = bool(_MYST.search("\n" + text))
        self._margins = [0]
        """The columns at which the open list items, admonitions and tabs have their content."""
        self._directives: list[str] = []
        """The open fences that hold prose."""
        self._open_tags = 0
        self._open_components = 0
        self._code_may_start = True
        self._paragraph: int | None = None
        """The index of the open paragraph's first line."""
        self._labels: list[str] = []
        """Anchors that wait for their heading."""
        self._html_heading: Heading | None = None
        self._heading_end = 0

    def read(self, enough: Callable[[], bool]) -> None:
        while self._at < len(self._text) and not enough():
            line = self._line()
            if line["content"]:
                self._block(line)
            else:
                self._take(line.end())
                if self._paragraph is not None:
                    self._labels = []
                self._code_may_start, self._paragraph = True, None

    def _line(self) -> re.Match[str]:
        line = _LINE.match(self._text, self._at)
        assert line
        return line

    def _take(self, end: int) -> None:
        self.lines.append(self._text[self._at : end])
        self._at = end

    def _block(self, line: re.Match[str]) -> None:
        content, column = line["content"], _column(line)
        margin_before = self._margins[-1]
        while column < self._margins[-1]:
            self._margins.pop()
        # MDX has no indented code.
        indented = column >= self._margins[-1] + _CODE_INDENT and not (self._is_mdx or self._open_components)
        if indented and self._code_may_start and not (self._open_tags and content[0] == "<"):
            self._take(line.end())
            return
        if content[0] in "=-*_" and not indented:
            if self._paragraph is not None and column >= margin_before and _UNDERLINE.match(content):
                markdown = "".join(self.lines[self._paragraph :])
                self._take(line.end())
                self._add(Heading(self._paragraph, 1 if content[0] == "=" else 2, markdown, []), line)
                self._code_may_start = True
                return
            if _RULE.match(content):
                self._paragraph = None
                self._take(line.end())
                return
        start = line.start("content")
        if markers := _LIST_MARKERS.match(content):
            self._paragraph = None
            column += len(markers[0].expandtabs(_CODE_INDENT))
            self._margins.append(column)
            start += markers.end()
        elif _INDENTING.match(content):
            self._margins.append(column + _CODE_INDENT)
        if self._code(line, start, column):
            self._code_may_start, self._paragraph = True, None
        elif not self._skip_hidden_line(line):
            self._text_line(line, start, may_be_heading=not indented or self._open_tags > 0)

    def _code(self, line: re.Match[str], start: int, column: int) -> bool:
        """Take the block of code that opens here, if one does."""
        text = self._text
        if not text.startswith(("```", "~~~", "<", "{", ":::", "$$"), start) or hidden_tag(text, start):
            return False
        if fence := _FENCE.match(text, start):
            self._take(line.end())
            if self._directives and not fence[2] and fence[1].startswith(self._directives[-1]):
                self._directives.pop()
            elif _PROSE_DIRECTIVE.match(fence[2]):
                self._directives.append(fence[1])
            else:
                self._fenced(fence[1], column, line["quotes"].count(">"))
            return True
        for opening, closing in _OTHER_CODE:
            if (opened := opening.match(text, start)) and (closed := self._ahead.next(closing, opened.end())):
                self._take(closed.end())
                return True
        return False

    def _fenced(self, fence: str, column: int, quotes: int) -> None:
        """To the closing fence, or to the end of the quotation or list item that it is in."""
        margin = self._margins[-1]
        deepest = max(column, margin + _CODE_INDENT - 1)
        while self._at < len(self._text):
            line = self._line()
            content, depth = line["content"], line["quotes"].count(">")
            closes = depth == quotes and content.startswith(fence) and not content.rstrip().strip(fence[0])
            if closes and _column(line) <= deepest:
                self._take(line.end())
                return
            if depth < quotes or (margin and content and depth == quotes and _column(line) < margin):
                return
            self._take(line.end())

    def _skip_hidden_line(self, line: re.Match[str]) -> bool:
        content = line["content"]
        if not self._hides_comments or content[0] not in "[%ie":
            return False
        hidden = _LINK_COMMENT.match(self._text, line.start("content"))
        if self._is_myst and content[0] == "%" and content[:2] != "%%":
            hidden = line
        elif self._is_mdx and self._paragraph is None:
            hidden = hidden or _IMPORT_OR_EXPORT.match(self._text, self._at)
        if hidden:
            self._at = hidden.end()
        return bool(hidden)

    def _text_line(self, line: re.Match[str], start: int, *, may_be_heading: bool) -> None:
        before = self._text[self._at : start]
        if self._prose.may_hide:
            shown, self._at, anchors = self._prose.line(start)
        else:
            shown, self._at, anchors = self._text[start : line.end()], line.end(), []
        content = shown.strip()
        if not content and not before.strip() and shown != self._text[start : self._at]:
            # A line that was all comment leaves no gap, which would split a table or a list.
            self._paragraph = None
            return
        index = len(self.lines)
        self.lines.append(before + shown)
        self._code_may_start = False
        if content.endswith(">"):
            self._count_tags(content)
        tags = _ANCHOR_TAGS.match(content)
        if may_be_heading and (hashes := _ATX.match(content, tags.end() if tags else 0)):
            anchors += labels(content[: hashes.start()])
            self._add(Heading(index, len(hashes[1]), content[hashes.end() :], anchors), line)
            self._code_may_start = True
            if not before:
                # A tag that is never closed must not count for the rest of the page.
                self._open_tags = self._open_components = 0
        elif tag := _HTML_HEADING.match(content):
            self._html_heading = Heading(index, int(tag[1]), content[tag.start(1) - len("<h") :], anchors)
        elif content.startswith(("(", "{", "<")) and (names := labels(content)):
            follows = content[0] == "{" and self.headings and self._heading_end == index
            (self.headings[-1].anchors if follows else self._labels).extend(names)
            self._paragraph = None
        elif self._is_markup(content):
            self._paragraph = None
        elif self._paragraph is None:
            self._paragraph = index
        if self._html_heading:
            self._close_html_heading(self._html_heading, line)

    def _is_markup(self, content: str) -> bool:
        """If so, dashes under it are a rule, and make no heading of it."""
        if _TAGGED_WORDS.match(content) and not self._open_tags:
            return False
        return bool(_MARKUP.match(content)) or (content.endswith(">") and "<" not in content)

    def _count_tags(self, content: str) -> None:
        for closes, component in _TAG.findall(content):
            step = -1 if closes else 1
            if not component:
                self._open_tags = max(self._open_tags + step, 0)
            elif closes or content[0] == "<":
                self._open_components = max(self._open_components + step, 0)

    def _close_html_heading(self, heading: Heading, line: re.Match[str]) -> None:
        if len(self.lines) - heading.start > _HTML_HEADING_LINES:
            self._html_heading = None
        elif _HTML_HEADING_END.search(self.lines[-1]):
            markdown = " ".join([heading.markdown, *self.lines[heading.start + 1 :]])
            heading.markdown = _HTML_HEADING_END.split(markdown, maxsplit=1)[0]
            self._add(heading, line)

    def _add(self, heading: Heading, line: re.Match[str]) -> None:
        # A quoted heading is another document's.
        if not line["quotes"]:
            heading.anchors += self._labels
            self.headings.append(heading)
            self._heading_end = len(self.lines)
        self._paragraph, self._html_heading, self._labels = None, None, []


def _column(line: re.Match[str]) -> int:
    """Where its content starts, after any marks of quotation."""
    quotes = line["quotes"]
    return len((quotes[: quotes.find(">")] + line["indent"]).expandtabs(_CODE_INDENT))
