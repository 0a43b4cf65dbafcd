"""The headers that staff lists use, in English and Spanish, and the field that each one names."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from regleta_personnel.domain.search import words

# Best first. Those after a bar are loose: they may mean something else, or only a code for it.
# Case, accents, punctuation, the order of words and the abbreviations below need no entry.
_HEADERS = {
    "id": """employee id, emp id, employee number, employee no, employee num, emp no, emp num, emp number,
        employee code, emp code, staff id, staff number, staff no, worker id, worker number, associate id,
        personnel number, personnel no, pers no, pernr, person id, person number, person id external,
        user employee id, business entity id, eeid, employee id number, employee identifier, employee ref,
        emplid, employee key,
        id empleado, empleado id, numero empleado, no empleado, n empleado, num empleado, nro empleado,
        codigo empleado, cod empleado, clave empleado, id trabajador, numero trabajador, no trabajador,
        codigo trabajador, clave trabajador, id colaborador, numero colaborador, codigo colaborador,
        numero personal, persona id, id persona, legajo, nro legajo, id, payroll number, payroll id,
        numero nomina, no nomina
        | file number, matricula, ficha, codigo, cod, clave, identificador, company identifier, user id,
        badge number, sam account name, employee, empleado, trabajador""",
    "name": """full name, employee name, employee full name, emp name, staff name, worker name,
        legal name, payroll name, display name, last name first name, first and last name,
        nombre completo, nombre y apellidos, nombres y apellidos, nombre y apellido, apellidos y nombre,
        apellidos y nombres, apellido y nombre, apellidos nombre, nombre empleado, nombre trabajador,
        nombre colaborador, nombre largo, ename, name, nombre
        | employee, worker, empleado, trabajador, colaborador, funcionario, preferred name""",
    "first_name": """first name, given name, given names, forename, forenames, fname, first,
        primer nombre, nombres, nombre pila
        | preferred first name""",
    "middle_name": """middle name, middle names, middle initial, middle, mid init, minit, mi,
        segundo nombre, nombres adicionales""",
    "last_name": """last name, surname, family name, lname, last, apellidos, apellido, primer apellido,
        apellido paterno, ap paterno, apellido 1, 1er apellido, 1o apellido, paterno
        | sn""",
    "second_last_name": """second last name, second surname, segundo apellido, apellido materno,
        ap materno, apellido 2, 2o apellido, 2do apellido, materno""",
    "email": """work email, work email address, business email, business email address, company email,
        corporate email, official email, office email, work contact work email, correo corporativo,
        email corporativo, correo institucional, correo empresa, email empresa, correo trabajo,
        email trabajo, correo electronico corporativo, correo electronico trabajo, ad email, email,
        email address, email id, mail, correo electronico, correo, correo e""",
    "phone": """work phone, work phone number, business phone, biz phone, office phone,
        work contact work phone, work mobile, telefono trabajo, telefono empresa, telefono oficina,
        telefono corporativo, movil empresa, phone, phone number, phone no, telephone, telephone number,
        tel, telefono, numero telefono, telf, tfno, tlf
        | mobile, mobile phone, mobile number, cell phone, contact number, movil, telefono movil, celular""",
    "title": """job title description, job title, job titles, position title, business title,
        title description, position name, descripcion puesto, nombre puesto, denominacion puesto,
        denominacion cargo, position, job, job name, job role, designation, puesto, puesto trabajo, cargo,
        posicion
        | title, role, job profile, job classification, occupation, rol, ocupacion, categoria profesional,
        categoria, job id, title id, job code""",
    "department": """department name, dept name, department description, home department description,
        department title, nombre departamento, descripcion departamento, department, dept,
        home department, departamento, depto, dpto
        | department type, organizational unit, organisational unit, org unit, supervisory organization,
        unidad organizativa, area, area adscripcion, team, teams, division, business unit, equipo,
        seccion, sector, unidad, agency name, department id, department code, home department code,
        dept id, dept no, id departamento, codigo departamento""",
    "manager_id": """manager id, manager employee id, manager number, manager employee number, manager no,
        manager code, mgr id, mgr, supervisor id, supervisor employee id, supervisor number,
        reports to id, reports to associate id, reports to employee id, line manager id, id jefe, jefe id,
        id supervisor, id responsable, codigo jefe, codigo responsable, codigo supervisor, numero jefe,
        id jefe directo, id jefe inmediato, id gerente, legajo jefe, parent employee key""",
    "manager": """manager email, supervisor email, manager, manager name, line manager, line manager name,
        direct manager, reporting manager, reports to, reports to name, reporting to, supervisor,
        supervisor name, manager user sys id, jefe, nombre jefe, jefe directo, jefe inmediato, reporta a,
        responsable, responsable directo, superior, superior jerarquico, gerente, jefatura""",
    "location": """location name, location description, location, work location, office location, office,
        physical delivery office name, workplace, site, work site, nombre centro trabajo, ubicacion, sede,
        oficina, centro trabajo, lugar trabajo, sucursal
        | branch, centro, delegacion, work city, work location borough, city, ciudad, localidad,
        location id, location code, office code""",
    "hired_on": """hire date, date hire, hired on, date hired, hired, hiring date, hire rehire date,
        most recent hire date, last hire date, date joining, joining date, join date, date joined, doj,
        employment start date, employment date, employment details hire date, original hire date,
        date first hired, fecha ingreso, f ingreso, fecha alta, f alta, fecha alta empresa,
        fecha contratacion, fecha incorporacion, fecha ingreso empresa, fecha ingreso compania
        | start date, entry date, agency start date, started, joined, fecha inicio, fecha entrada,
        fecha antiguedad, contract start date, fecha inicio contrato, ingreso, alta""",
    "left_on": """termination date, date termination, term date, terminated on, date terminated, left on,
        date left, leaving date, date leaving, exit date, separation date, employment end date,
        employment details termination date, last working day, last day work, last day worked, fecha baja,
        f baja, fecha baja empresa, fecha cese, fecha salida, fecha egreso, fecha retiro,
        fecha terminacion, fecha desvinculacion, dismissal date
        | end date, resignation date, last day, terminated, left, fecha fin, baja""",
    "status": """employee status, active, is active, active status, currently active, current flag,
        position status, estado empleado, estatus empleado, estado registro, activo
        | status, employment status, worker status, estatus, estado, estado laboral, situacion,
        situacion laboral, lifecycle status, enabled, account enabled, terminated, termd, attrition,
        inactive, left, inactivo, baja""",
    "salary": """salary, annual salary, base salary, annual base salary, gross salary,
        annual gross salary, basic salary, yearly salary, fixed salary, fix salary, salary amount,
        base pay, annual base pay, total base pay annualized amount, sal, salario, sueldo, salario anual,
        salario bruto anual, salario bruto, salario base, sueldo anual, sueldo bruto, sueldo bruto anual,
        sueldo base, sueldo basico, bruto anual, retribucion anual
        | monthly salary, monthly income, pay, pay rate, annual rate, regular pay rate amount,
        salario mensual, sueldo mensual, remuneracion, remuneracion mensual bruta, retribucion,
        salario diario, sueldo diario, compensation rate""",
    "birth_date": """birth date, date birth, dob, fecha nacimiento, f nacimiento, fecha nac, f nac
        | birthday, born, nacimiento""",
}

_ABBREVIATIONS = {
    "employee": "emp empl ee",
    "number": "no num nbr nr nro n numero",
    "date": "dt",
    "department": "dept",
    "manager": "mgr",
    "description": "desc descr descripcion",
    "termination": "term",
    "first": "1st",
    "name": "nm",
    "phone": "telephone",
    "fecha": "f fec fech fch",
    "nacimiento": "nac nacim",
    "ingreso": "ing",
    "egreso": "egr",
    "categoria": "cat categ",
    "rate": "rt",
    "codigo": "cod",
    "clave": "cve",
    "nombre": "nom",
    "apellido": "ap ape apell",
    "paterno": "pat",
    "materno": "mat",
    "trabajador": "trab",
    "departamento": "depto dpto",
    "telefono": "tel telf tfno tlf",
}

DATE_FIELDS = ("hired_on", "left_on", "birth_date")
NAME_PARTS = ("first_name", "middle_name", "last_name", "second_last_name")
FIELDS = tuple(_HEADERS)

_FILLERS = frozenset({"de", "del", "la", "of", "the"})
_RUN_IN_FILLER = re.compile(r"^(date|fecha|numero|nombre|codigo|centro|puesto)(of|del?)")
# Older payroll programs write FECALTA and FECNAC.
_RUN_IN_DATE = re.compile(r"^(fech?|fch)(?=alta|baja|nac|ing)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]|ID)")
_E_MAIL = re.compile(r"\be[- ]mail", re.IGNORECASE)
_IN_FULL = {short: word for word, shorts in _ABBREVIATIONS.items() for short in shorts.split()}
# Words that leave a header's meaning as it is. Home, personal and previous are not among them.
_NEUTRAL = frozenset(
    words("employee worker s staff primary current legal empleado trabajador colaborador actual")
)
# Brackets give a format in `Hire date (dd/mm/yyyy)`, but change the meaning of `End date (probation)`.
_HINT = re.compile(
    r"[dmya]+|required|optional|obligatorio|last|first|(in)?activ[eo]|yes|si|no|[sn]|label|name"
    r"|read|only"
)
# After a salary they may also give its currency or period, but `Salary (previous)` is another amount.
_PAY_HINT = re.compile(
    r"(?!min|max|old|ytd)[a-z]{3}|euros?|dollars|pesos|in|en|al|annual(ly|ized)?|annum|(year|month|hour)(ly)?"
    r"|gross|base|amount|current|anual|mensual|brut[oa]s?|importe|actual"
)


class Meaning(NamedTuple):
    loose: bool
    rank: int
    field: str


def header_words(header: str) -> list[str]:
    spaced = _CAMEL_HUMP.sub(" ", header).replace("#", " no ")
    return [word for word in words(spaced) if word not in _FILLERS]


def header_key(header: str) -> str:
    """The same for `Fecha de Alta`, `FECHA_ALTA` and `fechaDeAlta`."""
    return "".join(header_words(header)) or header.strip()


def meanings(header: str) -> list[Meaning]:
    if found := _lookup(header):
        return found
    bare, _, bracketed = header.replace("[", "(").partition("(")
    others = [word for word in words(bracketed) if not _HINT.fullmatch(word)]
    if not bracketed or not all(map(_PAY_HINT.fullmatch, others)):
        return []
    return [meaning for meaning in _lookup(bare) if not others or meaning.field == "salary"]


def _lookup(header: str) -> list[Meaning]:
    key, in_full = header_key(header), _in_full(header)
    return (
        _BY_KEY.get(key)
        or _BY_KEY.get(_RUN_IN_FILLER.sub(r"\1", key))
        or _BY_KEY.get(_RUN_IN_DATE.sub("fecha", key))
        or _BY_WORDS.get(_in_any_order(in_full))
        or _BY_WORDS.get(_in_any_order(word for word in in_full if word not in _NEUTRAL), [])
    )


def _in_full(header: str) -> list[str]:
    return [_IN_FULL.get(word, word) for word in header_words(_E_MAIL.sub("email", header))]


def _in_any_order(header: Iterable[str]) -> str:
    return " ".join(sorted(header))


def _index(key: Callable[[str], str]) -> dict[str, list[Meaning]]:
    index: dict[str, list[Meaning]] = {}
    for field, known in _HEADERS.items():
        for loose, headers in enumerate(known.split("|")):
            for rank, header in enumerate(headers.split(",")):
                index.setdefault(key(header), []).append(Meaning(bool(loose), rank, field))
    return index


_BY_KEY = _index(header_key)
_BY_WORDS = _index(lambda header: _in_any_order(_in_full(header)))
