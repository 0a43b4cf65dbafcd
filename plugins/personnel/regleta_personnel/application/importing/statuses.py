"""The ways in which a staff list says that someone has left."""

import re

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import header_key
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import Status
from regleta_personnel.domain.errors import quoted


def _keys(spellings: str) -> frozenset[str]:
    return frozenset(map(header_key, spellings.split(",")))


# Someone on leave is still employed, and the hire date says when someone who is to join starts to count.
_ACTIVE = _keys("""active, a, current, employed, on leave, leave, l, loa, leave of absence, paid leave,
    unpaid leave, parental leave, maternity leave, sick leave, furlough, probation, suspended,
    notice period, onboarding, offboarding, future start, rehired, activo, activa, en activo, alta,
    vigente, reingreso, licencia, permiso, excedencia, vacaciones, incapacidad, baja medica,
    baja temporal, baja por maternidad, baja por paternidad, baja por enfermedad, suspendido, suspendida,
    garden leave, medical leave, probationary, on probation, furloughed, pre hire, pending start,
    excedencia voluntaria, excedencia forzosa, baja it, baja maternal, baja maternidad, baja paternidad,
    baja enfermedad""")
_INACTIVE = _keys("""inactive, i, terminated, t, term, termd, voluntarily terminated,
    involuntarily terminated, terminated for cause, attrition, left, leaver, former, resigned, retired,
    dismissed, separated, withdrawn, ceased, exited, deceased, inactivo, inactiva, baja, b,
    baja voluntaria, baja definitiva, cesado, cesada, despedido, despedida, jubilado, jubilada, retirado,
    retirada, desvinculado, desvinculada, finiquitado, finiquitada,
    not active, no activo, no activa, no vigente, laid off, ex employee, former employee, offboarded""")
# Some systems list these beside Terminated. Alone they say nothing of who has left.
_KINDS_OF_EMPLOYMENT = _keys("""full time, part time, regular, permanent, temporary, contractor, contract,
    intern, seasonal, casual, regular full time, regular part time, fijo, indefinido, temporal, eventual""")
_YES = _keys("yes, y, true, 1, 1.0, x, si, s, verdadero")
_NO = _keys("no, n, false, 0, 0.0, falso")
_ASKS_FOR_A_STATE = re.compile(r"(?<!active)status|estado|estatus|situacion")
_CODE_AND_LABEL = re.compile(r"\w{1,2} ?[-:] (.+)|(.+) \(\w{1,2}\)")
_SHORTEST_WORD = 3
_QUALIFIER = re.compile(r" ?[-–:(,/] ?")


def is_flag(text: str) -> bool:
    return header_key(text) in _YES | _NO


def is_kind_of_employment(text: str) -> bool:
    return header_key(text) in _KINDS_OF_EMPLOYMENT


def status_of(text: str, header: str) -> Status | None:
    """`Terminated - Voluntary` goes by its first part, unless another says the opposite."""
    if whole := _status_of(text, header):
        return whole
    first, *others = _QUALIFIER.split(text)
    if len(first) < _SHORTEST_WORD or is_flag(first):
        return None
    status = _status_of(first, header)
    return status if all(_status_of(other, header) in (None, status) for other in others) else None


def _status_of(text: str, header: str) -> Status | None:
    labelled = header_key(text) not in _ACTIVE and _CODE_AND_LABEL.fullmatch(text)
    key, question = header_key(labelled[1] or labelled[2] if labelled else text), header_key(header)
    if key in ("t", "f") and not _ASKS_FOR_A_STATE.search(question):
        # Under Status, T is for terminated.
        key = "true" if key == "t" else "false"
    if key == "r" and question.startswith("est"):
        # Reingreso. Under an English header it may be Retired.
        return "active"
    if key in _YES or key in _NO:
        return "inactive" if (key in _YES) == (question in _INACTIVE) else "active"
    return "active" if key in _ACTIVE else "inactive" if key in _INACTIVE else None


def read_statuses(column: Column, findings: Findings) -> dict[int, Status]:
    known: dict[str, Status | None] = {
        text: "active" if is_kind_of_employment(text) else status_of(text, column.header)
        for text in column.distinct
    }
    statuses = {}
    for row, text in column.values.items():
        if status := known[text]:
            statuses[row] = status
        else:
            findings.error(row, f"{quoted(text)} is not a status. Write active or inactive.", column.header)
    if (blank := len(column.texts) - len(column.values)) and {*statuses.values()} == {"active"}:
        findings.notes.append(
            f"Rows with no {quoted(column.header)}, active unless they have a leaving date: {blank}."
        )
    return statuses
