"""Plain text. An underlined line is a heading, and nothing else is markup."""

import re
from pathlib import Path

from regleta_docs.adapters.documents import markup
from regleta_docs.adapters.documents.formats import ConversionError, Document

_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n)+")
_UNDERLINED = re.compile(
    r"(?P<over>[-=~*]{3,}[ \t]*\n *)?(?P<text>(?=.*\w)\S.{0,119})\n"
    r"(?P<mark>[-=~*])(?P=mark){2,}[ \t]*$",
    re.MULTILINE,
)


def read_text(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConversionError("it is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise ConversionError("it is not UTF-8 text; save it as UTF-8")
    return text


def document(markdown: str, title: str = "") -> Document:
    """For the formats that have no pages."""
    if not markdown.strip():
        raise ConversionError("it has no text")
    return Document([("", markdown)], title)


def convert(file: Path) -> Document:
    blocks = []
    # As in reStructuredText, each new style of underline is one level deeper.
    levels: dict[tuple[bool, str], int] = {}
    for paragraph in _BLANK_LINES.split(read_text(file).replace("\f", "\n\n")):
        body = paragraph.strip("\n")
        found = _UNDERLINED.match(body)
        # Gaps between the words mean a table's header.
        if found and "   " not in found["text"].strip():
            level = levels.setdefault((bool(found["over"]), found["mark"]), len(levels) + 1)
            blocks.append(markup.heading(level, found["text"]))
            body = body[found.end() + 1 :]
        blocks.append(markup.code_block(body) if markup.has_markup(body) else body)
    return document("\n\n".join(filter(None, blocks)))
