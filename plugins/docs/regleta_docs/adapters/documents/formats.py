"""The formats that a folder may serve, and what a converter makes of a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from regleta_docs.domain.contents import MARKDOWN_SUFFIXES


@dataclass(frozen=True)
class Document:
    places: Sequence[tuple[str, str]]
    """Each place with its Markdown: "page 3", "slide 2", or "" in a format that has neither."""
    title: str = ""
    """The one that the file declares, if any."""


class ConversionError(Exception):
    """Why a file cannot be served, worded to follow its name: "it is damaged"."""


class ConversionInterrupted(ConversionError):
    """The file is not at fault, so it is worth another try."""


Convert = Callable[[Path], Document]


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    converter: str = ""
    """A `Convert`, as `module:function`. Only the child process imports it."""
    libraries: tuple[str, ...] = ()
    """The modules that it needs from the `documents` extra."""


MARKDOWN = Format("md", MARKDOWN_SUFFIXES)
FORMATS = (
    MARKDOWN,
    Format("txt", (".txt",), f"{__package__}.text:convert"),
    Format("rst", (".rst",), f"{__package__}.rst:convert", ("docutils", "lxml", "markdownify")),
    Format("html", (".html", ".htm"), f"{__package__}.html:convert", ("lxml", "markdownify")),
    Format("pdf", (".pdf",), f"{__package__}.pdf:convert", ("pdf_inspector",)),
    Format("docx", (".docx",), f"{__package__}.docx:convert", ("lxml", "mammoth", "markdownify")),
    Format("pptx", (".pptx",), f"{__package__}.pptx:convert", ("pptx",)),
)

_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


def format_of(name: str) -> Format | None:
    """By the file's suffix, in any letter case."""
    return _BY_SUFFIX.get(name[name.rfind(".") :].lower())
