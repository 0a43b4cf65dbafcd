"""PowerPoint decks: each slide that is shown, under its title, with the speaker's notes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.shapes.autoshape import Shape
from pptx.shapes.base import BaseShape
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.slide import Slide
from pptx.table import Table
from pptx.text.text import TextFrame, _Paragraph

from regleta_docs.adapters.documents import markup, office
from regleta_docs.adapters.documents.formats import ConversionError, Document

_TITLES = (PP_PLACEHOLDER.TITLE, PP_PLACEHOLDER.CENTER_TITLE, PP_PLACEHOLDER.VERTICAL_TITLE)
_MARGINS = (PP_PLACEHOLDER.SLIDE_NUMBER, PP_PLACEHOLDER.DATE, PP_PLACEHOLDER.FOOTER, PP_PLACEHOLDER.HEADER)
_LISTS = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)


def convert(file: Path) -> Document:
    deck = Presentation(office.pack(office.read_parts(file)))
    places, deck_title, has_text = [], "", False
    for number, slide in enumerate(deck.slides, 1):
        if slide.element.get("show") in ("0", "false"):
            continue
        title, blocks = _read(slide)
        has_text = has_text or bool(title or blocks)
        if number == 1:
            deck_title = title
        # With no heading, a slide would count as part of the one before.
        heading = markup.heading(1, title or f"Slide {number}")
        places.append((f"slide {number}", "\n\n".join([heading, *blocks])))
    if not has_text:
        raise ConversionError("its slides have no text, or are all hidden")
    return Document(places, deck_title or file.stem)


def _read(slide: Slide) -> tuple[str, list[str]]:
    # python-pptx passes over a shape that has a stand-in for older programs, as one with an equation does.
    for choice in slide.element.findall(".//{*}AlternateContent/{*}Choice"):
        for element in choice.findall("{*}sp"):
            choice.getparent().addprevious(element)
    title, blocks = "", []
    for shape in _shown(slide.shapes):
        if not title and isinstance(shape, Shape) and _placeholder(shape) in _TITLES:
            title = " ".join(shape.text.split())
        else:
            blocks.append(_markdown(shape))
    if slide.has_notes_slide:
        shapes = (each for each in _shown(slide.notes_slide.shapes) if isinstance(each, Shape))
        if notes := "\n\n".join(filter(None, (_paragraphs(each.text_frame) for each in shapes))):
            blocks += ["Speaker notes:", notes]
    return title, list(filter(None, blocks))


def _shown(shapes: Iterable[BaseShape]) -> Iterator[BaseShape]:
    """In the order in which a screen reader takes them."""
    for shape in shapes:
        if (
            shape.element.xpath("./*/p:cNvPr[@hidden='1' or @hidden='true']")
            or _placeholder(shape) in _MARGINS
        ):
            continue
        if isinstance(shape, GroupShape):
            yield from _shown(shape.shapes)
        else:
            yield shape


def _placeholder(shape: BaseShape) -> PP_PLACEHOLDER | None:
    return shape.placeholder_format.type if shape.is_placeholder else None


def _markdown(shape: BaseShape) -> str:
    if isinstance(shape, Shape):
        return _paragraphs(shape.text_frame, as_list=_placeholder(shape) in _LISTS)
    if isinstance(shape, GraphicFrame):
        return _table(shape.table) if shape.has_table else _graphic(shape)
    return ""


def _paragraphs(frame: TextFrame, as_list: bool = False) -> str:
    lines = [(each.level, text) for each in frame.paragraphs if (text := _text(each))]
    if as_list:
        return "\n".join(f"{'  ' * level}- {markup.escape(text)}" for level, text in lines)
    return "\n\n".join(markup.escape(text) for _, text in lines)


def _text(paragraph: _Paragraph) -> str:
    """python-pptx's own text has no equations, and does not tell what is struck out or an exponent."""
    pieces = []
    for element in paragraph._element:
        text = "".join(each.text or "" for each in element.iterfind(".//{*}t"))
        style = element.find("{*}rPr")
        if element.tag.endswith("}br"):
            text = " "
        elif style is not None and style.get("strike", "noStrike") != "noStrike" and text.strip():
            text = f"~~{text}~~"
        elif style is not None and style.get("baseline", "0")[0] not in "-0" and text.isdecimal():
            text = f"^{text}"
        pieces.append(text)
    return " ".join("".join(pieces).split())


def _table(table: Table) -> str:
    grid = [list(row.cells) for row in table.rows]
    rows = [["" if cell.is_spanned else markup.escape_comments(cell.text) for cell in row] for row in grid]
    for top, cells in enumerate(grid):
        for left, cell in enumerate(cells):
            for row in rows[top + 1 : top + cell.span_height] if cell.is_merge_origin else ():
                row[left] = rows[top][left]
    return markup.table(rows)


def _graphic(shape: GraphicFrame) -> str:
    """The text of SmartArt, or a chart's titles, which are in a part of their own."""
    lines = []
    for link in shape.element.xpath(".//@r:dm | .//c:chart/@r:id"):
        root = ElementTree.fromstring(shape.part.related_part(link).blob)
        lines += [
            "".join(run.text or "" for run in each.iterfind(".//{*}t")) for each in root.iterfind(".//{*}p")
        ]
    return "\n\n".join(markup.escape(line) for line in lines if line.strip())
