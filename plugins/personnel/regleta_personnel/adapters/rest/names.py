"""One `name`, and the four parts in which the backend keeps it."""

from collections.abc import Iterable

from regleta_personnel.domain.errors import PersonnelError

NAME_PARTS = ("nombre", "nombresAdicionales", "apellidoPaterno", "apellidoMaterno")

_PARTICLES = frozenset(
    {
        "de",
        "del",
        "la",
        "las",
        "los",
        "y",
        "san",
        "santa",
        "da",
        "das",
        "do",
        "dos",
        "di",
        "van",
        "von",
        "der",
    }
)


def joined(parts: Iterable[str | None]) -> str | None:
    return " ".join(word for part in parts if part for word in part.split()) or None


def split(name: str) -> dict[str, str | None]:
    """A comma ends the surnames. With none, they are the last two of the names after the first."""
    before, comma, after = name.partition(",")
    words = (after if comma else before).split()
    if not words or not before.strip() or "," in after:
        raise PersonnelError('Write the name as "Surnames, Given names", or as it is said, with no comma.')
    first, others = words[0], _names(words[1:])
    additional, surnames = (others, _names(before.split())) if comma else (others[:-2], others[-2:])
    return dict(zip(NAME_PARTS, map(joined, [[first], additional, surnames[:1], surnames[1:]]), strict=True))


def _names(words: list[str]) -> list[str]:
    """A particle belongs to the word after it: "de la Cruz" is one name."""
    names, start = [], 0
    for end, word in enumerate(words, 1):
        if word.lower() not in _PARTICLES or end == len(words):
            names.append(" ".join(words[start:end]))
            start = end
    return names
