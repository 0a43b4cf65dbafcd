"""What a database declares about its columns reaches a model, on each engine."""

from regleta_sql.domain.outline import outline
from regleta_sql.domain.schema import Column, Dialect, Schema, Table

SQLITE = """
    CREATE TABLE teams (id INTEGER PRIMARY KEY);
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        "check" TEXT COLLATE nocase CHECK ("check" IN ('a,  b', ')', '--') /* ( */), -- Its state
        code TEXT DEFAULT 'AS (1)' CHECK (CAST(code AS INT) > 0 OR code = 'x' COLLATE NOCASE),
        next INT GENERATED ALWAYS AS (id + 1) STORED,
        team REFERENCES teams ON DELETE CASCADE ON UPDATE SET NULL,
        CONSTRAINT apart CHECK(team<>id)
    );
    CREATE UNIQUE INDEX one_open ON jobs (team, substr(code, 1, 2) DESC) WHERE team > 0;
    CREATE VIEW crews /* Those with work */ AS SELECT team FROM jobs;
"""
POSTGRES = """
    CREATE TYPE mood AS ENUM ('sad', 'it''s fine'); COMMENT ON TYPE mood IS 'As reported';
    CREATE DOMAIN moods AS mood[] CHECK (cardinality(VALUE) < 3);
    CREATE DOMAIN cents AS int DEFAULT 5 CHECK (VALUE > 0); COMMENT ON DOMAIN cents IS 'Of a euro';
    CREATE DOMAIN fee AS cents CHECK (VALUE < 99);
    CREATE TYPE tip AS (amount cents, mood mood); COMMENT ON COLUMN tip.amount IS 'Net';
    CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE teams (id int PRIMARY KEY, motto text);
    CREATE TABLE jobs (
        id int GENERATED ALWAYS AS IDENTITY, moods moods, fee fee, tips tip[], code text COLLATE loose,
        team int REFERENCES teams ON DELETE CASCADE CHECK (team > 0), bonus int,
        pay int GENERATED ALWAYS AS (bonus + 1) STORED, CHECK (bonus < team)
    );
    CREATE UNIQUE INDEX one_open ON jobs (team) WHERE bonus > 0;
    CREATE ROLE declared LOGIN PASSWORD 'x'; GRANT SELECT (id, team, pay) ON jobs TO declared;
"""
MARIADB = r"""
    CREATE DATABASE declared; USE declared;
    CREATE TABLE teams (id INT PRIMARY KEY);
    CREATE TABLE jobs (
        id INT PRIMARY KEY AUTO_INCREMENT, mood ENUM('it''s', 'a\\b,c') COLLATE utf8mb4_bin,
        days SET('mon', 'tue'), code TEXT COLLATE utf8mb4_general_ci COMMENT 'CHECK (no)' CHECK (code <> ')'),
        team INT, bonus INT, pay INT AS (bonus + 1), seen TIMESTAMP NULL ON UPDATE now(),
        FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE, CHECK (bonus < 9)
    );
    CREATE USER declared_all, declared_some;
    GRANT SELECT ON jobs TO declared_all; GRANT SELECT (id, pay) ON jobs TO declared_some;
"""


async def jobs(db):
    """Its description, its columns by name, and the schema's text."""
    table, text = await db.call("describe_table", table="jobs"), await db.schema()
    assert text.partition("jobs")[2].partition(");")[0] in await db.ask("jobs")
    return table, {column["name"]: column for column in table["columns"]}, text


async def test_sqlite(mount, database):
    async with mount(url=database(SQLITE)) as db:
        table, columns, text = await jobs(db)
    assert table["checks"] == [
        """"check" IN ('a,  b', ')', '--')""",
        "CAST(code AS INT) > 0 OR code = 'x' COLLATE NOCASE",
        "team<>id",
    ]
    assert columns["check"]["case_insensitive_collation"] == "NOCASE"
    assert columns["code"] == {"name": "code", "type": "TEXT", "nullable": True, "default": "'AS (1)'"}
    assert (columns["id"]["identity"], columns["next"]["generated"]) == ("AUTOINCREMENT", "id + 1")
    assert table["indexes"] == [
        {"name": "one_open", "columns": ["team", "substr(code, 1, 2)"], "unique": False}
        | {"unique_where": "team > 0"}
    ]
    for line in (
        '"check" TEXT, -- ( Its state; ignores case',
        "GENERATED ALWAYS AS (id + 1),",
        '("id") ON DELETE CASCADE ON UPDATE SET NULL,',
        "CHECK (team<>id)",
        'UNIQUE INDEX "one_open" ON "jobs" ("team", substr(code, 1, 2)) WHERE team > 0;',
        'VIEW "crews" ( -- Those with work',
    ):
        assert line in text


async def test_postgres(mount, postgres):
    async with mount(url=postgres.create(POSTGRES, "declared")) as db:
        table, columns, text = await jobs(db)
    assert columns["moods"]["values"] == ["sad", "it's fine"]
    assert columns["moods"]["details"] == "moods is mood[] CHECK (cardinality(VALUE) < 3); As reported"
    cents = "cents is integer CHECK (VALUE > 0); Of a euro"
    assert columns["fee"]["details"] == f"fee is cents CHECK (VALUE::integer < 99); {cents}"
    assert columns["fee"]["default"] == "5"
    assert f"(amount cents [Net; {cents}], mood mood [one of 'sad', 'it''s fine'; As reported])" in text
    assert columns["code"]["case_insensitive_collation"] == "loose"
    assert columns["id"]["identity"] == "GENERATED ALWAYS AS IDENTITY"
    assert columns["pay"]["generated"] == "bonus + 1"
    assert sorted(table["checks"]) == ["bonus < team", "team > 0"]
    assert table["foreign_keys"][0]["on_delete"] == "CASCADE"
    assert table["indexes"][0]["unique_where"] == "bonus > 0"
    async with mount(url=postgres.url("declared", "declared:x")) as db:
        text = await db.schema()
    assert "CHECK (team > 0)" in text
    assert "bonus" not in text


async def test_mariadb_for_a_user_who_may_only_select(mount, mariadb, request):
    mariadb.run(MARIADB)
    request.addfinalizer(lambda: mariadb.run("DROP DATABASE declared; DROP USER declared_all, declared_some"))
    async with mount(url=mariadb.url("declared", "declared_all")) as db:
        table, columns, _ = await jobs(db)
    assert (columns["mood"]["values"], columns["days"]["values"]) == (["it's", "a\\b,c"], ["mon", "tue"])
    assert "case_insensitive_collation" not in columns["mood"]
    assert columns["code"]["case_insensitive_collation"] == "utf8mb4_general_ci"
    assert (columns["id"]["identity"], columns["pay"]["generated"]) == ("AUTO_INCREMENT", "`bonus` + 1")
    assert columns["seen"]["details"] == "on update current_timestamp()"
    assert table["checks"] == ["`code` <> ')'", "`bonus` < 9"]
    assert table["foreign_keys"][0]["on_delete"] == "CASCADE"
    async with mount(url=mariadb.url("declared", "declared_some")) as db:
        text = await db.schema()
    assert "`pay`" in text
    assert "bonus" not in text


async def test_no_comment_names_a_hidden_table(mount, build, request):
    engine = request.node.callspec.params["build"]
    script = {
        "sqlite": "CREATE TABLE t (a INT, -- See wages\n b INT -- In euros\n)",
        "postgres": "CREATE TYPE slip AS (w wages); CREATE TABLE t (a slip, b int); "
        "COMMENT ON TABLE t IS 'See wages'; COMMENT ON COLUMN t.b IS 'In euros'",
        "mariadb": "CREATE TABLE t (a INT COMMENT 'See wages', b INT COMMENT 'In euros')",
    }[engine]
    async with mount(url=build(f"CREATE TABLE wages (n INT); {script}"), hide=["wages"]) as db:
        text = await db.schema()
    assert "In euros" in text
    assert "wages" not in text


async def test_no_declaration_names_a_hidden_column(mount, database):
    script = """
        CREATE TABLE staff (id INT CHECK (id > 0), wage INT CHECK (wage > id), net AS ("Wage" - 1));
        CREATE UNIQUE INDEX paid ON staff (id) WHERE wage > 0; CREATE INDEX rough ON staff (wage / 10);
        CREATE VIEW ids /* Without the wage */ AS SELECT id FROM staff;
    """
    async with mount(url=database(script), hide_columns=["staff.wage"]) as db:
        text = await db.schema() + str(await db.call("describe_table", table="staff"))
    assert "CHECK (id > 0)" in text
    assert "wage" not in text.lower()


def test_a_long_enum_is_cut_between_members_and_says_so():
    column = Column("code", "code", True, values=tuple(f"v{number:04}" for number in range(5000)))
    text = outline(Schema(Dialect("SQL"), (Table("t", "table", (column,)),)), {})
    assert "'v0221' and 4778 more\n" in text
