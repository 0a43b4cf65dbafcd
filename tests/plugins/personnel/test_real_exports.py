"""Oracle's HR sample and Microsoft's AdventureWorks, imported with no options and checked value by value."""

import csv
from datetime import date
from itertools import permutations

import pytest

from regleta_personnel.domain.employee import Employee

ADVENTURE_WORKS = "Employee.csv", "vEmployee.csv", "vEmployeeDepartment.csv"


def rows(path, key):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


def test_oracle(data, run_import, stored):
    path = data / "hr/oracle/employees.csv"
    assert "107 added" in run_import(path)
    assert stored() == {
        employee_id: Employee(
            id=employee_id,
            name=f"{row['FIRST_NAME']} {row['LAST_NAME']}",
            email=row["EMAIL"],
            phone=row["PHONE_NUMBER"],
            title=row["JOB_ID"],
            department=row["DEPARTMENT_ID"] or None,
            manager_id=row["MANAGER_ID"] or None,
            hired_on=date(*map(int, reversed(row["HIRE_DATE"].split("-")))),
            salary=float(row["SALARY"]),
            extra={"COMMISSION_PCT": row["COMMISSION_PCT"]} if row["COMMISSION_PCT"] else {},
        )
        for employee_id, row in rows(path, "EMPLOYEE_ID").items()
    }


@pytest.mark.parametrize("order", ["employees departments jobs", "jobs departments employees"])
def test_oracles_lists_name_its_codes(data, run_import, stored, order):
    folder = data / "hr/oracle"
    for name in order.split():
        run_import(folder / f"{name}.csv")
    assert "107 unchanged" in run_import(folder / "employees.csv")
    jobs, departments = rows(folder / "jobs.csv", "JOB_ID"), rows(folder / "departments.csv", "DEPARTMENT_ID")
    assert {key: (person.title, person.department) for key, person in stored().items()} == {
        key: (
            jobs[row["JOB_ID"]]["JOB_TITLE"],
            departments.get(row["DEPARTMENT_ID"], {}).get("DEPARTMENT_NAME"),
        )
        for key, row in rows(folder / "employees.csv", "EMPLOYEE_ID").items()
    }


@pytest.mark.parametrize("order", list(permutations(ADVENTURE_WORKS)), ids=" ".join)
def test_adventure_works_merges_in_any_order(data, run_import, stored, order):
    folder = data / "hr/adventureworks"
    for name in order:
        run_import(folder / name)
    jobs, contacts, departments = (rows(folder / name, "BusinessEntityID") for name in ADVENTURE_WORKS)
    staff = stored()
    assert len(staff) == 290
    for employee_id, person in staff.items():
        row = jobs[employee_id] | contacts[employee_id] | departments[employee_id]
        assert person.name.split() == f"{row['FirstName']} {row['MiddleName']} {row['LastName']}".split()
        assert (person.email, person.phone) == (row["EmailAddress"], row["PhoneNumber"])
        assert (person.title, person.department) == (row["JobTitle"], row["Department"])
        assert (str(person.hired_on), str(person.birth_date)) == (row["HireDate"][:10], row["BirthDate"][:10])
        assert (person.location, person.extra["City"]) == (None, row["City"])
        assert person.extra["NationalIDNumber"] == row["NationalIDNumber"]
    assert "0 updated, 290 unchanged" in run_import(folder / order[-1])
