"""What languages do to words: grammar that says little, affixes, and writing without spaces."""

from collections.abc import Sequence

import regex

from regleta.text import fold

LANGUAGES = ("english", "spanish")
"""Every word in Latin letters is stemmed in each of these."""

_STOP_WORDS = {
    "english": """
        a about also am an and any are as at be because been being but by can could d did do does doesn
        doing don for from had has have having he her here him his how i if in into is isn it its just ll m
        many me might much my no not of on or our re s she should so some such t than that the their them
        then there these they this those to us ve very was we were what when where which while who whom
        whose why will with would you your
    """,
    "spanish": """
        a al algo algun alguna algunas algunos como con cual cuales cuando cuanta cuantas cuanto cuantos de
        debo del donde e el ella ellas ellos en era eran es esa esas ese eso esos esta estaba estan estas
        este esto estos fue fueron ha habia hago han hay la las le les lo los me mi mis muy ni no nos o para
        pero por porque puede pueden puedo que quien quienes se ser si sido sobre son su sus tambien te
        tengo tiene tienen tu tus u un una unas unos y ya yo
    """,
    "german": """
        am an auf bei das dem den der des die ein eine einem einen einer es für gibt habe ich im in ist kann
        mein meine meinen mit nach oder sind und viel viele von wann warum was welche wer wie wird wo zu zum
    """,
    "turkish": "bir bu da de hangi için ile kaç kim mi mu nasıl ne neden nedir nerede ve veya",
    "russian": "в где для и из как какие какой когда кто ли мне можно на о по почему с сколько у что это я",
    "greek": "από για είναι η και με μου να ο οι ποια ποιος πόσες πότε πού πώς σε τα την της τι το του των",
    "arabic": "أين إلى على عن في كم كيف لماذا ما ماذا متى من هل هو هي",
    "persian": "از است این با برای به چگونه چند چه چیست در را کجا که",
    "hebrew": "איך איפה אני את האם זה יש כמה לי למה מה מי מתי על עם של",
    "hindi": "और कब कहाँ का कितना कितनी कितने की के कैसे को कौन क्या पर में मैं से है हैं",
}
_STOP_SETS = {language: frozenset(fold(listed).split()) for language, listed in _STOP_WORDS.items()}
# These are grammar only in what is surely a Spanish or German sentence.
_ALSO_ENGLISH = frozenset(["con", "den", "die", "era", "hay", "son"])

# One character of these is a syllable, and often a word. In Thai or kana it is only a sound.
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}]")
_ALPHABETIC = regex.compile(r"\p{Line_Break=SA}")
_PARTICLES = regex.compile(
    r"\p{Hiragana}+|[的了吗嗎呢是在有和]|(?<=.)(?:에서|에게|으로|[은는이가을를에의도로와과만])$"
)
_SHORT_RUN = 4

# Arabic, Persian and Hebrew join short words to the next, and most of them may as well be its first letter.
_ARTICLE = regex.compile("[وف]?(?:[بك]?ال|لل)(?=..)")
_PREFIXES = regex.compile("(ن?مي|[وفبل]){1,2}(?=...)|([ובהכלמש]){1,3}(?=...)|[הבל](?=..$)")
_ENDING = regex.compile("(?<=...)(?:هاي|ها|ات|ان|ون|ين|يه|ت?(?:ي|ك|ه|نا|هم|كم)|ים|ות|[התי])$")
_FINAL_LETTERS = str.maketrans("ךםןףץ", "כמנפצ")
_SEMITIC = regex.compile(r"[\p{Arabic}\p{Hebrew}]")


def likely_languages(words: Sequence[str]) -> list[str]:
    """Those with the most stop words among these folded words: all of them, when nothing tells."""
    telling = [word for word in words if word not in _ALSO_ENGLISH]
    counts = {language: sum(word in stop for word in telling) for language, stop in _STOP_SETS.items()}
    most = max(counts.values())
    return [language for language, count in counts.items() if count == most]


def stop_words(words: Sequence[str]) -> set[str]:
    """Those of a query's folded words that are only grammar."""
    found: set[str] = set()
    for language in likely_languages(words):
        own = _STOP_SETS[language].intersection(words)
        found |= own if len(own - _ALSO_ENGLISH) > 2 else own - _ALSO_ENGLISH
    return found


def lone_stop_words(stop: set[str]) -> set[str]:
    """Those with no other of their language beside them, which may as well be names: Kim, Ella, Will."""
    return stop.difference(*(own for listed in _STOP_SETS.values() if len(own := listed & stop) > 1))


def bare_forms(word: str) -> list[str]:
    """An Arabic, Persian or Hebrew word without its ending, and then less each prefix. Otherwise none."""
    if word.isascii() or not _SEMITIC.match(word):
        return []
    starts = [0]
    if article := _ARTICLE.match(word):
        starts.append(article.end())
    elif prefixes := _PREFIXES.match(word):
        starts += prefixes.ends(1) + prefixes.ends(2) or [prefixes.end()]
    return [_ENDING.sub("", word[start:]).translate(_FINAL_LETTERS) for start in starts]


def shared_start(word: str, other: str) -> int:
    while not other.startswith(word):
        word = word[:-1]
    return len(word)


def is_syllable(text: str) -> bool:
    return _SYLLABLE.fullmatch(text) is not None


def grams(run: str) -> list[str]:
    """The short stretches that stand in for the words of unspaced text."""
    if _ALPHABETIC.match(run):
        return _stretches(run, 2) + _stretches(run, 3)
    return _SYLLABLE.findall(run) + _stretches(run, 2)


def telling_grams(run: str) -> list[str]:
    """For a run that stands by itself. A short one is a word or two, whose least grams match any page."""
    if not 1 < len(run) <= _SHORT_RUN:
        return grams(run)
    if _ALPHABETIC.match(run):
        return _stretches(run, 3) or [run]
    return _stretches(run, 2) + list(filter(is_syllable, _PARTICLES.split(run)))


def loose_syllables(run: str) -> list[str]:
    """Those that `telling_grams` leaves out, though each may be a word beside another."""
    return _SYLLABLE.findall(_PARTICLES.sub("", run)) if 1 < len(run) <= _SHORT_RUN else []


def _stretches(run: str, length: int) -> list[str]:
    return [run[at : at + length] for at in range(len(run) - length + 1)]
