"""The headers that staff lists use, in English and Spanish, and the field that each one names."""

import re
from typing import NamedTuple

from regleta_personnel.domain.text import words

DATE_FIELDS = ("hired_on", "left_on", "birth_date")
NAME_PARTS = ("first_name", "middle_name", "last_name", "second_last_name")

# Best first. The headers after a bar are loose: they may mean something else, or only a code for it.
_HEADERS = {
    "id": """employee id, emp id, employee number, employee no, employee num, emp no, emp num, emp number,
        employee code, emp code, staff id, staff number, staff no, worker id, associate id, personnel number,
        personnel no, person id, person number, business entity id, eeid, id empleado, empleado id,
        numero empleado, no empleado, n empleado, num empleado, nro empleado, codigo empleado, cod empleado,
        clave empleado, id trabajador, numero trabajador, no trabajador, codigo trabajador, id colaborador,
        persona id, id persona, legajo, nro legajo, id, payroll number, payroll id, numero nomina, no nomina
        | matricula, ficha, codigo, cod, clave, identificador, user id, badge number""",
    "name": """full name, employee name, employee full name, emp name, staff name, worker name, legal name,
        display name, nombre completo, nombre y apellidos, nombres y apellidos, nombre y apellido,
        apellidos y nombre, apellidos y nombres, apellido y nombre, apellidos nombre, nombre empleado,
        nombre trabajador, nombre colaborador, ename, name, nombre
        | employee, worker, empleado, trabajador, colaborador""",
    "first_name": """first name, given name, given names, forename, forenames, legal first name,
        employee first name, fname, first, primer nombre, nombres, nombre pila""",
    "middle_name": "middle name, middle names, middle initial, middle, segundo nombre, nombres adicionales",
    "last_name": """last name, surname, family name, legal last name, employee last name, lname, last,
        apellidos, apellido, primer apellido, apellido paterno, ap paterno, apellido 1, 1er apellido,
        paterno""",
    "second_last_name": """second last name, second surname, segundo apellido, apellido materno, ap materno,
        apellido 2, 2o apellido, 2do apellido, materno""",
    "email": """work email, business email, company email, email, email address, email id, mail,
        correo corporativo, email corporativo, correo institucional, correo electronico, correo""",
    "phone": """work phone, business phone, office phone, phone, phone number, phone no, telephone,
        telephone number, tel, telefono trabajo, telefono, numero telefono, telf, tfno, tlf
        | mobile, mobile phone, mobile number, cell phone, contact number, movil, telefono movil, celular""",
    "title": """job title, position title, business title, position, job, job name, job role, designation,
        puesto, puesto trabajo, cargo, posicion
        | title, role, occupation, rol, ocupacion, job id, job code""",
    "department": """department, department name, dept, dept name, departamento, nombre departamento, depto,
        dpto | area, team, division, business unit, equipo, seccion, unidad, department id, department code,
        dept id, dept no, id departamento, codigo departamento""",
    "manager_id": """manager id, manager employee id, manager number, manager no, mgr id, mgr, supervisor id,
        reports to id, line manager id, id jefe, jefe id, id supervisor, id responsable, codigo jefe""",
    "manager": """manager, manager name, line manager, reports to, supervisor, supervisor name, manager email,
        jefe, jefe directo, jefe inmediato, reporta a, responsable, gerente""",
    "location": """location, work location, office, office location, location name, site, ubicacion, sede,
        oficina, centro trabajo, lugar trabajo, sucursal | branch, city, ciudad, localidad, location id""",
    "hired_on": """hire date, date hire, hired on, date hired, hired, hiring date, date joining, joining date,
        join date, date joined, doj, employment start date, fecha ingreso, f ingreso, fecha alta, f alta,
        fecha contratacion, fecha incorporacion
        | start date, started, joined, fecha inicio, fecha entrada, ingreso, alta""",
    "left_on": """termination date, date termination, term date, left on, date left, leaving date,
        date leaving, exit date, separation date, employment end date, last working day, fecha baja, f baja,
        fecha cese, fecha salida, fecha egreso, fecha retiro, fecha terminacion
        | end date, last day, terminated, left, fecha fin, baja""",
    "status": """employee status, active, is active, current flag, estado empleado, estado registro, activo
        | status, employment status, estatus, estado, estado laboral, situacion, terminated, inactive, left,
        inactivo, baja""",
    "salary": """salary, annual salary, base salary, gross salary, basic salary, yearly salary, base pay, sal,
        salario, sueldo, salario anual, salario bruto anual, salario bruto, salario base, sueldo anual,
        sueldo bruto, sueldo base | monthly salary, pay, salario mensual, sueldo mensual, remuneracion""",
    "birth_date": """birth date, date birth, dob, fecha nacimiento, f nacimiento, fecha nac, f nac
        | birthday, born, nacimiento""",
}
FIELDS = tuple(_HEADERS)

_FILLERS = frozenset({"de", "del", "la", "of"})
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")


class Meaning(NamedTuple):
    loose: bool
    rank: int
    field: str


def header_key(header: str) -> str:
    """The same for `Fecha de Alta`, `FECHA_ALTA` and `fechaDeAlta`."""
    spaced = _CAMEL_HUMP.sub(" ", header).replace("#", " no ")
    return "".join(word for word in words(spaced) if word not in _FILLERS) or header.strip()


def meanings(header: str) -> list[Meaning]:
    if found := _MEANINGS.get(header_key(header)):
        return found
    # Brackets give a unit in `Salary (EUR)`, but change the meaning of `Phone (home)`.
    found = _MEANINGS.get(header_key(header.partition("(")[0]), [])
    return [meaning for meaning in found if meaning.field in ("salary", *DATE_FIELDS)]


def _index() -> dict[str, list[Meaning]]:
    index: dict[str, list[Meaning]] = {}
    for field, known in _HEADERS.items():
        for loose, headers in enumerate(known.split("|")):
            for rank, header in enumerate(headers.split(",")):
                index.setdefault(header_key(header), []).append(Meaning(bool(loose), rank, field))
    return index


_MEANINGS = _index()
