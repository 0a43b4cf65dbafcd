"""Comparing text by its words, whatever its case or accents, or past one typo. Public, for plugins too."""

import unicodedata
from functools import cache
from itertools import filterfalse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

__all__ = ["fold", "is_unspaced", "one_edit_apart", "unaccented", "words"]

# What writers put in or leave out at will: accents, the vowels of Hebrew and Arabic, Hindi's dot below,
# the stroke that stretches Arabic, and what is not seen, such as a soft hyphen. Short i is a letter.
_OPTIONAL = (
    r"[\P{ASCII}&&[\p{Mn}\p{Cf}\p{Lm}]&&[\p{Block=Combining_Diacritical_Marks}\p{Default_Ignorable_Code_Point}"
    r"[\p{Mn}&&[\p{scx=Hebrew}\p{scx=Arabic}]]\N{DEVANAGARI SIGN NUKTA}\N{ARABIC TATWEEL}]]"
    r"(?<![Ии]\N{COMBINING BREVE})"
)
# Thai and its neighbours, Chinese and Japanese have no spaces, and Korean joins particles to words.
_UNSPACED = r"[\p{Line_Break=SA}\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}]"
_UNSPACED_LETTER = rf"[\P{{ASCII}}&&[\p{{L}}\p{{Nl}}]&&{_UNSPACED}]"
_LETTER = rf"[a-zA-Z0-9[\P{{ASCII}}&&[\p{{L}}\p{{N}}]--{_UNSPACED_LETTER}]]"
_WORD = (
    rf"{_LETTER}[{_LETTER}\p{{M}}]*(?:(?:\+\+|#)(?!{_LETTER}|_))?"
    rf"|{_UNSPACED_LETTER}[{_UNSPACED_LETTER}\p{{M}}]*"
)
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
# Letters that keyboards and writers use for one another.
_WITH_VARIANTS = _PLAIN | {
    "\N{ARABIC LETTER ALEF WASLA}": "\N{ARABIC LETTER ALEF}",
    "\N{ARABIC LETTER ALEF MAKSURA}": "\N{ARABIC LETTER YEH}",
    "\N{ARABIC LETTER FARSI YEH}": "\N{ARABIC LETTER YEH}",
    "\N{ARABIC LETTER KEHEH}": "\N{ARABIC LETTER KAF}",
    "\N{ARABIC LETTER TEH MARBUTA}": "\N{ARABIC LETTER HEH}",
    "\N{ARABIC LETTER AE}": "\N{ARABIC LETTER HEH}",
    "\N{DEVANAGARI SIGN CANDRABINDU}": "\N{DEVANAGARI SIGN ANUSVARA}",
}


def unaccented(text: str, *, all_marks: bool = False) -> str:
    """`text` without accents or unseen characters, with ligatures and full-width forms as plain letters.

    Case is kept. Marks that make another letter, as in Thai or Hindi, stay unless `all_marks` is set.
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
    if folded.isascii():
        return folded
    # On long texts this is several times quicker than `str.translate`.
    for letter, plain in (_PLAIN if all_marks else _WITH_VARIANTS).items():
        folded = folded.replace(letter, plain)
    return folded


def words(text: str) -> list[str]:
    """Runs of letters and digits, with their marks. "C++" is one, and so is a whole run of unspaced text."""
    return _pattern(_WORD).findall(text)


def is_unspaced(word: str) -> bool:
    """Whether it is in a script that does not set its words apart, such as Chinese or Thai."""
    return not word.isascii() and _pattern(_UNSPACED_LETTER).match(word) is not None


@cache
def _pattern(source: str) -> "regex.Pattern[str]":
    # A gateway that searches nothing is spared the import.
    import regex

    return regex.compile(source, regex.VERSION1)


def _without_marks(decomposed: str, all_marks: bool) -> str:
    bare = (
        "".join(filterfalse(unicodedata.combining, decomposed))
        if all_marks
        else _pattern(_OPTIONAL).sub("", decomposed)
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
