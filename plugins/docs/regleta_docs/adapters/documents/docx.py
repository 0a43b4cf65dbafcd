"""Word documents, as they read with every tracked change accepted."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mammoth  # type: ignore[import-untyped]

from regleta_docs.adapters.documents import office
from regleta_docs.adapters.documents.formats import Document
from regleta_docs.adapters.documents.html import NUMBERED_IN_TEXT, from_html

_TEXT_PART = re.compile(r"word/(?:document|footnotes|endnotes)\d*\.xml")
_HEADING_NAME = re.compile(r"heading ([1-9])")
_BODY_LEVEL = 9
_OFF = ("0", "false", "off")
_REMOVED_MARKS = ("del", "moveFrom", "vanish")
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ROMAN_TENS = ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc")
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_STRICT_WORD = b'="http://purl.oclc.org/ooxml/wordprocessingml/main"'
_PROPERTIES = {_WORD + name for name in ("pPr", "rPr", "tblPr", "trPr", "tcPr")}
_SERVED_PROPERTIES = {
    _WORD + name
    for name in ("pStyle", "numPr", "rPr", "del", "strike", "vertAlign", "tblHeader", "gridSpan", "vMerge")
}
_PROOFING = {_WORD + name for name in ("proofErr", "lastRenderedPageBreak", "bookmarkEnd")}
_PLAIN_CONTENT = {_WORD + name for name in ("t", "tab", "br")}
# A table of contents repeats the headings. Struck text must not read as if it were in force.
_STYLE_MAP = "p[style-name^='toc '] => !\nstrike => del"


def convert(file: Path) -> Document:
    parts = office.read_parts(file)
    styles = _Styles(_parse(parts.get("word/styles.xml", b"<styles/>")))
    lists = _parse(parts.get("word/numbering.xml", b"<numbering/>"))
    title = ""
    for name in filter(_TEXT_PART.fullmatch, parts):
        root = _parse(parts[name])
        _keep_shown_text(root, styles)
        title = title or _title(root, styles)
        _write_numbers(root, styles, _Numbering(lists))
        _mark_headings(root, styles)
        _simplify(root)
        parts[name] = ElementTree.tostring(root, encoding="utf-8")
    html = mammoth.convert_to_html(
        office.pack(parts),
        style_map=_STYLE_MAP,
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda _image: {}),
    ).value
    # The list whose items have ids is that of the footnotes.
    html = re.sub("<ol>(?!<li id=)", f"<ol {NUMBERED_IN_TEXT}>", html)
    converted = from_html(html.replace("↑</a>", "</a>"))
    # Heading 1 names a chapter, unless it is the only one.
    return replace(converted, title=title or (file.stem if html.count("<h1>") > 1 else ""))


def _parse(xml: bytes) -> Element:
    """Word's strict format differs in its namespace."""
    return ElementTree.fromstring(xml.replace(_STRICT_WORD, f'="{_WORD[1:-1]}"'.encode()))


class _Styles:
    def __init__(self, root: Element) -> None:
        self._by_id = {_attribute(style, "styleId"): style for style in root.iterfind("{*}style")}

    def of(self, element: Element) -> Iterator[Element]:
        """A paragraph or run itself, then its style and those that it is based on."""
        yield element
        name = _value(element, "pPr/pStyle") or _value(element, "rPr/rStyle")
        seen = set()
        while name and name not in seen and (style := self._by_id.get(name)) is not None:
            seen.add(name)
            yield style
            name = _value(style, "basedOn")

    def name(self, paragraph: Element) -> str:
        """Word stores the English name of a built-in style, in whatever language it shows it."""
        return self.setting(paragraph, "name").lower()

    def heading_level(self, paragraph: Element) -> int | None:
        if self.name(paragraph) == "title":
            return 1
        for each in self.of(paragraph):
            if (outline := _value(each, "pPr/outlineLvl") or "").isdecimal():
                return int(outline) + 1 if int(outline) < _BODY_LEVEL else None
            if named := _HEADING_NAME.fullmatch((_value(each, "name") or "").lower()):
                return int(named[1])
        return None

    def setting(self, paragraph: Element, path: str) -> str:
        return next(filter(None, (_value(each, path) for each in self.of(paragraph))), "")

    def is_hidden(self, element: Element, inherited: bool = False) -> bool:
        settings = (_value(each, "rPr/vanish") for each in self.of(element))
        return next((each not in _OFF for each in settings if each is not None), inherited)


class _Numbering:
    """Word stores no number for a clause, step or chapter: it counts them as it shows them."""

    def __init__(self, root: Element) -> None:
        self._lists = {_attribute(each, "numId"): each for each in root.iterfind("{*}num")}
        definitions = root.findall("{*}abstractNum")
        by_style = {name: each for each in definitions if (name := _value(each, "styleLink"))}
        self._definitions = {
            _attribute(each, "abstractNumId"): by_style.get(_value(each, "numStyleLink") or "", each)
            for each in definitions
        }
        self._counts: dict[Element, dict[int, int]] = {}
        self._restarted: set[tuple[str, int]] = set()

    def next_label(self, list_id: str, depth: int) -> str:
        """Such as "4.2" or "(b)", and empty for a bullet."""
        if (instance := self._lists.get(list_id)) is None:
            return ""
        if (definition := self._definitions.get(_value(instance, "abstractNumId") or "")) is None:
            return ""
        levels = _by_depth([*definition.iterfind("{*}lvl"), *instance.iterfind("{*}lvlOverride/{*}lvl")])
        if depth not in levels:
            return ""
        starts = {at: int(_value(level, "start") or 1) for at, level in levels.items()}
        # Lists of one definition share their count, and an item restarts the levels below it.
        counts = {at: count for at, count in self._counts.get(definition, {}).items() if at <= depth}
        counts[depth] = counts.get(depth, starts[depth] - 1) + 1
        override = _by_depth(instance.findall("{*}lvlOverride[{*}startOverride]")).get(depth)
        if override is not None and (list_id, depth) not in self._restarted:
            self._restarted.add((list_id, depth))
            counts[depth] = int(_value(override, "startOverride") or 1)
        self._counts[definition] = counts = {at: starts[at] for at in starts if at < depth} | counts
        if _value(levels[depth], "numFmt") in ("bullet", "none"):
            return ""
        label = _value(levels[depth], "lvlText") or ""
        legal = levels[depth].find("{*}isLgl") is not None
        for at in counts.keys() & levels:
            kind = None if legal else _value(levels[at], "numFmt")
            label = label.replace(f"%{at + 1}", _numeral(counts[at], kind or "decimal"))
        return label


def _by_depth(levels: list[Element]) -> dict[int, Element]:
    return {int(_attribute(level, "ilvl") or 0): level for level in levels}


def _numeral(number: int, kind: str) -> str:
    if kind.endswith("Letter") and number > 0:
        rounds, letter = divmod(number - 1, 26)
        numeral = ascii_lowercase[letter] * (rounds + 1)
    elif kind.endswith("Roman") and 0 < number < 100:
        numeral = _ROMAN_TENS[number // 10] + _ROMAN_UNITS[number % 10]
    else:
        numeral = f"{number:02}" if kind == "decimalZero" else str(number)
    return numeral.upper() if kind.startswith("upper") else numeral


def _write_numbers(root: Element, styles: _Styles, numbering: _Numbering) -> None:
    for paragraph in root.findall(".//{*}p"):
        list_id = styles.setting(paragraph, "pPr/numPr/numId")
        text = _text(paragraph) if list_id else ""
        removed = any(_find(paragraph, f"pPr/rPr/{mark}") is not None for mark in _REMOVED_MARKS)
        if not list_id or (removed and not text):
            continue
        label = numbering.next_label(list_id, int(styles.setting(paragraph, "pPr/numPr/ilvl") or 0))
        if label and text:
            number = Element(f"{_WORD}t")
            number.text = f"{label} "
            paragraph.insert(0, number)


def _keep_shown_text(element: Element, styles: _Styles, hidden: bool = False) -> None:
    """mammoth shows hidden text, and drops simple fields, equations and double strikes."""
    for child in list(element):
        name = child.tag.rpartition("}")[2]
        if name == "r" and styles.is_hidden(child, hidden):
            # A field's delimiters must stay in pairs.
            child[:] = child.findall("{*}fldChar")
        elif name in ("del", "moveFrom", "Choice") or _find(child, "trPr/del") is not None:
            # Not shown, so not to be counted. mammoth reads the fallback that comes with each Choice.
            del child[:]
        _keep_shown_text(child, styles, styles.is_hidden(child) if name == "p" else hidden)
        if name in ("fldSimple", "dir", "bdo", "oMathPara"):
            child.tag = f"{_WORD}smartTag"
        elif name == "dstrike" and _attribute(child, "val") not in _OFF:
            # mammoth reads the first, which may be a single strike that is turned off.
            element.insert(0, Element(f"{_WORD}strike"))
        elif name == "oMath":
            text = " ".join(each.text or "" for each in child.iterfind(".//{*}t"))
            child.clear()
            child.tag, child.text = f"{_WORD}t", text


def _title(root: Element, styles: _Styles) -> str:
    titles = (each for each in root.iterfind(".//{*}p") if styles.name(each) == "title")
    return next(filter(None, map(_text, titles)), "")


def _text(paragraph: Element) -> str:
    pieces = (each for each in paragraph.iterfind(".//{*}r/*") if each.tag.endswith(("}t", "}br", "}tab")))
    return "".join(each.text or " " for each in pieces).strip()


def _mark_headings(root: Element, styles: _Styles) -> None:
    """mammoth knows a heading by its style's English id alone."""
    for paragraph in root.findall(".//{*}p"):
        properties = _find(paragraph, "pPr")
        if properties is not None and (level := styles.heading_level(paragraph)):
            properties.insert(0, Element(f"{_WORD}pStyle", {f"{_WORD}val": f"Heading{min(level, 6)}"}))


def _simplify(element: Element) -> None:
    """mammoth spends most of its time on formatting that is not served, and on the runs that it splits."""
    kept: list[Element] = []
    is_plain = False
    for child in element:
        if element.tag in _PROPERTIES and child.tag not in _SERVED_PROPERTIES:
            continue
        _simplify(child)
        if child.tag in _PROOFING or (child.tag in _PROPERTIES and not len(child)):
            continue
        if is_plain and _is_plain_run(child):
            kept[-1].extend(child)
        else:
            kept.append(child)
            is_plain = _is_plain_run(child)
    element[:] = kept


def _is_plain_run(element: Element) -> bool:
    return element.tag == f"{_WORD}r" and all(each.tag in _PLAIN_CONTENT for each in element)


def _attribute(element: Element, name: str) -> str:
    return element.get(_WORD + name, "")


def _find(element: Element, path: str) -> Element | None:
    """A step at a time, which ElementTree does in C, many times faster than it follows a path."""
    for name in path.split("/"):
        if (child := element.find(_WORD + name)) is None:
            return None
        element = child
    return element


def _value(element: Element, path: str) -> str | None:
    found = _find(element, path)
    return None if found is None else _attribute(found, "val")
