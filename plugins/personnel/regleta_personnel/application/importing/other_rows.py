"""What a report has between and under its people: rules, totals and footnotes."""

import re
from collections.abc import Collection, Sequence

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import NAME_PARTS, meanings
from regleta_personnel.domain.errors import quoted
from regleta_personnel.domain.text import fold

UNCALCULATED = "#UNCALCULATED!"
"""The text of a formula whose result the workbook does not have."""

_RULE = re.compile(r"[-=_+|]*")
_TOTAL = r"(grand |gran |suma |sub-?)?(total(s|es)?|sum|suma)"
_ONLY_TOTAL = re.compile(rf"{_TOTAL}( general| employees| empleados| trabajadores)?\W*")
# A spreadsheet's subtotals are called `Sales Total`.
_TOTAL_OF = re.compile(rf"^{_TOTAL}\b| (sub-?)?total\W*$")
_NOT_IN_A_NAME = re.compile(r"[\d:]")


def is_rule(cells: Sequence[str]) -> bool:
    """Empty, or a line drawn with dashes."""
    return all(map(_RULE.fullmatch, cells))


def is_code(text: str) -> bool:
    return " " not in text and any(map(str.isdigit, text))


def drop_summaries(body: dict[int, list[str]], headers: Sequence[str], findings: Findings) -> None:
    ids, names = _positions(headers, {"id"}), _positions(headers, {"name", *NAME_PARTS})
    totals = [number for number, cells in body.items() if _is_total(cells, ids)]
    for number in totals:
        del body[number]
    first = next(iter(body.values()), [])
    codes = [position for position in ids if position < len(first) and is_code(first[position])]
    for number in list(body)[:0:-1]:
        filled = _filled(body[number])
        if ids and names and not filled.keys() & {*ids, *names} and all(map(_is_figure, filled.values())):
            totals.append(number)
        elif _is_footnote(filled, codes):
            findings.warn(number, f"{quoted(''.join(filled.values()))} was skipped as a footnote.")
        else:
            break
        del body[number]
    if totals:
        others = f", as were {len(totals) - 1} more like it" if totals[1:] else ""
        findings.notes.append(f"Row {min(totals)} holds totals and was skipped{others}.")


def _positions(headers: Sequence[str], fields: Collection[str]) -> list[int]:
    return [n for n, header in enumerate(headers) if any(m.field in fields for m in meanings(header))]


def _filled(cells: Sequence[str]) -> dict[int, str]:
    return {position: cell for position, cell in enumerate(cells) if cell}


def _is_total(cells: Sequence[str], ids: Collection[int]) -> bool:
    """One label and otherwise figures."""
    label = fold(next(filter(None, cells)))
    if not _TOTAL_OF.search(label):
        return False
    _, *figures = _filled(cells).items()
    # Suma Rao, and someone in Total Rewards, have an id beside them. A bare Total may have a count there.
    has_id = not ids or any(position in ids for position, _ in figures)
    if has_id and figures and not _ONLY_TOTAL.fullmatch(label):
        return False
    return all(_is_figure(cell) for _, cell in figures)


def _is_figure(cell: str) -> bool:
    return cell == UNCALCULATED or sum(map(str.isalpha, cell)) <= sum(map(str.isdigit, cell))


def _is_footnote(filled: dict[int, str], codes: Collection[int]) -> bool:
    """A lone text that can be neither someone's id nor their name."""
    if len(filled) != 1:
        return False
    [(position, text)] = filled.items()
    return not is_code(text) if position in codes else " " in text and bool(_NOT_IN_A_NAME.search(text))
