"""A change of settings leaves no data behind in silence, and opens no gateway."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from regleta.errors import ConfigError
from regleta.features.relocation import copying
from regleta.features.relocation import detection as relocation
from regleta.features.relocation.detection import Relocation
from regleta.settings import load_settings
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, StoreError, audit, kv, tables
from regleta.store.audit import Entry
from tests.support.postgres import throwaway_postgres

COPIED = (tables.keys, tables.approvals, tables.pinned_mounts, tables.pins, tables.audit)
RELEASED_STORE = Path(__file__).parents[2] / "store/released/0002.sqlite.sql"


@pytest.fixture
def shared(data_home):
    return data_home / "regleta"


@pytest.fixture(scope="module")
def postgres():
    with throwaway_postgres() as server:
        yield server


def released_data(folder):
    """A data folder as the release of store revision 0002 wrote it."""
    DataFolder(folder).keys_marker.touch()
    with closing(sqlite3.connect(folder / "regleta.db")) as database:
        database.executescript(RELEASED_STORE.read_text(encoding="utf-8"))
    (DataFolder(folder).of_mount("personnel") / "personnel.db").write_text("staff")
    return rows_in(folder)


def rows_in(folder, url=None):
    def read(connection):
        columns = {table.name: [it for it in table.c if it is not tables.audit.c.id] for table in COPIED}
        return {name: sorted(map(str, connection.execute(select(*it)))) for name, it in columns.items()}

    with closing(Store(folder / "regleta.db", url)) as store:
        return store.read_now(read)


def move(**flags):
    return Relocation(load_settings(**flags))


def test_a_first_config_file_keeps_the_key_the_history_and_the_staff(regleta, serve, configure, tmp_path):
    first = serve(None)
    key = json.loads(regleta("keys", "create", "admin", "--json").stdout)["key"]
    (tmp_path / "staff.csv").write_text("id,name\n1,Fictional Person\n")
    assert regleta("personnel", "import", "staff.csv").returncode == 0
    first.call("greet", {"name": "Ana"}, key)
    configure('plugins = ["personnel"]')
    assert "a running gateway still uses it" in regleta("check").stderr
    first.process.kill()
    first.process.wait(15)

    second = serve(None)
    assert "Copied keys, audit rows and plugins' files" in second.output
    assert second.post("tools/list").status_code == 401
    assert [row["method"] for row in second.items("audit", key)] == ["tools/call", "admin/keys/create"]
    assert "Fictional Person" in str(second.call("personnel_search_employees", key=key))

    other = tmp_path / "other" / "regleta.toml"
    other.parent.mkdir()
    other.touch()
    move(config=other).check()
    assert not any(rows_in(DataFolder(other.with_name(".regleta")).path).values())


def test_workers_copy_once_and_an_unfinished_copy_goes_on(shared, configure, tmp_path, monkeypatch):
    move().check()
    before = released_data(shared)
    (shared / "revoked.0123.admin").touch()
    configure("")

    def fill_the_disk(source, draft, **_):
        draft.mkdir()
        raise OSError("No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(relocation.shutil, "copytree", fill_the_disk)
        with pytest.raises(ConfigError, match="No space left"):
            move().check()
    with ThreadPoolExecutor() as threads:
        list(threads.map(Relocation.check, [move() for _ in range(4)]))
    assert rows_in(tmp_path / ".regleta") == rows_in(shared) == before
    assert (tmp_path / ".regleta/mounts/personnel/personnel.db").read_text() == "staff"
    assert (tmp_path / ".regleta/revoked.0123.admin").exists()
    shutil.rmtree(tmp_path / ".regleta")
    move().check()
    assert not (tmp_path / ".regleta").exists()


def test_released_data_of_unknown_folder_stops_only_a_new_gateway(shared, configure, regleta, tmp_path):
    before = released_data(shared)
    established = DataFolder(tmp_path / "old" / ".regleta").path.with_name("regleta.toml")
    established.touch()
    move(config=established).check()
    configure("")
    for command in (["serve", "--port", "0"], ["connect", "cursor"]):
        refused = regleta(*command)
        assert refused.returncode == 1
        assert f"{shared / 'regleta.db'} holds keys, pins, approvals" in refused.stderr
        assert "`regleta data copy`" in refused.stderr
    assert "Copied" in regleta("data", "copy").stdout
    move().check()
    assert rows_in(tmp_path / ".regleta") == rows_in(shared) == before


def test_only_a_server_shows_whose_the_released_data_is(shared, tmp_path):
    released_data(shared)
    config = tmp_path / "project" / "regleta.toml"
    config.parent.mkdir()
    config.touch()
    move().check()
    with pytest.raises(ConfigError, match="holds keys"):
        move(config=config).check()
    move().check(serving=True)
    move(config=config).check()


def test_each_change_of_data_dir_is_noticed(configure, regleta, tmp_path):
    before = released_data(tmp_path / ".regleta")
    for earlier, later in ((".regleta", "one"), ("one", "two")):
        configure(f'data_dir = "{later}"')
        with pytest.raises(ConfigError, match=f"{earlier}/regleta.db holds keys"):
            move().check()
        move().copy()
        move().check()
        assert rows_in(tmp_path / later) == before
        assert (tmp_path / later / "keys-were-set").exists()
        assert (tmp_path / later / "mounts/personnel/personnel.db").exists()
    with pytest.raises(ConfigError, match=f"start-afresh --data-dir {tmp_path / 'scratch'}`"):
        move(data_dir=tmp_path / "scratch").check()
    assert regleta("data", "start-afresh", "--data-dir", "scratch").returncode == 0
    for flags in ({"data_dir": tmp_path / "scratch"}, {}):
        move(**flags).check()
    assert not any(rows_in(tmp_path / "scratch").values())
    with pytest.raises(ConfigError, match="not a gateway's data folder"):
        move().copy(tmp_path / "absent")


def test_database_url_waits_for_the_copy_which_keeps_what_postgresql_has(postgres, configure, monkeypatch):
    folder = Path(".regleta").absolute()
    before = released_data(folder)
    with closing(Store(folder / "regleta.db")) as store:
        store.write_now(kv.write, "key-owners", {"bot": {"table": "digest"}})
    configure(f'database_url = "{postgres.create()}"')
    url = load_settings().database_url
    with closing(Store(folder / "regleta.db", url)) as store:
        store.write_now(audit.add, [Entry.of_change("admin", "reload", "config")])
    there = rows_in(folder, url)
    with pytest.raises(ConfigError, match=r"regleta\.db holds keys.*PostgreSQL.*`regleta data copy`"):
        move().check()

    def add_and_fail(connection, *arguments):
        add_audit(connection, *arguments)
        connection.commit()
        raise StoreError("the connection was lost")

    add_audit = copying._add_audit
    with monkeypatch.context() as patched:
        patched.setattr(copying, "_AUDIT_ROWS_PER_TRANSACTION", 2)
        patched.setattr(copying, "_add_audit", add_and_fail)
        with pytest.raises(StoreError):
            move().copy()
    with pytest.raises(ConfigError):
        move().check()
    move().copy()
    move().check()
    assert rows_in(folder, url) == {name: sorted(before[name] + there[name]) for name in before}
    assert not (folder / "regleta.db").exists()
    with closing(Store(folder / "regleta.db", url)) as store:
        assert store.read_now(kv.keys_were_set)
        assert "bot" in store.read_now(kv.read, "key-owners")

    configure("")
    with pytest.raises(ConfigError, match="database_url is not set"):
        move().check()
    move().start_afresh()
    move().check()


def test_a_copy_neither_revives_a_key_nor_adds_to_a_mounts_pins(configure, tmp_path):
    configure("")
    for folder in ("earlier", ".regleta"):
        released_data(tmp_path / folder)
    with closing(sqlite3.connect("earlier/regleta.db")) as database, database:
        database.execute("UPDATE regleta_keys SET revoked_at = iif(revoked_at IS NULL, 1, NULL)")
        database.execute("UPDATE regleta_pins SET tool = tool || '-unseen'")
    pins = rows_in(tmp_path / ".regleta")["regleta_pins"]
    assert "has files of its own" in move().copy(tmp_path / "earlier")[-1]
    assert rows_in(tmp_path / ".regleta")["regleta_pins"] == pins
    with closing(sqlite3.connect(".regleta/regleta.db")) as database:
        assert database.execute("SELECT count(*), count(revoked_at) FROM regleta_keys").fetchone() == (2, 2)


@pytest.mark.parametrize("has_file", [True, False])
def test_starting_afresh_on_postgresql_deletes_nothing(postgres, configure, shared, tmp_path, has_file):
    folder = tmp_path / ".regleta" if has_file else shared
    released_data(folder)
    if has_file:
        configure("")
    url = postgres.create()
    with pytest.raises(ConfigError, match="start-afresh"):
        move(database_url=url).check()
    move(database_url=url).start_afresh()
    move(database_url=url).check()
    (kept,) = folder.glob("*.db")
    # Other folders' gateways go on using the shared one.
    assert (kept.name == "regleta.db") is not has_file
