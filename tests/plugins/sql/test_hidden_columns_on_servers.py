"""`hide_columns` on PostgreSQL and MariaDB, where it rests on the account's grants."""

import itertools

import pytest

from regleta_sql.adapters.urls import open_database
from regleta_sql.application.database import Health
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden
from tests.plugins.sql import twins

HIDDEN = Hidden(columns=tuple(twins.HIDE_COLUMNS))
NUMBERS = itertools.count()


class Firm:
    """A new database, and an account that starts with all of each table."""

    def __init__(self, engine, server, rows):
        self.account = name = f"twin_{next(NUMBERS)}"
        if engine == "postgres":
            owner = server.create(f"CREATE ROLE {name} LOGIN PASSWORD 'x'", name)
            self.run = lambda sql: server.run(owner, sql)
            self.url = server.url(name, f"{name}:x")
        else:
            server.run(f"CREATE DATABASE {name}; CREATE USER {name}")
            self.run = lambda sql: server.run(f"USE {name}; {sql}")
            self.url = server.url(name, name)
        self.run(twins.script(rows))
        self.grant("staff", "teams", "payroll", "roster")

    def grant(self, *tables):
        self.run(";".join(f"GRANT SELECT ON {table} TO {self.account}" for table in tables))

    async def problem(self, hidden=HIDDEN):
        database = open_database(self.url, None, hidden, writable=False)
        try:
            await Health(database, hidden).check()
        except SqlError as error:
            return str(error)
        finally:
            await database.close()
        return None

    async def mend(self):
        """Runs the statements that the failure gives."""
        statements = (await self.problem()).partition("run as an admin: ")[2]
        self.run(statements)
        assert await self.problem() is None
        return statements


@pytest.fixture(params=["postgres", "mariadb"])
def engine(request):
    return request.param


@pytest.fixture
def firm(request, engine):
    server = request.getfixturevalue(engine)
    made = Firm(engine, server, twins.rows(0))
    yield made
    if engine == "mariadb":
        server.run(f"DROP DATABASE {made.account}; DROP USER {made.account}")


async def test_twins_give_the_same_answers(firm, mount, engine):
    await firm.mend()
    if engine == "postgres":
        # So that small tables are read through their indexes, as large ones are.
        for scan in ("seqscan", "bitmapscan"):
            firm.run(f"ALTER ROLE {firm.account} SET enable_{scan} = off")

    def refilled(rows):
        firm.run("TRUNCATE staff; TRUNCATE teams;" + twins.script(rows).removeprefix(twins.TABLES))
        if engine == "mariadb":
            # Or InnoDB counts the rows in the background, at a moment of its own.
            firm.run("ANALYZE TABLE staff, teams")
        return firm.url

    await twins.assert_same_answers(mount, refilled, ["SELECT id FROM staff WHERE team = 1"], count=20)


async def test_grants_are_checked_as_they_change(firm, mount, engine):
    assert "payroll" in await firm.mend()
    assert "no such column" in await firm.problem(Hidden(columns=("staff.salry",)))
    definer = "SECURITY DEFINER" if engine == "postgres" else ""
    changes = {
        "SELECT salary FROM staff": "GRANT SELECT (salary) ON staff TO {}",
        "SELECT * FROM leads": "CREATE TABLE leads (id INT, email TEXT); GRANT SELECT ON leads TO {}",
        "SELECT * FROM nested": "CREATE VIEW nested AS SELECT yearly FROM payroll;"
        "GRANT SELECT ON nested TO {}",
        "SELECT tax FROM staff": "ALTER TABLE staff ADD tax INT GENERATED ALWAYS AS (salary * 2) STORED;"
        "GRANT SELECT (tax) ON staff TO {}",
        "SELECT top()": f"CREATE FUNCTION top() RETURNS INT {definer} RETURN (SELECT max(salary) FROM staff);"
        "GRANT EXECUTE ON FUNCTION top TO {}",
    }
    if engine == "postgres":
        changes |= {
            "TABLE whole": "CREATE VIEW whole AS SELECT id, to_json(s) FROM staff s;"
            "GRANT SELECT ON whole TO {}",
            "TABLE temps": "CREATE TABLE temps () INHERITS (staff); GRANT SELECT ON temps TO {}",
        }
    async with mount(url=firm.url, hide_columns=twins.HIDE_COLUMNS) as db:
        assert "salary" not in await db.schema()
        for sql, change in changes.items():
            firm.run(change.format(firm.account))
            assert "do not uphold" in await db.error(sql), sql
            await firm.mend()
        firm.run("CREATE TABLE sites (id INT); CREATE VIEW places AS SELECT id FROM sites")
        firm.grant("sites", "places")
        if engine == "mariadb":
            firm.run(f"GRANT SHOW VIEW ON places TO {firm.account}")
        assert await db.rows("SELECT count(*) FROM places") == [[0]]
        assert await db.rows("SELECT count(name) FROM staff") == [[25]]


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_writable_mount_refuses_the_setting(scheme):
    with pytest.raises(SqlError, match="cannot go with writable"):
        open_database(f"{scheme}://agent@127.0.0.1/shop", None, HIDDEN, writable=True)


@pytest.mark.parametrize("engine", ["mariadb"])
async def test_columns_computed_from_a_hidden_one_are_absent(firm, mount):
    firm.run(
        "CREATE SEQUENCE tickets; ALTER TABLE staff ADD tax INT AS (salary * 2) STORED CHECK (tax < 8888),"
        "ADD yearly INT DEFAULT (salary * 12), ADD ticket INT DEFAULT NEXT VALUE FOR tickets,"
        "ADD note VARCHAR(20) DEFAULT '`salary`'"
    )
    await firm.mend()
    async with mount(url=firm.url, hide_columns=twins.HIDE_COLUMNS) as db:
        shown = ["id", "name", "team", "ticket", "note"]
        assert (await db.query("SELECT * FROM staff"))["columns"] == shown
        described = await db.call("describe_table", table="staff")
        assert [column["name"] for column in described["columns"]] == shown
        assert described["columns"][0]["samples"]
        assert "8888" not in await db.schema()
