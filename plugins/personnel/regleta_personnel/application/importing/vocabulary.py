"""The words that staff lists use in each language, from `vocabulary.toml`, and how they are compared."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files

from regleta_personnel.domain.search import fold, words

_TABLES = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text("utf-8"))
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]|ID)")


def _entries(languages: Mapping[str, str]) -> list[str]:
    written = (entry.strip() for line in languages.values() for entry in line.split(","))
    return list(dict.fromkeys(form for entry in written for form in (entry, entry.translate(_UMLAUTS))))


def entries(table: str) -> list[str]:
    return _entries(_TABLES[table])


def by_field(table: str) -> dict[str, list[str]]:
    return {field: _entries(languages) for field, languages in _TABLES[table].items()}


_FILLERS = frozenset(entries("fillers"))
IN_FULL = {short: word for word, shorts in _TABLES["abbreviations"].items() for short in shorts.split()}


def header_words(header: str) -> list[str]:
    found = words(_CAMEL_HUMP.sub(" ", header).replace("#", " no "))
    return [word for word in found if word not in _FILLERS] or found


def header_key(header: str) -> str:
    """The same for `Fecha de Alta`, `FECHA_ALTA` and `fechaDeAlta`."""
    return "".join(header_words(header)) or header.strip()


def keys(table: str) -> frozenset[str]:
    return frozenset(map(header_key, entries(table)))


def pattern(table: str) -> str:
    """A regular expression for any of the entries, in folded text."""
    return "|".join(re.escape(fold(entry)).replace(r"\*", r"\w*") for entry in entries(table))


def mentions(header: str, table: str) -> bool:
    return any(re.fullmatch(_PATTERNS[table], word) for word in header_words(header))


_PATTERNS = {
    table: pattern(table)
    for table in ("addresses", "mail", "relatives", "at_work", "private", "leaving", "other_periods")
}


def month_numbers() -> dict[str, str]:
    """By name and by short name, except `jui`, which begins both juin and juillet."""
    found: dict[str, set[int]] = {}
    for line in _TABLES["months"].values():
        for number, names in enumerate(line.split(","), 1):
            for name in words(f"{names} {names.translate(_UMLAUTS)}"):
                for short in name[:3], name[:4], name:
                    found.setdefault(short, set()).add(number)
    return {name: str(*numbers) for name, numbers in found.items() if len(numbers) == 1}
