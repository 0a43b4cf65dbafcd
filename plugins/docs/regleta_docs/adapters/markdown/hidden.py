"""What a published page would not show: comments, hidden elements, and the bytes of inline files."""

import re
from bisect import bisect
from functools import cached_property

from regleta_docs.adapters.markdown import elements
from regleta_docs.adapters.visibility import HIDDEN_TAGS

_DATA_HEAD = r"data:(?:[\w.+-]{1,30}/[\w.+-]{1,99})?(?:; ?[\w-]{1,30}(?:=[\w.%-]{1,255})?){0,5},"
_BASE64 = r"[A-Za-z0-9+/=%_-]"
# Encoders wrap their lines, and the last may be short.
_PAYLOAD = (
    rf" ?(?>{_BASE64}++|&#\w{{2,3}};|\\[_+/=-])*+"
    rf"(?>\s++{_BASE64}{{40,}}+)*+(?:\s++{_BASE64}++(?=\s*+[\"')>]))?"
)
_DATA_URI = (
    rf"(?i:{_DATA_HEAD}(?<=base64,)(?={_BASE64}|[&\\]|\s++{_BASE64}{{40}}){_PAYLOAD}"
    rf'|(?<=[=(]"){_DATA_HEAD}[^"]++(?=")'
    rf"|(?<=[=(]'){_DATA_HEAD}[^']++(?=')"
    rf"|(?<=<){_DATA_HEAD}[^<>\n]++"
    rf"|(?:(?<=\]\()|(?<=url\()){_DATA_HEAD}(?>[^()\n]++|\([^()\n]*+\))++"
    rf"|(?<=\]: ){_DATA_HEAD}.*)"
)
_LONG_DATA_URI = re.compile(rf"{_DATA_HEAD}(?<=base64,)(?=(?:{_BASE64}|\n){{1000}}){_PAYLOAD}")
_OMITTED = "…"

_COMMENTS = {
    "html": (r"<!(?=--)", r"--!?>"),
    "mdx": (r"(?<!\{)\{ ?/\*", r"\*/\s*\}"),
    "liquid": (r"\{%-? *comment *-?%\}", r"\{%-? *endcomment *-?%\}"),
    "liquid_line": (r"\{%-? *#(?![\w-]+ %\})", r"%\}"),
    "jinja": (r"(?<!\$)\{#-?(?=\s)", r"#\}"),
    "kramdown": (r"\{::comment\}", r"\{:/(?:comment)?\}"),
    "hugo": (r"\{\{[<%] *comment *[>%]\}\}", r"\{\{[<%] */ *comment *[>%]\}\}"),
    "obsidian": (r"(?<![\d%])(?<![\s(=]['\"])%%(?!%|['\"](?!\w))", r"(?<!`)%%"),
    "script": (r"<(?i:script)(?=[\s>])", r"</(?i:script)>"),
    "style": (r"<(?i:style)(?=[\s>])", r"</(?i:style)>"),
}
_ENDS = {kind: re.compile(end) for kind, (_, end) in _COMMENTS.items()}
_NEW_BLOCK = r"[ \t]*+(?:\n|#{1,6} |```|~~~|<!--|[-*+|] |\d{1,9}\. )"
_CODE_SPAN = (
    rf"(?<!`)(?P<ticks>`{{1,8}}+)(?!`)(?>[^`\n]++|\n(?!{_NEW_BLOCK})|(?!(?P=ticks)(?!`))`++)*+(?P=ticks)"
)
# A placeholder, a pattern of SQL and the remainder of a division.
_PERCENT_SIGNS = r"%%[A-Za-z]++_\w++%%|(?<=LIKE )%%\w*+%*+|(?:(?<=\b\w )|(?<=\d ))%% (?:\d|\w\b)"
_INLINE = re.compile(
    rf"(?=[\n`\\<{{%dD])(?:(?P<end>\n|\Z)|{_CODE_SPAN}|<code>[^<\n]*+</code>|\\[\\`<{{%]|"
    rf"{_PERCENT_SIGNS}|(?P<data>{_DATA_URI})|"
    + "|".join(f"(?P<{kind}>{start})" for kind, (start, _) in _COMMENTS.items())
    + "|(?P<element><(?=[A-Za-z])))"
)
_SIGNS = ("<!--", "{/*", "{ /*", "{%", "{#\n", "{# ", "{#-", "{::", "{{", "%%", "data:", "<script", "<style")
_HEADING_OR_FENCE = re.compile(r"\n(?: {0,3}#{1,6} |[ \t]*(?:```|~~~|<h[1-6]|(?:===+|---+)\n))")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_PARAGRAPH_END = re.compile(rf"(?=\n{_NEW_BLOCK})|\Z")
_FENCE = re.compile(r"^[ \t>]*+(?:```|~~~)(?!.*```)", re.MULTILINE)
_LINE_END = re.compile(r"[ \t]*+(?:\n|\Z)")
# As in a notebook's `%%time`, or a comment of LaTeX.
_OPENS_ANOTHER = re.compile(r"(?<=\s)%%\w|(?<=\n)%% *\S")
_LONGEST_CODE_SPAN = 200
_SENTENCE_GOES_ON = re.compile(r" \w|[.,;:)]")
_ANCHOR_COMMENT = re.compile(r"(?:\{ ?/\*|<!--) *#([\w.:-]+) *(?:\*/ ?\}|-->)")


def without_long_data(text: str) -> str:
    """For code too, which is otherwise left as it is: so long a payload is no example."""
    return _LONG_DATA_URI.sub(_OMITTED, text)


class Lookahead:
    """Searches a text from positions that only grow, so that a thousand unclosed openings cost one search."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._found: dict[re.Pattern[str], re.Match[str] | None] = {}

    def next(self, pattern: re.Pattern[str], start: int) -> re.Match[str] | None:
        found = self._found.get(pattern)
        if pattern not in self._found or (found and found.start() < start):
            found = self._found[pattern] = pattern.search(self._text, start)
        return found


class Prose:
    """Gives a text's lines as a reader would see them. They are asked for in order, and never for code."""

    def __init__(self, text: str, *, hides_comments: bool) -> None:
        self._text = text
        self._hides_comments = hides_comments
        self._ahead = Lookahead(text)
        lower = text.lower()
        self.may_hide = any(sign in lower for sign in _SIGNS) or bool(elements.SIGN.search(lower))
        self._mentions_end = 0

    def line(self, start: int) -> tuple[str, int, list[str]]:
        """The line from `start` on, where the next starts, and the anchors that its comments gave.

        It runs on to the end of any comment, hidden element or code span that opens in it.
        """
        text = self._text
        shown, anchors = [], []
        kept = at = start
        while (found := _INLINE.search(text, at)) and found.lastgroup != "end":
            at = found.end()
            if found.lastgroup == "data":
                shown += [text[kept : found.start()], _OMITTED]
                kept = at
            elif end := self._comment_end(found, opens_block=self._opens_block(found, kept)):
                shown.append(text[kept : found.start()])
                if anchor := _ANCHOR_COMMENT.fullmatch(text, found.start(), end):
                    anchors.append(anchor[1])
                kept = at = end
        end = found.end() if found else len(text)
        return "".join(shown) + text[kept:end], end, anchors

    def _opens_block(self, opening: re.Match[str], kept: int) -> bool:
        """Whether only tags or other comments are before it on its line."""
        before = self._text[max(kept, opening.start() - 8) : opening.start()].rstrip(" \t")
        if not before:
            return opening.start() - kept < 8
        return before.endswith(">") and not before.endswith((" ->", "=>", " >"))

    def _comment_end(self, opening: re.Match[str], *, opens_block: bool) -> int | None:
        kind, start = opening.lastgroup, opening.end()
        if kind == "element" and self._hides_comments:
            return self._element_end(opening.start(), opens_block=opens_block)
        if kind not in _ENDS or not self._hides_comments:
            return None
        closing = self._ahead.next(_ENDS[kind], start)
        if closing and self._closes(opening, closing, opens_block=opens_block):
            return closing.end()
        if kind == "html" and opens_block and (rest := self._ahead.next(_PARAGRAPH_END, start)):
            # A comment whose end was mistyped costs its paragraph, not the page.
            return rest.start()
        return None

    def _element_end(self, start: int, *, opens_block: bool) -> int | None:
        """Of the hidden element that starts here. As in a browser, an unclosed one hides what follows."""
        text = self._text
        if not (tag := elements.hidden_tag(text, start)):
            return None
        name = elements.name_of(tag)
        if text.startswith(f"</{name}>", tag.end()):
            return None  # It may be a heading's anchor.
        may_be_mention = name in HIDDEN_TAGS and not (opens_block and _LINE_END.match(text, tag.end()))
        if may_be_mention and start < self._mentions_end:
            return None
        is_closed = self._last_closings.get(name.lower(), 0) > start
        if is_closed and (not opens_block or name in ("p", "span")):
            # Its paragraph ends it, so another element's closing tag must not cost the rest of the page.
            is_closed = start not in self._unclosed_tags
        if not is_closed and elements.may_be_placeholder(tag):
            return None
        if may_be_mention:
            runs_on = is_closed and not _SENTENCE_GOES_ON.match(text, tag.end())
        else:
            runs_on = is_closed or (opens_block and name != "p" and bool(_LINE_END.match(text, tag.end())))
        rest = None if runs_on else self._ahead.next(_PARAGRAPH_END, tag.end())
        limit = rest.start() if rest else len(text)
        end = elements.element_end(tag, limit)
        if end is None and may_be_mention:
            # Not to be searched again for each further mention.
            self._mentions_end = limit
            return None
        return end or limit

    @cached_property
    def _last_closings(self) -> dict[str, int]:
        return elements.last_closings(self._text)

    @cached_property
    def _unclosed_tags(self) -> set[int]:
        return elements.unclosed_tags(self._text)

    def _closes(self, opening: re.Match[str], closing: re.Match[str], *, opens_block: bool) -> bool:
        """Whether they are a pair. Prose may only mention a mark, which must not swallow what follows."""
        text, kind, start, end = self._text, opening.lastgroup, opening.end(), closing.start()
        if kind in ("liquid", "kramdown", "hugo") or (kind == "html" and opens_block):
            return True
        if kind == "obsidian" and opens_block and _LINE_END.match(text, start):
            return not self._enters_code(start, end)
        if self._enters_code(start, end) or _OPENS_ANOTHER.match(text, end):
            return False
        limit = self._ahead.next(_HEADING_OR_FENCE if kind in ("html", "mdx") else _BLANK_LINE, start)
        if not limit or end < limit.start():
            return True
        if text.find(opening[0], start, end) >= 0:
            return False
        stands_apart = text[end - 1] == "\n" or bool(_LINE_END.match(text, closing.end()))
        if kind == "obsidian":
            return stands_apart
        return opens_block or (stands_apart and kind in ("html", "mdx"))

    def _enters_code(self, start: int, end: int) -> bool:
        """Whether a fence or a code span opens after `start`, and is still open at `end`."""
        before = self._text[max(start, end - _LONGEST_CODE_SPAN) : end].rpartition("\n")[2]
        after = self._text[end : end + _LONGEST_CODE_SPAN].partition("\n")[0]
        fences = bisect(self._fences, end) - bisect(self._fences, start)
        return bool(fences % 2 or (before.count("`") % 2 and after.count("`") % 2))

    @cached_property
    def _fences(self) -> list[int]:
        return [found.start() for found in _FENCE.finditer(self._text)]
