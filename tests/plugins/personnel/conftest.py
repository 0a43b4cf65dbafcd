"""The import command, run in this process on the data folder that a gateway in the test's folder uses."""

import pytest
from typer.testing import CliRunner

from regleta import MountContext
from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.commands import build_commands
from regleta_personnel.settings import Settings
from tests.support.postgres import throwaway_postgres


@pytest.fixture
def data_dir(tmp_path):
    folder = tmp_path / ".regleta" / "mounts" / "personnel"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture(scope="session")
def postgres():
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """The `database_url` of a new store of each kind."""
    return None if request.param == "sqlite" else request.getfixturevalue("postgres").create()


@pytest.fixture
def store(data_dir):
    return LocalStaff("personnel", data_dir).store


@pytest.fixture
def run_import(data_dir, tmp_path):
    """`run_import(text, bytes or path, *options)` gives what the command printed, or raises its error."""
    commands = build_commands(lambda mount: MountContext("personnel", Settings(), data_dir, tmp_path, list))

    def run(source, *options):
        if isinstance(source, str | bytes):
            (tmp_path / "staff.csv").write_bytes(source.encode() if isinstance(source, str) else source)
            source = tmp_path / "staff.csv"
        result = CliRunner().invoke(commands, ["import", str(source), *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture
def stored(store):
    """`stored()` gives every employee by id."""

    def read():
        with store.importing() as transaction:
            return transaction.employees()

    return read
