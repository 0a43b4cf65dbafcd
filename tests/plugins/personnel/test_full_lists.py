"""Those whom a newer list lacks, and what an import undoes. Everyone here is fictional."""

from datetime import date, datetime, timedelta

import anyio
import pytest

from regleta import RegletaError
from regleta_personnel.domain.editing import Author

AGENT = Author("hr-bot", datetime.now().astimezone())
HEADER = "id,name,department,hired,salary"


def staff(ids, salary=100, header=HEADER, more=""):
    return "\n".join([header, *(f"{n},Ana {n},Sales,2020-01-31,{salary}{more}" for n in ids)])


def active(stored):
    return {
        key
        for key, person in stored().items()
        if person.status(datetime.now().astimezone().date()) == "active"
    }


@pytest.mark.parametrize(
    ("size", "newer"),
    [
        (5, staff(range(4))),
        (5, staff(range(2))),
        (5, staff(range(3), salary=110)),
        (5, staff(range(4), header=HEADER + ",Shoe", more=",38")),
        (5, "id,name\n0,Ana 0\n1,Ana 1\n2,Ana 2\n"),
        (3, "id,name\n0,Ana 0\n1,Ana Roa\n"),
        (200, staff(range(20))),
        (200, staff(range(40), salary=110)),
    ],
    ids=[
        "one",
        "most",
        "with a raise",
        "with a new column",
        "names alone",
        "names alone and one new",
        "nine in ten",
        "many and a raise",
    ],
)
def test_a_full_list_that_lacks_active_people_stops(run_import, stored, size, newer):
    run_import(staff(range(size)))
    before = stored()
    with pytest.raises(RegletaError, match=rf"'({size - 1} Ana {size - 1}|100 Ana 100)'") as stop:
        run_import(newer)
    assert "--missing left" in str(stop.value)
    assert len(str(stop.value)) < 700
    assert stored() == before


@pytest.mark.parametrize(
    "newer",
    [
        staff([0, 1], salary=110),
        staff([0]),
        staff([7, 8, 9]),
        staff(range(3), header=HEADER + ",left on", more=",2024-01-31"),
        "id,salary\n0,100\n1,100\n2,100\n3,120\n",
        "id,name,Shoe\n" + "".join(f"{n},Ana {n},38\n" for n in range(4)),
    ],
    ids=["changes", "one row again", "hires", "leavers", "one column", "a new column"],
)
def test_a_file_of_changes_merges(run_import, stored, newer):
    run_import(staff(range(5)))
    assert "not in this file, and were kept" in run_import(newer)
    assert "4" in active(stored)


def test_two_changes_to_a_staff_of_three_merge_and_name_the_third(run_import):
    run_import(staff(range(3)))
    assert "were kept: '2 Ana 2'" in run_import(staff(range(2), salary=110))


def test_the_missing_are_kept_or_leave_today_and_return_with_the_next_list(run_import, stored):
    run_import(staff(range(60)))
    run_import(staff(range(35)), "--missing", "keep")
    preview = run_import(staff(range(35)), "--missing", "left", "--dry-run")
    assert all(f": {n} Ana {n}\n" in preview for n in range(35, 60))
    assert len(active(stored)) == 60

    assert "25 missing recorded as left" in run_import(staff(range(35)), "--missing", "left")
    today, gone = datetime.now().astimezone().date(), stored()["59"]
    assert (len(active(stored)), gone.left_on) == (35, today)
    assert gone.employed_on(today - timedelta(days=1), today)
    assert "35 unchanged." in run_import(staff(range(35)))

    output = run_import(staff([*range(35), 59]))
    assert "Brought back: 59 Ana 59" in output
    assert "empty cells" not in output
    assert (stored()["59"].left_on, len(active(stored))) == (None, 36)


def test_a_file_that_was_cut_short_makes_nobody_leave(run_import, stored):
    run_import(staff(range(5)))
    with pytest.raises(RegletaError, match="does not look like one"):
        run_import(staff([0]), "--missing", "left")
    assert len(active(stored)) == 5


def test_future_hires_and_people_whom_no_file_has_listed_are_not_missing(run_import, stored, store):
    run_import(staff(range(5)) + "\n5,Bo,Sales,2999-01-31,100")
    anyio.run(store.create, "9", {"name": "Cy"}, AGENT)
    assert "Created by agents, in no file yet, and kept: '9 Cy'" in run_import(
        staff(range(4)), "--missing", "left"
    )
    assert [
        key for key, person in stored().items() if person.has_left(datetime.now().astimezone().date())
    ] == ["4"]
    assert "5 unchanged" in run_import(staff(range(4)) + "\n9,Cy,,,")
    with pytest.raises(RegletaError, match="lacks 1 of the 5 active people: '9 Cy'"):
        run_import(staff(range(4)))


def test_an_import_names_whom_it_brings_back_and_the_edits_that_it_overwrites(run_import, stored, store):
    listed = staff(range(3), header=HEADER + ",status", more=",active")
    run_import(listed)
    anyio.run(store.deactivate, "0", None, AGENT)
    anyio.run(store.update, "1", {"department": "Legal", "phone": "555 0100"}, AGENT)
    anyio.run(store.create, "3", {"name": "Cy"}, AGENT)
    assert "inactive until a file gives them a status: '0 Ana 0'" in run_import(staff(range(3)), "--dry-run")
    edit = f"Overwrites hr-bot's edit of {AGENT.today}:"
    for options in ["--dry-run"], []:
        output = run_import(listed + "\n3,Cy Lark,Sales,,,active", *options)
        assert [line for line in output.splitlines() if line.startswith(("Brought", "Overwrites"))] == [
            "Brought back: 0 Ana 0",
            f"{edit} 0 Ana 0, left_on: '{AGENT.today}' -> none",
            f"{edit} 0 Ana 0, status: 'inactive' -> 'active'",
            f"{edit} 1 Ana 1, department: 'Legal' -> 'Sales'",
            f"{edit} 3 Cy Lark, name: 'Cy' -> 'Cy Lark'",
        ]
    assert stored()["0"].active_until == date.max
    assert "Overwrites" not in run_import("id,department\n1,Stores\n")
