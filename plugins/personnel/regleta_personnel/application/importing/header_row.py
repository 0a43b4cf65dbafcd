"""Which row is the header."""

from collections.abc import Collection, Sequence

from regleta_personnel.application.importing.headers import NAME_PARTS, header_key, meanings
from regleta_personnel.application.importing.limits import MAX_COLUMNS

HEADER_WITHIN = 50

# Active, Manager and Office are headers, but also one person's values. Nobody's value is Employee ID.
_ID_WEIGHT = 3
_LONGEST_HEADER = 200


def header_scores(rows: Sequence[Sequence[str]], mapped: Collection[str]) -> list[int]:
    """For each of the first rows, how many headers it has that are known, or that the user mapped."""
    known = [_known(row, mapped) for row in rows[:HEADER_WITHIN]]
    return [len(cells) + _ID_WEIGHT * any("id" in fields for fields in cells) for cells in known]


def could_be_staff(rows: Sequence[Sequence[str]], mapped: Collection[str]) -> bool:
    """Whether a header names people and something about them, and has rows under it."""
    for row in rows[:-1]:
        cells = _known(row, mapped)
        if len(cells) > 1 and any(fields & {"id", "name", *NAME_PARTS} for fields in cells):
            return True
    return False


def repeats_header(row: Sequence[str], headers: Sequence[str]) -> bool:
    """Some systems write a row of codes and under it a row of labels."""
    shared = [_fields(cell) & _fields(header) for cell, header in zip(row, headers, strict=False)]
    # Two of a person's values may be headers by chance, as Active is, but not most of them.
    half = sum(bool(_fields(header)) for header in headers) // 2
    return sum(map(bool, shared)) > max(1, half) and any(fields & {"id", *NAME_PARTS} for fields in shared)


def _known(row: Sequence[str], mapped: Collection[str]) -> list[set[str]]:
    keys = set(map(header_key, mapped))
    cells = {cell for cell in row[:MAX_COLUMNS] if 0 < len(cell) <= _LONGEST_HEADER}
    return list(filter(None, ({"id"} if header_key(cell) in keys else _fields(cell) for cell in cells)))


def _fields(header: str) -> set[str]:
    """Employee may head a column of ids, but is also a common value."""
    return {
        "loose id" if meaning.field == "id" and meaning.loose else meaning.field
        for meaning in meanings(header)
    }
