"""How text is compared. Pages and queries go through the same functions."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]+")
# Unicode has no decomposition for these letters.
_PLAIN_LETTERS = {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
# Chinese and Japanese put no spaces between words, and Korean joins its particles to them.
_UNSPACED = "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+(?:(?:\+\+|#)(?!\w))?|[{_UNSPACED}]+")
_NOT_TEXT = re.compile("[\0\ud800-\udfff\ufffe\uffff]")


def one_line(text: str) -> str:
    """`text` with single spaces and composed accents, so that a phrase is found across a line break."""
    return unicodedata.normalize("NFC", " ".join(_NOT_TEXT.sub(" ", text).split()))


def fold(text: str) -> str:
    """`text` without case or accents."""
    if text.isascii():
        return text.lower()
    folded = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _PLAIN_LETTERS.items():
        folded = folded.replace(letter, plain)
    return folded


def words(folded: str) -> list[str]:
    """Runs of letters and digits. "c++" and "c#" are words, and so is a whole run of unspaced text."""
    # Folding took kana and hangul apart.
    return _WORD.findall(unicodedata.normalize("NFC", folded))


def is_unspaced(word: str) -> bool:
    return _UNSPACED_RUN.match(word) is not None


def grams(run: str) -> list[str]:
    """Each character and each pair of neighbours, which stand in for the words of unspaced text."""
    return [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
