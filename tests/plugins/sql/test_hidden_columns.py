"""The `hide_columns` setting on SQLite. The data is fictional."""

import random
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from regleta_sql.adapters.urls import open_database
from regleta_sql.application.database import Health
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden
from tests.plugins.sql import twins

SCRIPT = """
    CREATE TABLE Staff (
        id INTEGER PRIMARY KEY, name TEXT, salary INTEGER CHECK (salary > 0), email TEXT UNIQUE,
        team REFERENCES teams, yearly AS ("salary" * 12) STORED, band AS (yearly / 9),
        initial AS (substr(name, 1, 1))
    );
    CREATE TABLE teams (id INTEGER PRIMARY KEY);
    CREATE TABLE letters (subject TEXT, recipient REFERENCES staff (email));
    CREATE TABLE notes (body);
    CREATE TABLE requests (who);
    CREATE INDEX well_paid ON staff (name) WHERE salary > 9;
    CREATE TRIGGER copying AFTER INSERT ON requests BEGIN INSERT INTO notes SELECT salary FROM staff; END;
    CREATE VIEW roster AS SELECT name FROM staff;
    CREATE VIEW short_roster AS SELECT * FROM roster LIMIT 1;
    CREATE VIEW everything AS SELECT * FROM staff;
    CREATE VIEW ranked AS SELECT name FROM staff ORDER BY salary;
    CREATE VIEW over_ranked AS SELECT * FROM ranked;
    CREATE VIEW matched AS SELECT name FROM staff JOIN (SELECT 5 AS salary) USING (salary);
    CREATE VIRTUAL TABLE found USING fts5(name, salary, content=staff);
    CREATE VIRTUAL TABLE words USING fts5vocab(found, row);
    CREATE VIRTUAL TABLE contacts USING fts5(name, email);
    CREATE VIRTUAL TABLE names USING fts5(name, content=staff, content_rowid=id);
    INSERT INTO staff (id, name, salary, email) VALUES (1, 'b', 73519, 'b@example.com'), (2, 'a', 5, NULL);
    INSERT INTO names (names) VALUES ('rebuild');
    ANALYZE
"""
REFUSED = [
    *(f"SELECT {column} FROM staff" for column in ("salary", '"salary"', "yearly", "band", "rowid")),
    *(
        f"SELECT * FROM {name}"
        for name in ("everything", "ranked", "over_ranked", "matched", "found", "words")
    ),
    *(f"SELECT * FROM {name}" for name in ("contacts", "contacts_content", "found_data", "dbstat")),
    *(f"SELECT * FROM sqlite_{name}" for name in ("stat1", "master", "temp_master", "temp_schema")),
    *(f"SELECT name FROM {name}" for name in ("main.staff", "'MAIN' . [staff]", "main/**/.staff")),
    *(f"SELECT name FROM {name}" for name in ("main.--\nstaff", "main. \ufeffstaff", "main.roster")),
    "SELECT recipient FROM letters",
    "SELECT name FROM staff INDEXED BY well_paid",
    "SELECT name FROM staff JOIN (SELECT 5 AS salary) USING (salary)",
    "SELECT 1 FROM (SELECT 'a' AS name) NATURAL JOIN ranked",
    "SELECT 1 FROM (SELECT 'a' AS email) NATURAL JOIN contacts",
    "SELECT * FROM pragma_table_xinfo('st' || 'aff')",
    "PRAGMA page_count",
    "EXPLAIN SELECT name FROM staff",
]
REFUSED_WRITES = [
    "UPDATE staff SET name = name RETURNING *",
    "DELETE FROM main.staff RETURNING salary",
    "INSERT INTO staff (id) VALUES (1) ON CONFLICT DO UPDATE SET name = salary",
    "INSERT INTO letters VALUES ('x', 'b@example.com')",
    "INSERT INTO requests VALUES (1)",
    "INSERT INTO notes SELECT salary FROM staff",
    "DELETE FROM teams",
    "ALTER TABLE staff RENAME TO open",
    "CREATE TRIGGER t AFTER INSERT ON notes BEGIN INSERT INTO notes SELECT salary FROM staff; END",
    "CREATE VIEW v AS SELECT salary FROM staff",
    "DROP INDEX well_paid",
]


async def test_hidden_columns_are_absent_and_the_rest_is_served(mount, database):
    async with mount(url=database(SCRIPT), hide_columns=["STAFF.salary", "*.email"], writable=True) as db:
        everything = await db.query("SELECT * FROM staff")
        assert everything["columns"] == ["id", "name", "team", "initial"]
        assert everything["rows"] == [[1, "b", None, "b"], [2, "a", None, "a"]]
        assert await db.rows("SELECT * FROM short_roster") == [["b"]]
        assert await db.rows("SELECT name FROM names('a')") == [["a"]]
        assert await db.rows("SELECT json_group_array(name) FROM staff, main.teams") == [["[]"]]
        assert await db.found() == [
            "letters",
            "names",
            "notes",
            "requests",
            "roster",
            "short_roster",
            "Staff",
            "teams",
        ]
        told = f"{await db.schema()} {await db.call('describe_table', table='staff')}"
        assert not [word for word in ("salary", "email", "yearly", "73519", "well_paid") if word in told]

        for sql in REFUSED:
            assert "73519" not in await db.error(sql)
        for sql in REFUSED_WRITES:
            assert "73519" not in await db.refusal("execute", sql=sql)
        assert "hidden column" in await db.refusal("execute", sql="UPDATE staff SET name = 'c'")
        await db.call("execute", sql="INSERT INTO notes SELECT name FROM staff")
        assert await db.rows("SELECT * FROM notes") == [["b"], ["a"]]


async def test_views_that_only_seem_to_use_each_other_are_served(mount, database):
    script = "CREATE VIEW total AS SELECT 1 AS sums; CREATE VIEW sums AS SELECT sums AS total FROM total"
    async with mount(url=database(script), hide_columns=["*.secret*"]) as db:
        assert await db.rows("SELECT * FROM sums") == [[1]]


async def test_a_column_added_later_is_hidden_at_once(mount, database):
    path = database()
    async with mount(url=path, hide_columns=["*.secret*"]) as db:
        assert (await db.query("SELECT * FROM notes"))["columns"] == ["id", "body"]
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("ALTER TABLE notes ADD secret_code")
        assert (await db.query("SELECT * FROM notes"))["columns"] == ["id", "body"]


@pytest.mark.parametrize("entry", ["notes.bdy", "*.bdy", "nots.body"])
async def test_a_name_that_matches_nothing_fails_the_mount(database, entry):
    path, hidden = database(), Hidden(columns=(entry,))
    health = Health(open_database(str(path), path.parent, hidden, writable=False), hidden)
    with pytest.raises(SqlError, match=r"no such column\. The nearest: notes\.body"):
        await health.check()
    with pytest.raises(SqlError, match="Nothing is served"):
        await health.require()


async def test_databases_that_differ_in_hidden_values_answer_alike(mount, database):
    numbers = count()
    layouts = {
        "aliased": "(salary INTEGER PRIMARY KEY, name COLLATE NOCASE)",
        "clustered": "(salary, name, PRIMARY KEY (salary, name)) WITHOUT ROWID",
        "keyed": "(salary, name PRIMARY KEY, other TEXT) WITHOUT ROWID; CREATE INDEX i ON keyed (salary)",
        "computed": "(salary, name, other DEFAULT 'wide'); CREATE INDEX by_sum ON computed (-salary, name)",
    }

    def build(rows):
        number = next(numbers)
        values = list(zip(random.Random(number).sample(range(99), 8), "aAbBcCdD", strict=True))
        tables = [
            f"CREATE TABLE {name} {layout}; INSERT INTO {name} (salary, name) VALUES {repr(values)[1:-1]}"
            for name, layout in layouts.items()
        ]
        return database(";".join([twins.script(rows), *tables, "ANALYZE"]), f"{number}.db")

    shapes = ["name FROM {}", "group_concat(name) FROM {}", "max(name) FROM {}", "name FROM {} LIMIT 1"]
    shapes += ["rowid FROM {}", "1 FROM {} WHERE json(name)", "name FROM {} ORDER BY name"]
    extra = [f"SELECT {shape.format(name)}" for name in layouts for shape in shapes]
    await twins.assert_same_answers(mount, build, extra, hide_columns=["*.salary", "*.email"])


async def test_a_unique_hidden_column_leaves_the_other_indexes_in_use(mount, database):
    numbers = count()

    def build(rows):
        number = next(numbers)
        values = [
            (f"n{n % 5}", n % 3, f"{it}@") for n, it in enumerate(random.Random(number).sample(range(99), 30))
        ]
        script = f"""
            CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, team INT, email TEXT UNIQUE);
            CREATE INDEX by_name ON users (name);
            CREATE INDEX by_address ON users (lower(email)) WHERE email > '5';
            CREATE TABLE logins (id INTEGER PRIMARY KEY, name TEXT, team INT, email TEXT UNIQUE);
            CREATE TABLE picked (id);
            CREATE VIEW ids AS SELECT id FROM logins;
            INSERT INTO users (name, team, email) VALUES {repr(values)[1:-1]};
            INSERT INTO logins SELECT * FROM users; ANALYZE
        """
        return database(f"{twins.script(rows)};{script}", f"{number}.db")

    joins = [f"SELECT a.id, b.id FROM {name} a JOIN {name} b USING (name)" for name in ("users", "logins")]
    scans = [
        f"SELECT {it} FROM {name}" for it in ("id", "group_concat(id)") for name in ("users", "logins", "ids")
    ]
    scans += ["SELECT a.id, b.id FROM logins a, users b", "SELECT id FROM logins WHERE id + 0 > 3 LIMIT 2"]
    joins += [f"SELECT a.id, b.id FROM staff a {join} staff b USING (name)" for join in ("JOIN", "LEFT JOIN")]
    joins += ["SELECT a.id, b.id, (SELECT count(*) FROM logins) FROM logins a JOIN logins b USING (name)"]
    await twins.assert_same_answers(mount, build, [*joins, *scans], count=0)
    async with mount(url=build(twins.rows(0)), hide_columns=["*.email"], writable=True) as db:
        await db.call("execute", sql="INSERT INTO picked SELECT id FROM logins LIMIT 3")
        assert await db.rows("SELECT * FROM picked") == [[1], [2], [3]]
        assert await db.rows("SELECT id FROM ids LIMIT 3") == [[1], [2], [3]]
        for sql in joins:
            assert "SEARCH" in str(await db.call("explain", sql=sql))


async def test_a_row_estimate_does_not_follow_the_size_of_hidden_values(mount, database):
    schemas = []
    for size in (1, 900_000):
        script = f"""
            CREATE TABLE users (id INTEGER PRIMARY KEY, email);
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 10000)
            INSERT INTO users SELECT i * 5, iif(i = 1, zeroblob({size}), NULL) FROM n
        """
        async with mount(url=database(script, f"{size}.db"), hide_columns=["*.email"]) as db:
            schemas.append([await db.schema(), await db.call("describe_table", table="users")])
    assert schemas[0] == schemas[1]
