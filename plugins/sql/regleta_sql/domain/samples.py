"""Which values may stand as examples of a column."""

import re
from collections.abc import Iterable, Mapping

from regleta_sql.domain.schema import Column
from regleta_sql.domain.values import as_json

Samples = Mapping[str, list[object]]
"""By column name."""

_VALUES_PER_COLUMN = 3
_LONGEST_VALUE = 60
_BINARY = re.compile(r"blob|bytea|binary|geometry|geography|(?<!ts)vector", re.IGNORECASE)
# Samples reach a model without its having asked for them.
_SECRET = re.compile(
    r"passw|passphrase|pwd|secret|token|hash|salt|credential|(api|private)_?key", re.IGNORECASE
)


def worth_sampling(column: Column) -> bool:
    return not _BINARY.search(column.type) and not _SECRET.search(column.name)


def pick_values(values: Iterable[object]) -> list[object]:
    distinct = dict.fromkeys(_brief(value) for value in values if value is not None)
    return list(distinct)[:_VALUES_PER_COLUMN]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _brief(value: object) -> object:
    if isinstance(value, list | dict):
        value = as_json(value)
    return shortened(value, _LONGEST_VALUE) if isinstance(value, str) else value
