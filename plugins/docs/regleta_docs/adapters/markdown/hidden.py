"""What a published page would not show: each site generator's comments, and the bytes of inline files."""

import re

_DATA_HEAD = r"data:(?:[\w.+-]{1,30}/[\w.+-]{1,99})?(?:; ?[\w-]{1,30}(?:=[\w.%-]{1,255})?){0,5},"
_BASE64 = r"[A-Za-z0-9+/=%_-]"
# Encoders wrap their lines, and the last may be short.
_PAYLOAD = (
    rf" ?(?>{_BASE64}++|&#\w{{2,3}};|\\[_+/=-])*+"
    rf"(?>\s++{_BASE64}{{40,}}+)*+(?:\s++{_BASE64}++(?=\s*+[\"')>]))?"
)
_DATA_URI = (
    rf"(?i:{_DATA_HEAD}(?<=base64,){_PAYLOAD}"
    rf'|(?<="){_DATA_HEAD}[^"]*+(?=")'
    rf"|(?<='){_DATA_HEAD}[^']*+(?=')"
    rf"|(?<=<){_DATA_HEAD}[^<>\n]*+"
    rf"|(?<=\(){_DATA_HEAD}(?>[^()\n]++|\([^()\n]*+\))*+"
    rf"|(?<=\]: ){_DATA_HEAD}.*)"
)
_LONG_DATA_URI = re.compile(rf"{_DATA_HEAD}(?<=base64,)(?=(?:{_BASE64}|\n){{1000}}){_PAYLOAD}")
_OMITTED = "…"

_COMMENTS = {
    "html": (r"<!(?=--)", r"--!?>"),
    "mdx": (r"(?<!\{)\{ ?/\*", r"\*/\s*\}"),
    "liquid": (r"\{%-? *comment *-?%\}", r"\{%-? *endcomment *-?%\}"),
    "liquid_line": (r"\{%-? *#(?![\w-]+ %\})", r"%\}"),
    "jinja": (r"\{#-?(?=\s)", r"#\}"),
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
_INLINE = re.compile(
    rf"(?=[\n`\\<{{%dD])(?:(?P<end>\n|\Z)|{_CODE_SPAN}|<code>[^<\n]*+</code>|\\[\\`<{{%]|(?P<data>{_DATA_URI})|"
    + "|".join(f"(?P<{kind}>{start})" for kind, (start, _) in _COMMENTS.items())
    + ")"
)
_SIGNS = ("<!--", "{/*", "{ /*", "{%", "{#\n", "{# ", "{#-", "{::", "{{", "%%", "data:", "<script", "<style")
_HEADING_OR_FENCE = re.compile(r"\n(?: {0,3}#{1,6} |[ \t]*(?:```|~~~|<h[1-6]|(?:===+|---+)\n))")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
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
        self.may_hide = any(sign in lower for sign in _SIGNS)

    def line(self, start: int) -> tuple[str, int, list[str]]:
        """The line from `start` on, where the next starts, and the anchors that its comments gave.

        It runs on to the end of any comment or code span that opens in it.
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
        return before.endswith(">") or (not before and opening.start() - kept < 8)

    def _comment_end(self, opening: re.Match[str], *, opens_block: bool) -> int | None:
        kind, start = opening.lastgroup, opening.end()
        if kind not in _ENDS or not self._hides_comments:
            return None
        closing = self._ahead.next(_ENDS[kind], start)
        if not closing:
            # A browser shows nothing after it.
            return len(self._text) if kind == "html" and opens_block else None
        if opens_block or kind in ("liquid", "kramdown", "hugo"):
            return closing.end()
        # Within a sentence, it may be a mention of the mark, which must not swallow the page.
        limit = self._ahead.next(_HEADING_OR_FENCE if kind in ("html", "mdx") else _BLANK_LINE, start)
        if not limit or closing.start() < limit.start():
            return closing.end()
        ends_line = self._text[closing.end() : closing.end() + 1] in ("", "\n")
        is_its_own = self._text.find(opening[0], start, closing.start()) < 0
        return closing.end() if ends_line and is_its_own and kind in ("html", "mdx", "obsidian") else None
