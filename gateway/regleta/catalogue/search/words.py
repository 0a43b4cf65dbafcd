"""Text as words that compare equal whatever their case, accents or way of joining."""

import re
import unicodedata

# Latin, Greek and Cyrillic accents, and the optional vowels of Hebrew and Arabic. Short i is a letter.
_ACCENTS = re.compile("(?<![\u0418\u0438])[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f]+")
_STROKED = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins particles to words.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003134f"
)
# To `re`, the vowel signs of India's scripts are not part of a word.
_INDIC = "\u0900-\u0963\u0970-\u0dff"
_RUN = re.compile(rf"([{_UNSPACED}]+)|(\d+|[{_INDIC}]+|[^\W\d_{_UNSPACED}{_INDIC}]+)")
# getUser and HTTPServer are two words each, but URLs and listIDsOf keep their plurals.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?![A-Z]s(?![a-z]))")
_LONGEST_WORD = 40


def words(text: str) -> list[str]:
    """In order. A word with humps, such as GitHub, gives its parts and then itself."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for unspaced, run in _RUN.findall(text):
        if unspaced:
            found += _grams(unspaced)
        else:
            parts = [] if run.islower() else _HUMP.split(run)
            found += map(_folded, [*parts, run] if len(parts) > 1 else [run])
    return found


def is_fragment(word: str) -> bool:
    """A number or a lone character, which says less than a word does."""
    return len(word) == 1 or word.isdigit()


def _folded(word: str) -> str:
    return (word.lower() if word.isascii() else word.casefold().translate(_STROKED))[:_LONGEST_WORD]


def _grams(run: str) -> list[str]:
    """Pairs of characters stand in for words. One character may be a word too."""
    return [*(run[at : at + 2] for at in range(len(run) - 1)), *run]
