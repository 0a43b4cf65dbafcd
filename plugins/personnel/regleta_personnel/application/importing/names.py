"""A person's name, from one column or several."""

import re
from collections.abc import Collection, Mapping

from regleta_personnel.application.importing.headers import NAME_PARTS, header_key
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.text import words

_SUFFIXES = frozenset(words("jr sr ii iii iv phd md mba cpa esq rn lpn dds dvm pmp cfa msc bsc"))
_REMARK = re.compile(r" \(([^()]+)\)$")


def name_columns(fields: Mapping[str, Column]) -> list[Column]:
    return [fields[part] for part in ("name", *NAME_PARTS) if part in fields]


def is_partial(fields: Collection[str]) -> bool:
    """Whether the file has given names or surnames, but not both."""
    parts = {part for part in NAME_PARTS if part in fields}
    return bool(parts) and not {"first_name", "last_name"} <= parts


def read_names(fields: Mapping[str, Column]) -> dict[int, str]:
    parts, ids = [column.values for column in name_columns(fields)], fields["id"].values
    if len(parts) == 1:
        return {row: given_name_first(_without_remark(name, ids.get(row))) for row, name in parts[0].items()}
    return {row: " ".join([part[row] for part in parts if row in part]) for row in fields["id"].row_numbers}


def given_name_first(name: str) -> str:
    if "," not in name:
        return name
    parts = [part.strip() for part in name.split(",")]
    suffixes = [part for part in parts[1:] if header_key(part) in _SUFFIXES]
    names = [part for part in parts if part not in suffixes]
    return ", ".join([f"{names[1]} {names[0]}".strip(), *suffixes]) if len(names) == 2 else name


def in_any_order(name: str) -> str:
    return " ".join(sorted(words(name)))


def _without_remark(name: str, employee_id: str | None) -> str:
    """Workday adds the id to a name, or that its owner is on leave, which is not for every agent to see."""
    while (remark := _REMARK.search(name)) and remark[1] in (employee_id, "On Leave"):
        name = name[: remark.start()]
    return name
