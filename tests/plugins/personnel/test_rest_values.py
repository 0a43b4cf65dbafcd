"""How the backend's values are read and written. The names are fictional."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta_personnel.adapters.rest import RestStaff
from regleta_personnel.adapters.rest.personas import (
    employee_of,
    join_name,
    personas_in,
    split_name,
    with_values,
)
from regleta_personnel.domain.employee import PersonnelError
from tests.support.hr_backend import persona

WORDS = st.lists(st.sampled_from(["Ana", "Íñigo", "de", "la", "Y", "Van", "O'Neil"]), min_size=1, max_size=6)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("Ana", ["Ana", None, None, None]),
        ("Van Gil", ["Van", None, "Gil", None]),
        ("Ana Gil Roa", ["Ana", None, "Gil", "Roa"]),
        ("Ana Sofía De La Cruz del Río", ["Ana", "Sofía", "De La Cruz", "del Río"]),
        ("Gil, Ana Sofía", ["Ana", "Sofía", "Gil", None]),
        ("de la Cruz Gil Roa,María del Mar", ["María", "del Mar", "de la Cruz", "Gil Roa"]),
    ],
)
def test_a_name_is_split_by_the_documented_rule(name, parts):
    assert list(split_name(name).values()) == parts


@given(WORDS.map(" ".join), WORDS.map(" ".join))
def test_splitting_loses_no_word_and_a_comma_ends_the_surnames(given_names, surnames):
    whole = f"{given_names} {surnames}"
    assert join_name(split_name(whole).values()) == whole
    parts = list(split_name(f"{surnames}, {given_names}").values())
    assert (join_name(parts[:2]), join_name(parts[2:])) == (given_names, surnames)


@pytest.mark.parametrize(
    ("inactive", "active"),
    [
        (False, True),
        (0, 1),
        ("0", "1"),
        ("I", "A"),
        ("INACTIVO", "ACTIVO"),
        ("Baja", "Alta"),
        ("false", "true"),
    ],
)
def test_a_status_is_read_and_written_in_the_backends_notation(inactive, active):
    gone = persona(1, "Ana", state=inactive)
    back = with_values(gone, {"stated_status": "active"})
    assert repr(back["estadoRegistro"]) == repr(active)
    assert (employee_of(gone).stated_status, employee_of(back).stated_status) == ("inactive", "active")


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("1984-03-09", date(1984, 3, 9)),
        ("1984-03-09T23:30:00.000-06:00", date(1984, 3, 9)),
        ("1984-03-09 00:00:00", date(1984, 3, 9)),
        ("09/03/1984", None),
        (447638400000, None),
    ],
)
def test_a_birth_date_is_read_as_written_or_not_at_all(sent, read):
    assert employee_of(persona(1, "Ana", born=sent)).birth_date == read


def test_only_the_id_is_needed_and_one_person_may_come_as_a_page():
    (found,) = personas_in({"content": [{"personaId": "007"}], "totalElements": 1}).values()
    person = employee_of(found)
    assert (person.id, person.name, person.stated_status) == ("007", None, "active")


@pytest.mark.parametrize(
    ("odd", "named"),
    [({"personaId": None}, "personaId"), ({"nombre": 5}, "name"), ({"estadoRegistro": 2}, "estadoRegistro")],
)
def test_what_cannot_be_read_is_not_guessed(odd, named):
    with pytest.raises(PersonnelError, match=named):
        employee_of(persona(1, "Ana") | odd)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hr:8080",
        "ftp://hr",
        "http://",
        "http://hr:99999",
        "http://hr:secret",
        "http://a:secret@hr",
        "http://hr?k=secret",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(PersonnelError, match="backend_url") as refusal:
        RestStaff(url=url, email=None, password=None, history=None)
    assert "secret" not in str(refusal.value)
