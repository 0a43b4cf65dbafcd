"""The backend's JSON, whose types are not fixed, as employees and back."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple

from regleta_personnel.domain.editing import Values
from regleta_personnel.domain.employee import Employee, PersonnelError, Status, quoted

_NAME_PARTS = ("nombre", "nombresAdicionales", "apellidoPaterno", "apellidoMaterno")

_PARTICLES = frozenset({
    "de", "del", "la", "las", "los", "y", "san", "santa", "da", "das", "do", "dos", "di", "van", "von", "der",
})  # fmt: skip


Persona = Mapping[str, Any]
"""A person as the backend sent them, with the fields that we do not know."""

_ACTIVE_FOR_INACTIVE = {
    "false": "true",
    "0": "1",
    "i": "a",
    "n": "s",
    "inactivo": "activo",
    "inactiva": "activa",
    "inactive": "active",
    "baja": "alta",
    "eliminado": "activo",
}
_ISO_DATE_LENGTH = len("2024-12-31")


class WrongShape(PersonnelError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The HR backend's answer has the wrong shape: {problem}.")


class Page(NamedTuple):
    people: list[Employee]
    total: int


def page_of(answer: object) -> Page:
    match answer:
        case {"content": list(content), "totalElements": int(total)}:
            return Page([employee_of(_persona(item)) for item in content], total)
    raise WrongShape("a page needs the list `content` and the number `totalElements`")


def personas_in(answer: object) -> dict[str, Persona]:
    """By id. One person may come alone or as a page."""
    match answer:
        case {"content": list(content), "totalElements": _}:
            return {_id(persona): persona for persona in map(_persona, content)}
    persona = _persona(answer)
    return {_id(persona): persona}


def employee_of(persona: Persona) -> Employee:
    parts = [persona.get(part) for part in _NAME_PARTS]
    if not all(part is None or isinstance(part, str) for part in parts):
        raise WrongShape(f"the name of person {quoted(_id(persona))} is not text")
    return Employee(
        _id(persona),
        name=join_name(parts),
        stated_status=_status(persona),
        birth_date=_date(persona.get("fechaNacimiento")),
    )


def with_values(persona: Persona, values: Values) -> Persona:
    """What does not change is left exactly as it came, and what does keeps its notation."""
    changed = dict(persona)
    if "name" in values and values["name"] != join_name(map(persona.get, _NAME_PARTS)):
        changed |= split_name(values["name"] or "")
    if "birth_date" in values:
        changed["fechaNacimiento"] = _written_like(persona.get("fechaNacimiento"), values["birth_date"])
    if values.get("stated_status") == "active" and _status(persona) == "inactive":
        changed["estadoRegistro"] = _active_like(persona["estadoRegistro"])
    return changed


def _persona(item: object) -> Persona:
    if not isinstance(item, dict):
        raise WrongShape("a person is not an object")
    return item


def _id(persona: Persona) -> str:
    given = persona.get("personaId")
    if type(given) not in (int, str) or not str(given).strip():
        raise WrongShape("a person has no `personaId`")
    return str(given).strip()


def _status(persona: Persona) -> Status:
    state = persona.get("estadoRegistro")
    word = str(state).strip().lower()
    if word in _ACTIVE_FOR_INACTIVE:
        return "inactive"
    if state is None or not word or word in _ACTIVE_FOR_INACTIVE.values():
        return "active"
    raise WrongShape(f"the `estadoRegistro` of person {quoted(_id(persona))} is neither active nor inactive")


def _active_like(inactive: object) -> object:
    if not isinstance(inactive, str):
        return True if isinstance(inactive, bool) else 1
    word = _ACTIVE_FOR_INACTIVE[inactive.strip().lower()]
    return word.upper() if inactive.isupper() else word.title() if inactive.istitle() else word


def _date(value: object) -> date | None:
    """An unreadable one is unknown. An error would tell of it to callers who may not see birth dates."""
    try:
        return date.fromisoformat(value[:_ISO_DATE_LENGTH]) if isinstance(value, str) else None
    except ValueError:
        return None


def _written_like(old: Any, day: date | None) -> str | None:
    if day is None:
        return None
    time: str = old[_ISO_DATE_LENGTH:] if _date(old) else ""
    return day.isoformat() + time


def join_name(parts: Iterable[str | None]) -> str | None:
    """One name from the four parts in which the backend keeps it."""
    return " ".join(word for part in parts if part for word in part.split()) or None


def split_name(name: str) -> dict[str, str | None]:
    """A comma ends the surnames. With none, they are the last two of the names after the first."""
    before, comma, after = name.partition(",")
    words = (after if comma else before).split()
    if not words or not before.strip() or "," in after:
        raise PersonnelError('Write the name as "Surnames, Given names", or as it is said, with no comma.')
    first, others = words[0], _names(words[1:])
    additional, surnames = (others, _names(before.split())) if comma else (others[:-2], others[-2:])
    return dict(
        zip(_NAME_PARTS, map(join_name, [[first], additional, surnames[:1], surnames[1:]]), strict=True)
    )


def _names(words: list[str]) -> list[str]:
    """A particle belongs to the word after it: "de la Cruz" is one name."""
    names, start = [], 0
    for end, word in enumerate(words, 1):
        if word.lower() not in _PARTICLES or end == len(words):
            names.append(" ".join(words[start:end]))
            start = end
    return names
