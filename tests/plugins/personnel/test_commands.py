"""Export, history, progress and a mount with a backend. Everyone here is fictional."""

import csv
import io
import os
import re
import subprocess
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import date, datetime
from types import SimpleNamespace
from typing import get_args

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook
from typer.testing import CliRunner

from regleta import MountContext, RegletaError
from regleta_personnel.adapters.files import read_file, write_file, writer_for
from regleta_personnel.application.importing import ImportOptions, import_staff
from regleta_personnel.application.queries import export_rows
from regleta_personnel.commands import build_commands
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee, PayPeriod
from regleta_personnel.settings import Settings

AUTHOR = Author("admin", datetime(2025, 6, 1).astimezone())
STAFF = """Employee ID,Name,Job Title,Title,Phone,Active,Exit date,Salary,Street,City,=cmd
007,=1+1,@boss,Mrs,+1 202 555 0101,yes,,24.1250,Mayor 1,Tala,a;=2+2
8,Li Wu,-x,Mr,,no,2020-01-31,900 €,,,#N/A
9,Bo,,,,no,,$5,,,
"""
PROGRESS_ROWS = "id,name\n" + "".join(f"{number},Ana\n" for number in range(10_000))
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and permissions")


@pytest.fixture
def run(data_dir, tmp_path):
    def invoke(*arguments, **settings):
        context = MountContext("personnel", Settings(**settings), data_dir, tmp_path, list)
        result = CliRunner().invoke(build_commands(lambda _: context), arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke


@pytest.mark.parametrize("name", ["out.csv", "out.XLSX"])
def test_importing_an_export_changes_nothing(run, run_import, tmp_path, name):
    run_import(STAFF)
    run_import("id,dept\n10,Nameless\n")
    assert "Exported 4 people" in run("export", name).stdout
    assert "0 added, 0 updated, 4 unchanged" in run_import(tmp_path / name)


def test_no_text_in_a_csv_export_is_a_formula_whatever_separator_is_expected(run, run_import):
    run_import(STAFF)
    text = run("export").stdout
    assert text == run("export", "-").stdout
    first = next(csv.DictReader(io.StringIO(text)))
    assert (first["name"], first["phone"], first["salary"]) == ("'=1+1", "'+1 202 555 0101", "24.1250")
    assert not re.search(r'(^|[,;\t])"?[-=+@]', text, re.MULTILINE)


def test_no_text_in_a_workbook_export_is_a_formula(run, run_import):
    run_import(STAFF)
    run("export", "out.xlsx")
    cells = [cell for row in load_workbook("out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n", "d"}
    assert {"007", "=1+1", "+1 202 555 0101", "#N/A", "extra.=cmd", 24.125} <= {cell.value for cell in cells}


PIECES = [*"=+-@'\";,\t\r\n 07añ李\x01#_", "_x000D_", "extra.", "id", "City", "Total", "＝"]
cells = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).map(str.strip).filter(bool)
lines = cells.map(lambda text: " ".join(text.split())).filter(lambda text: text.strip("-#"))
days = st.none() | st.dates(date(1900, 1, 2), date(2100, 1, 1))
employees = st.builds(
    Employee,
    id=lines,
    name=st.none() | lines.filter(lambda name: "," not in name),
    **dict.fromkeys(["email", "phone", "title", "department", "location"], st.none() | lines),
    **dict.fromkeys(["hired_on", "left_on", "birth_date"], days),
    stated_status=st.sampled_from([None, "active", "inactive"]),
    salary=st.none() | st.builds(lambda n, places: n / 10**places, st.integers(0, 10**9), st.integers(0, 4)),
    currency=st.sampled_from([None, "GBP", "$", "kr"]),
    pay_period=st.sampled_from([None, *get_args(PayPeriod)]),
    extra=st.dictionaries(lines, cells, max_size=3),
)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
# Shrinking a failure would take minutes, since each example is a file.
@settings(max_examples=40, phases=[Phase.generate])
@given(st.lists(employees, min_size=1, max_size=3, unique_by=lambda person: person.id))
def test_an_export_gives_an_empty_store_the_same_staff(tmp_path_factory, suffix, people):
    people = [replace(person, manager_id=people[0].id) for person in people]
    path = tmp_path_factory.getbasetemp() / f"round-trip{suffix}"
    write_file(path, writer_for(path), export_rows(people, AUTHOR.today))
    rows = read_file(path, "utf-8", None, [], print).rows
    empty = SimpleNamespace(
        employees=dict, headers=dict, edited_by_agents=set, histories=dict, code_names=lambda _: {}
    )
    added = import_staff(rows, ImportOptions(author=AUTHOR, dry_run=True), empty, nullcontext, print).added

    def as_seen(person):
        return replace(person, stated_status=person.status(AUTHOR.today))

    assert list(map(as_seen, added)) == list(map(as_seen, people))


@posix
def test_an_export_replaces_a_file_with_one_that_only_its_owner_reads(run, run_import, tmp_path):
    run_import(STAFF)
    (tmp_path / "out.csv").touch(0o644)
    run("export", "out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


def test_a_failed_export_leaves_the_old_file_and_no_other(run, run_import, tmp_path):
    run_import(f"id,note\n1,{'a' * 40_000}\n")
    (tmp_path / "out.xlsx").write_text("old")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(RegletaError, match=r"Row 2 .* Export to CSV"):
        run("export", "out.xlsx")
    assert ((tmp_path / "out.xlsx").read_text(), sorted(tmp_path.iterdir())) == ("old", before)


@pytest.mark.parametrize(("name", "message"), [("out.pdf", "end in .csv or"), ("no/out.csv", "Cannot write")])
def test_a_bad_name_for_an_export_is_refused(run, run_import, name, message):
    run_import(STAFF)
    with pytest.raises(RegletaError, match=message):
        run("export", name)


def test_the_sample_is_not_exported(run):
    with pytest.raises(RegletaError, match="only the fictional sample"):
        run("export")


def test_history_is_newest_first_and_shows_control_characters(run, run_import):
    run_import("id,name\n1,Ana\n2,Li\n")
    run_import("id,name,\x1b[2Jnote\n1,Ana\x1b[31m,\u202egone\n")
    assert re.sub(r"(?m)^\S+ \S+ admin", "admin", run("history", "1").stdout).splitlines() == [
        "admin updated 1, importing staff.csv",
        r"  name: 'Ana' -> 'Ana\x1b[31m'",
        r"  'extra.\x1b[2Jnote': none -> '\u202egone'",
        "admin created 1, importing staff.csv",
    ]
    limited = run("history", "--limit", "2")
    assert limited.stdout.count(" admin ") == 2
    assert "older changes" in limited.stderr
    assert run("history", "3").stdout == "No changes are recorded for the id '3'.\n"


def test_a_mount_with_a_backend_has_a_history_but_takes_and_gives_no_files(run):
    for arguments in ["import", "staff.csv"], ["export"]:
        with pytest.raises(RegletaError, match='source = "rest", so its staff is in the backend'):
            run(*arguments, source="rest")
    assert run("history", source="rest").stdout == "No changes are recorded.\n"


def test_only_a_long_import_shows_progress_and_in_a_pipe_as_plain_lines(run, tmp_path):
    (tmp_path / "short.csv").write_text("id,name\nx,Ana\n")
    assert run("import", "short.csv").stderr == ""
    (tmp_path / "long.csv").write_text(PROGRESS_ROWS)
    progress = run("import", "long.csv").stderr
    assert progress == "Read 10,000 rows...\nChecking 10,000 rows...\nSaving 10,000 people...\n"


@posix
def test_on_a_terminal_progress_is_a_line_that_is_wiped(tmp_path):
    (tmp_path / "regleta.toml").write_text('plugins = ["personnel"]')
    (tmp_path / "long.csv").write_text(PROGRESS_ROWS)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "regleta", "personnel", "import", "long.csv", "--dry-run"]
    shown = b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        # Linux ends a terminal with an error rather than an empty read.
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
            while chunk := file.read(4096):
                shown += chunk
        assert b"Would import 10000 people" in process.stdout.read()
    assert b"Checking 10,000 rows" in shown
    assert shown.endswith(b"\x1b[2K")
