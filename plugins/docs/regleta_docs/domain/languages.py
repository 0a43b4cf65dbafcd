"""The languages whose words are stemmed, and the words in them that say nothing of a subject."""

from collections.abc import Sequence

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
}
STOP_WORDS = {language: frozenset(listed.split()) for language, listed in _STOP_WORDS.items()}
LANGUAGES = tuple(STOP_WORDS)


def likely_languages(words: Sequence[str]) -> tuple[str, ...]:
    """Those with the most stop words among these folded words: all of them, when nothing tells."""
    counts = {language: sum(word in stop for word in words) for language, stop in STOP_WORDS.items()}
    return tuple(language for language, count in counts.items() if count == max(counts.values()))
