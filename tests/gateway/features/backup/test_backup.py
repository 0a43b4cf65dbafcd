"""`regleta backup` and `regleta restore`: whole, private, and harmless when they fail."""

import errno
import json
import os
import random
import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from zipfile import ZipFile

import pytest
from sqlalchemy import select

from regleta.encryption import Vault
from regleta.errors import ConfigError, RegletaError
from regleta.features.backup import archive, commands, databases, restoring
from regleta.features.relocation.commands import adopt_folder
from regleta.features.relocation.detection import Relocation
from regleta.settings import load_settings
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, StoreError, audit, kv, tables
from regleta.store.audit import Entry
from regleta.store.journal import Journal
from tests.support.postgres import throwaway_postgres
from tests.support.processes import eventually

RELEASED_STORE = Path(__file__).parents[2] / "store/released/0002.sqlite.sql"
FILE, DATA = Path("saved.zip"), Path(".regleta")
ROW = Entry(1, "ana", "tools/call", "greet", "template", "ok")

backup = commands.backup
restore = commands.restore_command(adopt_folder)


@pytest.fixture(autouse=True)
def open_umask(configure, monkeypatch):
    configure("")
    monkeypatch.setattr("regleta.cli.local.start_logs", lambda *_, **__: None)
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture
def folder():
    """As the release of store revision 0002 left it."""
    folder = DataFolder(DATA)
    folder.keys_marker.touch()
    with closing(sqlite3.connect(folder.store_file)) as database:
        database.executescript(RELEASED_STORE.read_text(encoding="utf-8"))
    (folder.of_mount("notes") / "note.txt").write_text("first")
    return folder


def files_in(folder):
    return {it.relative_to(folder).as_posix(): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def query(file, sql):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(sql).fetchall()


def every_row(connection):
    return {it.name: sorted(map(str, connection.execute(select(it)))) for it in tables.metadata.sorted_tables}


@contextmanager
def repeating(step):
    done, stop = [], threading.Event()

    def repeat():
        while not stop.wait(0.001):
            done.append(step())

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        eventually(lambda: len(done) > 5)
        yield done
    finally:
        stop.set()
        thread.join()


def test_a_busy_gateway_comes_back_in_another_folder(regleta, serve, configure):
    configure('plugins = ["template", "personnel"]')
    key = json.loads(regleta("keys", "create", "admin", "--json").stdout)["key"]
    Path("staff.csv").write_text("id,name,salary\n1,Fictional Person,100\n")
    assert regleta("personnel", "import", "staff.csv").returncode == 0
    sealed = Vault(DATA / "secret.key").seal(b"token", purpose="test")
    first = serve(None)
    with repeating(lambda: first.call("greet", {"name": "Ana"}, key)) as calls:
        answered = len(calls)
        said = regleta("backup", FILE)
    assert "mount personnel: 1 file" in said.stdout, said.stderr
    assert FILE.stat().st_mode & 0o777 == 0o600
    with pytest.raises(RegletaError, match="running gateway"):
        restore(FILE, force=True)

    configure('plugins = ["personnel"]\ndata_dir = "elsewhere"')
    assert regleta("restore", FILE).returncode == 0
    assert not [it for it in Path("elsewhere").rglob("*") if it.stat().st_mode & 0o077 and it.name[0] != "."]
    second = serve(None)
    assert second.post("tools/list").status_code == 401
    assert "Fictional Person" in str(second.call("personnel_search_employees", key=key))
    assert "does not use" not in second.output
    assert Vault(Path("elsewhere/secret.key")).open(sealed, purpose="test") == b"token"
    eventually(lambda: len(list(Path("elsewhere/journal").glob("*.lock"))) == 1)
    times = query("elsewhere/regleta.db", "SELECT time FROM regleta_audit WHERE name LIKE '%greet'")
    assert answered <= len(times) == len(set(times)) <= len(calls)


def test_any_plugins_files_are_covered_and_nothing_transient(folder, configure, capsys):
    configure("""
        secret_key = "a fictional key that is long enough to use"
        mounts.inside = { plugin = "personnel", settings.database_url = "sqlite:///.regleta/staff.db" }
        mounts.outside = { plugin = "personnel", settings.database_url = "sqlite:///staff.db" }
        mounts.far = { plugin = "personnel", settings.database_url = "postgresql://hr:hunter22@db/hr" }
    """)
    query(DATA / "staff.db", "CREATE TABLE staff (name)")
    (folder.of_mount("docs") / "index-0123.sqlite").write_text("cache")
    (DATA / "revoked.abc.admin").touch()
    notes = folder.of_mount("notes")
    (notes / "deep/empty").mkdir(parents=True)
    kept = {"deep/año ?#.txt": b"\xff", "trade-journal": b"data", "packages.lock": b"x" * 100}
    for name, content in (kept | {"writer.lock": b"123"}).items():
        (notes / name).write_bytes(content)
    os.mkfifo(notes / "pipe")
    (notes / "loop").symlink_to(notes.absolute())
    with closing(sqlite3.connect(notes / "ledger?.bin", check_same_thread=False)) as ledger:
        ledger.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE moves (sum)")
        transfer = "BEGIN; INSERT INTO moves VALUES (5); INSERT INTO moves VALUES (-5); COMMIT"
        with repeating(lambda: ledger.executescript(transfer)):
            backup(FILE)
    holds, lacks = capsys.readouterr().out.split("It does not hold")
    assert "mount inside" in holds
    assert all(it in lacks for it in (".env", "secret_key", "mount outside", "mount far", "notes/loop"))
    assert "hunter22" not in lacks

    restore(FILE, data_dir=(new := Path("new")))
    found = files_in(new / "mounts/notes")
    assert found.pop("ledger?.bin")
    assert found == kept | {"note.txt": b"first"}
    assert query(new / "mounts/notes/ledger?.bin", "SELECT count(*) > 10, sum(sum) FROM moves") == [(1, 0)]
    assert (new / "mounts/notes/deep/empty").is_dir()
    assert not files_in(new / "mounts/docs")
    assert {"staff.db", "revoked.abc.admin", "keys-were-set"} <= files_in(new).keys()
    assert query(new / "regleta.db", "SELECT * FROM regleta_version") == [("0002",)]


def test_a_backup_is_private_while_written_and_replaces_nothing_unasked(folder, monkeypatch):
    backup(FILE)
    before = files_in(Path())
    for file, why in ((FILE, "exists"), (DATA / "mounts/notes/x", "own data"), (Path("no/x"), "no folder")):
        with pytest.raises(RegletaError, match=why):
            backup(file)
    modes = []

    def fill_the_disk(*_, **__):
        modes.extend(it.stat().st_mode & 0o777 for it in Path().glob(".regleta-backup-*/*"))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(archive.Writer, "add", fill_the_disk)
    with pytest.raises(RegletaError, match="No space left"):
        backup(FILE, force=True)
    assert modes == [0o600, 0o600]
    assert files_in(Path()) == before


def test_force_replaces_only_a_backup_or_an_empty_file(folder):
    FILE.touch()
    backup(FILE, force=True)
    backup(FILE, force=True)
    Path("staff.db").write_bytes(folder.store_file.read_bytes())
    with ZipFile("staff.xlsx", "w") as workbook:
        workbook.writestr("sheet.xml", "")
    before = files_in(Path())
    for name in ("staff.db", "staff.xlsx"):
        with pytest.raises(RegletaError, match="is no backup"):
            backup(Path(name), force=True)
    assert files_in(Path()) == before


@pytest.mark.parametrize(
    "name",
    ["disk/b.zip", ".regleta/mounts/far/b.zip", ".regleta/journal-postgresql/b", ".regleta/regleta.db-wal"],
)
def test_a_backup_is_kept_where_no_restore_deletes_it(folder, name):
    backup(FILE)
    Path("disk").mkdir()
    (DATA / "mounts/far").symlink_to(Path("disk").absolute())
    (file := Path(name)).parent.mkdir(exist_ok=True)
    FILE.rename(file)
    for command in (restore, backup):
        with pytest.raises(RegletaError, match="own data"):
            command(file, force=True)
    assert archive.is_backup(file)


def test_the_refusal_names_the_mounts_that_a_backup_would_empty(folder):
    backup(FILE)
    folder.of_mount("idle")
    (folder.of_mount("staff") / "personnel.db").write_text("later")
    with pytest.raises(RegletaError, match=r"backup of 20.* UTC\. It has none of the files of staff, which"):
        restore(FILE)


def test_force_replaces_the_data_and_its_stale_side_files_and_nothing_else(folder):
    backup(FILE)
    for name in ("regleta.db-wal", "mounts/notes/note.txt", "mounts/notes/later", "regleta.toml"):
        (DATA / name).write_text("later")
    with pytest.raises(RegletaError, match="--force"):
        restore(FILE)
    running = Journal(DATA / "journal")
    running.switch_to(running.new_segment(), 0, ())
    with pytest.raises(RegletaError, match="running gateway"):
        restore(FILE, force=True)
    running.close(keep=True)
    inode = DATA.stat().st_ino
    restore(FILE, force=True)
    found = {name: it for name, it in files_in(DATA).items() if not name.startswith("replaced-")}
    own = {".gitignore", "regleta.toml", "regleta.db", "state.key", "keys-were-set", "mounts/notes/note.txt"}
    assert (found.keys(), found["mounts/notes/note.txt"], DATA.stat().st_ino) == (own, b"first", inode)


def test_what_force_replaces_is_kept_private_and_leads_back(folder, capsys):
    backup(FILE)
    (DATA / "mounts/notes/note.txt").write_text("later")
    query(folder.store_file, "CREATE TABLE later (name)")
    restore(FILE, force=True)
    (kept,) = DATA.glob("replaced-*")
    assert f"To go back, restore {kept.absolute()}/backup.zip." in capsys.readouterr().out
    assert (kept.stat().st_mode & 0o777, (kept / "backup.zip").stat().st_mode & 0o777) == (0o700, 0o600)
    restore(kept / "backup.zip", force=True)
    assert (DATA / "mounts/notes/note.txt").read_text() == "later"
    assert query(folder.store_file, "SELECT * FROM later") == []
    restore(FILE, force=True, data_dir=Path("new"))
    assert not list(Path("new").glob("replaced-*"))


@pytest.mark.parametrize("size", [0, 10, 5000])
def test_damaged_data_is_kept_as_it_was_and_stops_no_restore(folder, capsys, size):
    backup(FILE)
    folder.store_file.write_bytes(damaged := folder.store_file.read_bytes()[:size])
    restore(FILE, force=True)
    assert "but no backup of them" in capsys.readouterr().out
    assert [it.read_bytes() for it in DATA.glob("replaced-*/regleta.db")] == [damaged]
    assert query(folder.store_file, "PRAGMA quick_check") == [("ok",)]


def test_nothing_is_lost_when_the_undoing_fails_too(folder, monkeypatch, capsys):
    backup(FILE)
    (DATA / "mounts/notes/note.txt").write_text("later")

    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(restoring._Swap, "put_in", fail)
        patch.setattr(restoring.shutil, "move", fail)
        with pytest.raises(RegletaError, match=r"unfinished.*The earlier data is in .*replaced-"):
            restore(FILE, force=True)
    (kept,) = DATA.glob("replaced-*")
    restore(FILE, force=True)
    assert "the restore that was cut off is in" in capsys.readouterr().out
    assert (kept / "mounts/notes/note.txt").read_text() == "later"
    restore(kept / "backup.zip", force=True)
    assert (DATA / "mounts/notes/note.txt").read_text() == "later"


def test_an_interrupt_just_after_a_move_undoes_that_move_too(folder, monkeypatch):
    backup(FILE)
    before, rename = files_in(DATA), Path.rename

    def interrupted(source, target):
        rename(source, target)
        if source.name == "note.txt":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        restore(FILE, force=True)
    assert files_in(DATA) == before


def rewritten(name=None, **changes):
    with ZipFile(FILE) as source, ZipFile("bad.zip", "w") as target:
        members = {it: source.read(it) for it in source.namelist()}
        manifest = json.loads(members.pop(archive.MANIFEST)) | changes
        if name:
            members[name] = b"x" * 200
            manifest["files"][name] = {"size": 200, "modified": 0}
        for member in {**members, archive.MANIFEST: json.dumps(manifest)}.items():
            target.writestr(*member)
    return Path("bad.zip").read_bytes()


def test_a_bad_archive_changes_nothing(folder, monkeypatch):
    backup(FILE)
    good, before = FILE.read_bytes(), files_in(DATA)
    paths = ("../x", "/x", "mounts/../../x", "mounts//x", "regleta.toml")
    cases = [(rewritten(path), "no path of a gateway") for path in paths]
    cases += [(rewritten(release="99.0.0"), "newer"), (rewritten(format=2, files=7), "newer")]
    cases += [(rewritten("regleta.db"), "damaged"), (rewritten(files={}), "damaged")]
    cases += [(good[:size], "cut short") for size in (0, 100, len(good) - 1)]
    cases += [
        (good[:at] + bytes(20) + good[at + 20 :], "damaged")
        for at in random.Random(1).sample(range(100, 900), 5)
    ]
    for content, why in cases:
        Path("bad.zip").write_bytes(content)
        for place in (DATA, Path("new")):
            with pytest.raises(RegletaError, match=why):
                restore(Path("bad.zip"), force=True, data_dir=place)
    usage = archive.shutil.disk_usage(DATA)._replace(free=100)
    monkeypatch.setattr(archive.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(RegletaError, match="100 free"):
        restore(FILE, force=True)
    assert files_in(DATA) == before
    assert not Path("new").exists()


@pytest.mark.parametrize("other_disk", [False, True])
def test_a_failure_at_any_move_leaves_the_earlier_data(folder, monkeypatch, other_disk):
    (DATA / "mounts/notes/deep").mkdir()
    (DATA / "mounts/notes/deep/note.txt").write_text("first")
    backup(FILE)
    (DATA / "mounts/notes/deep/note.txt").write_text("later")
    before, move = files_in(DATA), restoring._Swap._move

    def cross_disks(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    def failing(*arguments):
        with pytest.raises(ConfigError, match="has not finished"):
            Relocation(load_settings()).check()
        with pytest.raises(RegletaError, match="has not finished"):
            backup(Path("half.zip"))
        if not next(countdown):
            raise OSError(errno.EIO, "Input/output error")
        move(*arguments)

    monkeypatch.setattr(restoring._Swap, "_move", failing)
    if other_disk:
        monkeypatch.setattr(os, "rename", cross_disks)
    for moves in range(10):
        countdown = iter(range(moves, -1, -1))
        with pytest.raises(RegletaError, match="Input/output"):
            restore(FILE, force=True)
        assert files_in(DATA) == before
    countdown = iter(range(99, 0, -1))
    if os.geteuid() == 0:
        os.chown(DATA / "mounts", 10001, 10001)
    restore(FILE, force=True)
    assert {it.stat().st_uid for it in DATA.glob("mounts/**/note.txt")} == {(DATA / "mounts").stat().st_uid}
    assert (DATA / "mounts/notes/deep/note.txt").read_text() == "first"


def test_postgresql_is_covered_in_both_directions(folder, configure, monkeypatch):
    waiting = Journal(DATA / "journal")
    waiting.switch_to(waiting.new_segment(), 0, ())
    waiting.append((None, 1, ROW))
    waiting.close(keep=True)
    backup(FILE)
    with throwaway_postgres() as server:
        configure(f'database_url = "{(url := server.create())}"\ndata_dir = "replica"')
        restore(FILE)
        settings = load_settings()
        Relocation(settings).check()
        with closing(Store(Path("replica/regleta.db"), settings.database_url)) as store:
            assert store.read_now(kv.keys_were_set)
            store.write_now(audit.add, [ROW._replace(agent="eva")])
            rows = store.read_now(every_row)
            assert rows["regleta_keys"]
            assert sum("'greet', 'template', 'ok', 0.0" in it for it in rows["regleta_audit"]) == 2
            Path("replica/keys-were-set").unlink()
            backup(FILE, force=True)
            store.write_now(audit.add, [ROW])
            with pytest.raises(RegletaError, match="Stop every replica"):
                restore(FILE, force=True, data_dir=Path("other"))
        connected = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'regleta'"
        eventually(lambda: not server.run(url, connected))
        with pytest.raises(RegletaError, match="data in PostgreSQL"):
            restore(FILE, data_dir=Path("other"))
        count = "SELECT count(*) FROM regleta_audit"
        before = server.run(url, count), files_in(Path("replica"))
        copy_tables = databases._copy_tables

        def fail_in_postgresql(source, target):
            copy_tables(source, target)
            if target.dialect.name == "postgresql":
                target.exec_driver_sql("SELECT 1/0")

        with monkeypatch.context() as patch:
            patch.setattr(databases, "_copy_tables", fail_in_postgresql)
            with pytest.raises(StoreError):
                restore(FILE, force=True)
        assert (server.run(url, count), files_in(Path("replica"))) == before
        restore(FILE, force=True)
        with databases.in_postgresql(settings.database_url, "read") as connection:
            assert every_row(connection) == rows
        (way_back,) = Path("replica").glob("replaced-*/backup.zip")
        Path("replica/mounts/notes/damaged.db").write_bytes(b"SQLite format 3\0" + b"x" * 200)
        eventually(lambda: not server.run(url, connected))
        restore(way_back, force=True)
        assert server.run(url, count) == before[0]
        (copy,) = Path("replica").glob("replaced-*/postgresql.db")
        with databases.in_sqlite(copy, "read") as connection:
            assert every_row(connection) == rows
    configure('data_dir = "alone"')
    restore(FILE)
    with databases.in_sqlite(Path("alone/regleta.db"), "read") as connection:
        assert every_row(connection) == rows
    assert Path("alone/keys-were-set").exists()
