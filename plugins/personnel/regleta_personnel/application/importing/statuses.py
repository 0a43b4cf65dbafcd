"""The ways in which a staff list says that someone has left."""

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import header_key
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import Status
from regleta_personnel.domain.errors import quoted


def _keys(spellings: str) -> frozenset[str]:
    return frozenset(map(header_key, spellings.split(",")))


# Someone on leave is still employed.
_ACTIVE = _keys("""active, a, current, employed, on leave, leave, leave of absence, probation, suspended,
    activo, activa, en activo, alta, vigente, licencia, excedencia, vacaciones, baja medica, suspendido""")
_INACTIVE = _keys("""inactive, i, terminated, voluntarily terminated, terminated for cause, left, leaver,
    former, resigned, retired, dismissed, separated, deceased, inactivo, inactiva, baja, cesado, cesada,
    despedido, despedida, jubilado, jubilada, retirado, retirada, desvinculado, desvinculada""")
_YES = _keys("yes, y, true, 1, 1.0, si, s, verdadero")
_NO = _keys("no, n, false, 0, 0.0, falso")


def status_of(text: str, header: str) -> Status | None:
    key = header_key(text)
    if key in _YES or key in _NO:
        asks_if_left = header_key(header) in _INACTIVE
        return "inactive" if (key in _YES) == asks_if_left else "active"
    return "active" if key in _ACTIVE else "inactive" if key in _INACTIVE else None


def read_statuses(column: Column, findings: Findings) -> dict[int, Status]:
    cells = column.cells()
    known = {text: status_of(text, column.header) for text in {cell.text for cell in cells}}
    statuses = {}
    for row, text in cells:
        if status := known[text]:
            statuses[row] = status
        else:
            findings.error(row, f"{quoted(text)} is not a status. Write active or inactive.", column.header)
    return statuses
