"""A heading's Markdown as plain text and anchors, and the markup that may stand around it."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from regleta_docs.domain.pages import one_line

LONGEST_HEADING = 300
_LONGEST_MARKUP = 1_000

_ATTRIBUTE = r"""(?:[#.][\w:./-]++|[\w-]++=(?:"[^"{}]*"|'[^'{}]*'|[^\s{}"']++))"""
# `{#id}`, `{: #id .class }` and Markdoc's `{% #id %}`, but not the `{id}` of a URL.
_ATTRIBUTES = rf"\\?\{{[:%]? *+(?>{_ATTRIBUTE} *+)++%?\\?\}}"
_SUFFIX = re.compile(
    rf"(?:{_ATTRIBUTES}|\{{-\}}|(?<= )\[#(?!\d+\])[\w-]+\]|(?<= )\^[A-Za-z0-9-]{{4,}}|(?<![^ ])#++)$"
)
_ID = re.compile(r"""(?:(?<=[{\[:% ])#|^\^|(?<![\w-])id=["']?)([\w:./-]+)""")
_HTML_ID = re.compile(r"""<(?:a|span|div|h[1-6])\b[^<>]*?\s(?:id|name)=["']?([\w:.-]+)""", re.IGNORECASE)
_LABEL = re.compile(rf"\((?P<myst>[\w:.-]+)\)=|{_ATTRIBUTES}|(?><(a|span|div) [^<>]*> ?(?:</\2>)? ?)++")
_TEMPLATE_TAG = r"\{\{[<%][^{}]*+\}\}|\{%[^{}]*+\}"
# Code is matched first, to be left alone. Of a link, only its text is kept.
_DIALECT = re.compile(
    rf"(?P<code>`[^`]*`)|{_TEMPLATE_TAG}|:(?:material|octicons|fontawesome|simple)-[\w-]+:|\[\^\w+\]"
    rf"|(?<=[):*]){_ATTRIBUTES}|\{{[a-z:]+\}}(?=`)|<[A-Z][^<>]*/>|(?P<space><br ?/?>)"
    r"|\[\[(?:[^\[\]|]*\|)?(?P<wiki>[^\[\]|]*)\]\]|(?<![\w\]])!\[[^\[\]]*\]\[[^\[\]]*\]"
    r"|(?<![\w\]])\[(?P<reference>[^\[\]]*)\]\[[^\[\]]*\]"
)
_INLINE_MARKUP = re.compile(r"[\\`*_\[<&~]")
_NOT_WORDS = re.compile(
    rf"<[^<>]*+>|&\w+;|!\[[^\[\]]*+\]|(?<=\])\([^()]*+\)|^\[[^\[\]]*+\]: .*|(?<=\])\[[^\[\]]*+\]"
    rf"|!\[\[[^\[\]]*+\]\]|{_TEMPLATE_TAG}|{_ATTRIBUTES}|\[\[?_?(?i:toc)_?\]+|^\([\w:.-]+\)=|^(?::::|///|--8<--).*"
    r"|^(?:import [^\n]* from [\"']|import [\"'{]|export (?:const|default|function) ).*+(?>\n.+)*+",
    re.MULTILINE,
)


class HeadingReader:
    def __init__(self) -> None:
        self._inline = MarkdownIt().enable("strikethrough")

    def read(self, markdown: str) -> tuple[str, list[str]]:
        """Its text and its anchors."""
        markdown = one_line(markdown)[:_LONGEST_MARKUP]
        anchors = _HTML_ID.findall(markdown)
        # Closing hashes, classes and an id may each stand apart.
        for _ in range(3):
            if not (suffix := _SUFFIX.search(markdown)):
                break
            anchors = _ID.findall(suffix[0]) + anchors
            markdown = markdown[: suffix.start()].rstrip()
        markdown = _DIALECT.sub(_shown, markdown)
        if _INLINE_MARKUP.search(markdown):
            tokens = self._inline.parseInline(markdown)[0].children or []
            # A logo or a tag may be all that there is.
            markdown = (
                "".join(_texts(tokens)).strip()
                or " ".join(_descriptions(tokens))
                or (markdown if re.fullmatch(r"<\w+>", markdown) else "")
            )
        return one_line(markdown.rstrip("¶"))[:LONGEST_HEADING], anchors


def labels(line: str) -> list[str]:
    """The anchors on a line that has nothing else, which belong to the heading beside it."""
    found = _LABEL.fullmatch(line := line.strip())
    if not found:
        return []
    return [found["myst"]] if found["myst"] else (_HTML_ID if line[0] == "<" else _ID).findall(line)


def has_words(markdown: str) -> bool:
    """Logos, badges, tags and imports are not words."""
    return any(map(str.isalnum, _NOT_WORDS.sub("", markdown)))


def _shown(found: re.Match[str]) -> str:
    return found["code"] or found["wiki"] or found["reference"] or (" " if found["space"] else "")


def _texts(tokens: Iterable[Token]) -> Iterator[str]:
    return (token.content for token in tokens if token.type in ("text", "code_inline"))


def _descriptions(tokens: Iterable[Token]) -> Iterator[str]:
    for token in tokens:
        if token.type == "image":
            yield token.content
        elif token.type == "html_inline":
            yield from re.findall(r'\balt="([^"]*)"', token.content)
