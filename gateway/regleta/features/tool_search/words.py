"""Text as words that compare equal whatever their case, accents or way of joining."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

from regleta.text import fold, is_unspaced, unaccented
from regleta.text import words as runs_in

_DIGITS_OR_LETTERS = re.compile(r"\d+|[^\d+#]+")
# getUser and HTTPServer are two words each, but URLs and listIDsOf keep their plurals.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?![A-Z]s(?![a-z]))")
_LONGEST_WORD = 40

ENGLISH = "english"

_GRAMMAR = {
    ENGLISH: """a about after again also am an and any are as at be because been before being both but by
        can could d did didn do does doesn doing don each either for from had has have having he her here
        him his how i if in into is isn it its itself just ll m may me might mine must my myself no nor not
        of on once onto or our ours re s shall she should so some such t than that the their them then
        there these they this those though to too until upon us ve very via was we were what whatever when
        where whether which while who whom whose why will with within won would you your yours""",
    "spanish": """al como con cual cuando de del donde el ella en es esa ese esta este esto estos hay la las
        le les lo los mi mis muy nos o para pero por porque puede puedes que quien se ser si sobre su sus
        te tengo tiene tu un una unas unos y ya yo""",
    "portuguese": """ao aos as com como da das de do dos e ela ele em essa esse esta este eu isso meu minha
        na nao nas no nos o os ou para pela pelo pode por qual que se seu sua um uma voce""",
    "french": """au aux avec ce ces cette d dans de des du elle en est et il j je l la le les leur ma mes
        moi mon ne nous ou par pas peux pour pouvez qu que quel quelle qui sa ses sont sur tu un une
        vous""",
    "italian": """al alla che ci come con da dal degli dei del della delle di e gli il in la le lo mi mio
        nel nella non per puoi questa questo si sono su sul un una uno""",
    "german": """als auf aus bei das dass dem den der des die du ein eine einem einen einer eines es fur ich
        im in ist kannst mein meine mich mir mit nach nicht oder sich sie sind uber um und vom von wie wir
        wird zu zum zur""",
    "dutch": "aan als bij dat de deze dit een en het ik in is je kun met mijn naar niet op te uit van voor",
}
_GRAMMAR_WORDS = {language: frozenset(listed.split()) for language, listed in _GRAMMAR.items()}
_SCRIPTS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}
_CACHED_STEMS = 50_000


def words(text: str) -> list[str]:
    """In order. A word with humps, such as GitHub, gives its parts and then itself."""
    found: list[str] = []
    for whole in runs_in(unaccented(text)):
        if is_unspaced(whole):
            found += _grams(whole)
            continue
        for run in _DIGITS_OR_LETTERS.findall(whole):
            parts = [] if run.islower() else _HUMP.split(run)
            found += map(_folded, [*parts, run] if len(parts) > 1 else [run])
    return found


def spaced(name: str) -> str:
    """`getUser` and `get_user` as prose."""
    return _HUMP.sub(" ", name).replace("_", " ").replace("-", " ")


def is_fragment(word: str) -> bool:
    """A number or a lone character, which says less than a word does."""
    return len(word) == 1 or word.isdigit()


def _folded(word: str) -> str:
    return fold(word)[:_LONGEST_WORD]


def _grams(run: str) -> list[str]:
    """Pairs of characters stand in for words. One character may be a word too."""
    return [*(run[at : at + 2] for at in range(len(run) - 1)), *run]


def language_of(words: Sequence[str]) -> str:
    """By script, or else by the words of grammar. English, when nothing tells."""
    scripts = Counter(unicodedata.name(word[0], "").partition(" ")[0] for word in words if not word.isascii())
    for script, count in scripts.most_common(1):
        if script in _SCRIPTS and count > 1:
            return _SCRIPTS[script]
    return max(_GRAMMAR_WORDS, key=lambda language: sum(map(_GRAMMAR_WORDS[language].__contains__, words)))


def is_grammar(word: str, language: str) -> bool:
    return word in _GRAMMAR_WORDS[ENGLISH] or word in _GRAMMAR_WORDS.get(language, ())


def pairs_of(stems: list[str]) -> list[str]:
    """In either order, so that "issue list" finds `list_issues`."""
    return [" ".join(sorted(pair)) for pair in pairwise(stems)]


class Stems:
    """For one thread, as a stemmer works in a buffer of its own."""

    def __init__(self) -> None:
        self._stemmer = cache(lambda language: Stemmer.Stemmer(language, 0))
        self.of = lru_cache(_CACHED_STEMS)(self._stem)

    def _stem(self, word: str, language: str = ENGLISH) -> str:
        """Marked with its language, unless that is English, so that two languages' stems never meet."""
        stem: str = self._stemmer(language).stemWord(word)
        return stem if language == ENGLISH else f"{language}:{stem}"
