"""Comparing text whatever its case or accents, or past one typo. Public: plugins may import it."""

import re
import unicodedata
from itertools import filterfalse

__all__ = ["fold", "one_edit_apart", "unaccented"]

# Latin, Greek and Cyrillic accents, and the optional vowels of Hebrew and Arabic. Short i is a letter.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f](?<![\u0418\u0438]\u0306)")
# Unicode has no decomposition for these letters and apostrophes.
_PLAIN = {
    "ł": "l",
    "ø": "o",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "\u0131": "i",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "\u2019": "'",
    "\u02bc": "'",
}


def unaccented(text: str, *, all_marks: bool = False) -> str:
    """`text` without accents, and with ligatures and full-width forms as plain letters. Case is kept.

    Marks that make another letter, as in Japanese, Thai or Hindi, stay unless `all_marks` is set.
    """
    if text.isascii():
        return text
    return _without_marks(unicodedata.normalize("NFKD", text), all_marks)


def fold(text: str, *, all_marks: bool = False) -> str:
    """`text` for searching: unaccented, in lower case, and with letters such as ł and æ spelled in ASCII."""
    # The personnel plugin stores what `all_marks` gives, so a change to that needs a migration.
    if text.isascii():
        return text.lower()
    folded = _without_marks(unicodedata.normalize("NFKD", text).casefold(), all_marks)
    # On long texts this is several times quicker than `str.translate`.
    for letter, plain in _PLAIN.items():
        folded = folded.replace(letter, plain)
    return folded


def _without_marks(decomposed: str, all_marks: bool) -> str:
    bare = (
        "".join(filterfalse(unicodedata.combining, decomposed)) if all_marks else _ACCENT.sub("", decomposed)
    )
    return unicodedata.normalize("NFC", bare)


def is_typo_of(typed: str, meant: str) -> bool:
    """Another digit makes another name, as with `q2` and `q3`."""
    differing = "".join(a + b for a, b in zip(typed, meant, strict=False) if a != b)
    return one_edit_apart(typed, meant) and not (len(typed) == len(meant) and differing.isdigit())


def one_edit_apart(typed: str, meant: str) -> bool:
    """One letter is wrong, missing or extra, or two neighbours have changed places."""
    if typed == meant or abs(len(typed) - len(meant)) > 1:
        return False
    shortest = min(len(typed), len(meant))
    at = next((n for n in range(shortest) if typed[n] != meant[n]), shortest)
    ours, theirs = typed[at:], meant[at:]
    return (
        ours[1:] in (theirs[1:], theirs)
        or ours == theirs[1:]
        or (ours[:2] == theirs[1::-1] and ours[2:] == theirs[2:])
    )
