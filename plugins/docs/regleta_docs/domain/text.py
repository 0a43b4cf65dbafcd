"""How text is compared. Pages and queries go through the same functions."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]+")
# Unicode has no decomposition for these letters.
_PLAIN_LETTERS = {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")


def one_line(text: str) -> str:
    """`text` with single spaces and composed accents, so that a phrase is found across a line break."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def fold(text: str) -> str:
    """`text` without case or accents."""
    folded = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _PLAIN_LETTERS.items():
        folded = folded.replace(letter, plain)
    return folded


def words(folded: str) -> list[str]:
    return _WORD.findall(folded)
