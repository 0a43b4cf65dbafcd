"""A PDF as Markdown, page by page. Its headings are told by their type, as a reader tells them."""

import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pdf_inspector
import regex

from regleta_docs.adapters.documents.formats import ConversionError, Document
from regleta_docs.domain.places import SCAN

# Outside fenced code.
_HEADING = regex.compile(r"^```(?s:.*?)^```(*SKIP)(*FAIL)|^(#{1,6}) +(.+)$", regex.MULTILINE)
# Outside fenced code, headings and tables.
_LINE_OR_BOLD = regex.compile(
    r"(?:^```(?s:.*?)^```|^[#|].*)(*SKIP)(*FAIL)| ?\*\*(?P<text>[^*\n]+)\*\* ?|^(?P<text>[^*\n]+)$",
    regex.MULTILINE,
)
_LIKE_A_HEADING = regex.compile(r"(?=.*\p{L}).{1,100}(?<![.,:;。])")
_BODY_SHARE = 0.2
# The library takes a table's rules for underlining.
_UNDERLINED = regex.compile(r"<u>([^<\n]*)</u>")
_HASH_AND_WORDS = regex.compile(r"#{1,6} \S+ \S+")
# What a program puts for a title that nobody gave.
_NOT_A_TITLE = regex.compile(
    r"^(?:untitled|about:blank|microsoft \w+ - |powerpoint presentation$|(?:document|slide) ?\d*$)"
    r"|://|\.(?:docx?|pptx?|xlsx?|od[tps]|pdf|html?|txt|rtf|indd|dvi|tex)$",
    regex.IGNORECASE,
)
_UNSPACED = r"[\p{Script_Extensions=Han}\p{Script_Extensions=Hiragana}\p{Script_Extensions=Katakana}]"
_LINE_BREAK_IN_A_WORD = regex.compile(rf"(?<={_UNSPACED}) (?={_UNSPACED})")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=AL}\p{Bidi_Class=R}]+")
# Lam and alef share a glyph, so their order in the raw text is not to be trusted.
_LAM_OR_ALEF = str.maketrans("اأإآ", "لللل")
_WORD_LENGTHS = range(2, 16)


def convert(file: Path) -> Document:
    data = file.read_bytes()
    try:
        whole = pdf_inspector.process_pdf_bytes(data)
    except ValueError as error:
        if "encrypted" in str(error):
            raise ConversionError("it is locked with a password; save a copy without one") from error
        raise
    raw = pdf_inspector.extract_text_bytes(data)
    headings = _Headings(whole.markdown or "", raw)
    items = pdf_inspector.extract_text_with_positions_bytes(data)
    larger = _LargerLines(items, whole.markdown or "")
    texts = {
        page.page + 1: larger.as_headings(page.page + 1, headings.corrected(page.markdown))
        for page in pdf_inspector.extract_pages_markdown_bytes(data).pages
    }
    plain, pictured = _plain_text([item for item in items if not texts.get(item.page, "").strip()])
    texts |= plain
    if not any(text.strip() for text in texts.values()):
        raise ConversionError("it has no text; if it is a scan, run it through OCR")
    texts |= dict.fromkeys(pictured - plain.keys(), SCAN)
    if any(map(_RIGHT_TO_LEFT.search, texts.values())):
        words = _right_to_left_words(raw)
        texts = {n: _RIGHT_TO_LEFT.sub(lambda run: _spaced(run[0], words), text) for n, text in texts.items()}
    title = (whole.title or "").strip()
    return Document(
        [(f"page {number}", _unwrapped(_UNDERLINED.sub(r"\1", text))) for number, text in texts.items()],
        "" if _NOT_A_TITLE.search(title) else title,
    )


class _Headings:
    """Only the whole document shows which lines are headings, and of what rank. But it has no pages."""

    def __init__(self, whole: str, raw: str) -> None:
        found = _HEADING.findall(whole)
        self._hashes = {text: hashes for hashes, text in found}
        self._left = Counter(text for _, text in found)
        self._typed = set(_HASH_AND_WORDS.findall(raw))
        # Left and right pages may have different headers.
        self._openings: deque[str] = deque(maxlen=2)

    def corrected(self, page: str) -> str:
        """Takes the pages in order."""
        corrected = _HEADING.sub(self._corrected, page)
        self._openings.append(page.partition("\n")[0].lstrip("# "))
        return corrected

    def _corrected(self, heading: regex.Match[str]) -> str:
        line, hashes, text = heading[0], heading[1], heading[2]
        if self._typed.intersection(_HASH_AND_WORDS.findall(line)[:1]):  # A comment in a listing, say.
            return f"\\{line}"
        is_page_header = heading.start() == 0 and text in self._openings
        if is_page_header or _HEADING.match(text) or (self._hashes and not self._left[text]):
            return _escaped(text)
        self._left[text] -= 1
        return f"{self._hashes.get(text, hashes)} {text}"


class _LargerLines:
    """The library misses headings that are only a little larger than the text, as Word's are."""

    def __init__(self, items: Sequence[pdf_inspector.TextItem], whole: str) -> None:
        lines = [(page, _text(line), _size(line)) for page, line in _lines(items)]
        letters: Counter[int] = Counter()
        for _, text, size in lines:
            letters[size] += len(text)
        # Where code or tables fill most of a document, its prose is the larger type.
        body = max((size for size in letters if letters[size] >= letters.total() * _BODY_SHARE), default=0)
        larger = []
        for (page, size), group in groupby(lines, lambda line: (line[0], line[2])):
            if 0 < body < size:
                texts = [text for _, text, _ in group]
                # A long heading wraps.
                larger += [(page, text, size) for text in (*texts, " ".join(texts))]
        sizes = {(page, text): size for page, text, size in larger}
        known = {text: len(hashes) for hashes, text in _HEADING.findall(whole)}
        levels = {size: known[text] for _, text, size in larger if text in known}
        level = 0
        for size in sorted(set(sizes.values()), reverse=True):
            level = levels.setdefault(size, min(level + 1, 6))
        self._levels = {
            (page, _unspaced(text)): levels[size]
            for (page, text), size in sizes.items()
            # A page's header stands on its neighbours too.
            if _LIKE_A_HEADING.fullmatch(text) and not any((page + n, text) in sizes for n in (-2, -1, 1, 2))
        }

    def as_headings(self, page: int, markdown: str) -> str:
        def marked(found: regex.Match[str]) -> str:
            level = self._levels.get((page, _unspaced(found["text"])))
            return f"\n\n{'#' * level} {found['text']}\n\n" if level else found[0]

        return _LINE_OR_BOLD.sub(marked, markdown)


def _lines(items: Sequence[pdf_inspector.TextItem]) -> Iterator[tuple[int, list[pdf_inspector.TextItem]]]:
    """Each with its page."""
    written = (item for item in items if item.item_type == "text" and item.text.strip("\ufffd "))
    for (page, _), line in groupby(written, lambda item: (item.page, round(item.y))):
        yield page, list(line)


def _text(line: Sequence[pdf_inspector.TextItem]) -> str:
    return " ".join(item.text.strip() for item in line)


def _size(line: Sequence[pdf_inspector.TextItem]) -> int:
    """Code in a bold heading may be smaller. In other lines, a large initial or sign does not count."""
    pick = max if all(item.is_bold for item in line) else min
    return round(pick(item.font_size for item in line))


def _unspaced(text: str) -> str:
    """The library spaces a line's pieces in its own way."""
    return "".join(text.split())


def _escaped(line: str) -> str:
    """So that it starts no heading, code or comment."""
    return regex.sub(r"^(?=[#`~=<-])", r"\\", line)


def _plain_text(items: Sequence[pdf_inspector.TextItem]) -> tuple[dict[int, str], set[int]]:
    """The text of the pages that these items are on, and which have pictures.

    The library gives no Markdown for a page that it would rather see go through OCR, even one with text.
    """
    lines: dict[int, list[str]] = defaultdict(list)
    for page, line in _lines(items):
        lines[page].append(_escaped(_text(line)))
    pictured = {item.page for item in items if item.item_type == "image"}
    return {page: "\n".join(found) for page, found in lines.items()}, pictured


def _unwrapped(markdown: str) -> str:
    """The library joins lines with a space, which in Chinese or Japanese may fall inside a word."""
    return "\n".join(
        line if line.startswith(("#", "|")) else _LINE_BREAK_IN_A_WORD.sub("", line)
        for line in markdown.split("\n")
    )


def _right_to_left_words(raw: str) -> set[str]:
    """From the raw text, which is in the order of drawing but keeps every space."""
    text = unicodedata.normalize("NFKC", raw[::-1])
    return set(_RIGHT_TO_LEFT.findall(text.translate(_LAM_OR_ALEF)))


def _spaced(run: str, words: Container[str]) -> str:
    """As the fewest of the document's words, since the library drops the narrow spaces of Arabic type."""
    spelling = run.translate(_LAM_OR_ALEF)
    if spelling in words:
        return run
    splits: dict[int, list[str]] = {0: []}
    for end in range(1, len(run) + 1):
        starts = (end - n for n in _WORD_LENGTHS if end - n in splits and spelling[end - n : end] in words)
        if (start := min(starts, key=lambda start: len(splits[start]), default=None)) is not None:
            splits[end] = [*splits[start], run[start:end]]
    return " ".join(splits.get(len(run), [run]))
