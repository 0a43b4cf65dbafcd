"""Names and questions as comparable words: `OrderItems`, `order_items` and "order item" give the same."""

import re
import unicodedata

_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\d+|[^\W\d_]+")
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]{2,}")
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman"}
# Singular and plural only have to meet, so the stem need not be a word: `movie` and `movies` give `movi`.
_ENDING = re.compile(r"(?<=...)(?:(?<=us)es|es|e|(?<!s)(?<!u)s)$")


def words(text: str) -> list[str]:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    spaced = _UNSPACED.sub(_pairs, _CASE_CHANGE.sub(" ", plain))
    return [_stem(word) for word in _WORD.findall(spaced.casefold())]


def _pairs(run: re.Match[str]) -> str:
    """Chinese and Japanese mark no word's end, so each two characters count as one."""
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1))


def _stem(word: str) -> str:
    stem = _ENDING.sub("", _IRREGULAR.get(word, word))
    return f"{stem[:-1]}i" if len(stem) > 3 and stem.endswith("y") else stem
