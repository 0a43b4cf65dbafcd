"""Saved queries: typed tools, checked at start, that an agent may be allowed alone."""

import json

import pytest
from mcp import MCPError

from regleta import RegletaError
from regleta_sql.adapters.urls import open_database
from regleta_sql.application.catalogue import Access
from regleta_sql.application.database import Health
from regleta_sql.application.saved import SavedQueries
from regleta_sql.application.statements import Statements
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits
from regleta_sql.domain.saved import SavedQuery, validate
from regleta_sql.domain.schema import Dialect, Hidden

SALES = """
    CREATE TABLE sales (id INTEGER, city VARCHAR(20), amount FLOAT, paid BOOLEAN, sold DATE);
    INSERT INTO sales VALUES (1, 'Lima', 2.5, TRUE, '2024-01-09'), (2, 'O''Higgins', 9, FALSE, '2024-01-10');
    CREATE TABLE wages (amount INTEGER)
"""
FIND = {
    "description": "Finds sales.",
    "sql": """SELECT id, ':no' AS note FROM sales -- nor :this; DELETE
        WHERE city = :schema AND amount > :least AND paid = :paid AND sold >= :from LIMIT :most;""",
    "params": {"schema": "string", "least": "number", "paid": "boolean", "from": "date", "most": "integer"},
}
ARGUMENTS = {"schema": "O'Higgins", "least": 3, "paid": False, "from": "2024-01-10", "most": 5}


async def test_it_answers_like_query_with_each_type_bound(mount, build):
    async with mount(url=build(SALES), writable=True, queries={"find": FIND}) as db:
        assert await db.call("find", **ARGUMENTS) == await db.query("SELECT 2 AS id, ':no' AS note")
        for change in ({"schema": "' OR ''='"}, {"least": 9.5}, {"paid": True}, {"from": "2024-01-11"}):
            assert (await db.call("find", **ARGUMENTS | change))["rows"] == []


async def test_a_date_is_one_wherever_it_stands(mount, postgres):
    eve = {"sql": "SELECT :day - 1, extract(year FROM :day)::int", "params": {"day": "date"}}
    async with mount(url=postgres.url("postgres"), queries={"eve": eve}) as db:
        assert (await db.call("eve", day="2024-03-01"))["rows"] == [["2024-02-29", 2024]]


async def test_the_tool_is_typed_and_converts_nothing(mount, database):
    wrong = {
        "schema": [7, None, ["a"]],
        "least": ["3", True],
        "paid": [0, "true"],
        "from": ["2024-1-9", "20240109", "2024-02-30", "2024-01-09T00:00:00", 0],
        "most": ["5", 1.5, True, 2**63],
        "other": [1],
    }
    async with mount(url=database(SALES), queries={"find": FIND}) as db:
        tools = {tool.name: tool for tool in (await db.client.list_tools()).tools}
        find = tools["db_find"]
        assert find.annotations.read_only_hint
        assert (find.description, find.output_schema) == ("Finds sales.", tools["db_query"].output_schema)
        assert find.input_schema["required"] == list(ARGUMENTS)
        assert find.input_schema["properties"] == {
            name: {"type": "string", "format": "date"} if kind == "date" else {"type": kind}
            for name, kind in FIND["params"].items()
        }
        for name, values in wrong.items():
            for value in values:
                refusal = await db.refusal("find", **ARGUMENTS | {name: value})
                assert "Wrong arguments" in refusal
                assert name in refusal


@pytest.mark.parametrize(
    ("name", "sql", "parameters", "cause"),
    [
        ("top sales", "SELECT 1", {}, "A tool's name"),
        ("Query", "SELECT 1", {}, "is taken"),
        ("FIRST", "SELECT 1", {}, "is taken"),
        ("a", "SELECT :year", {}, ":year, which params does not declare"),
        ("a", "SELECT ':year' /* :year */", {"year": "integer"}, "has no :year"),
        ("a", "SELECT 1; SELECT 2", {}, "several statements"),
        ("a", "-- nothing", {}, "read-only"),
        ("a", "DROP TABLE sales", {}, "read-only"),
        ("a", "WITH gone AS (DELETE FROM sales RETURNING id) SELECT * FROM gone", {}, "DELETE writes"),
        ("a", "WITH one AS (SELECT 1) UPDATE sales SET id = (SELECT * FROM one)", {}, "UPDATE writes"),
        ("a", "SELECT * INTO copy FROM sales", {}, "INTO writes"),
        ("a", "SELECT nextval('ids')", {}, "NEXTVAL writes"),
    ],
)
def test_a_mistake_is_named_without_a_database(name, sql, parameters, cause):
    queries = [SavedQuery("first", "SELECT 1", "", {}), SavedQuery(name, sql, "", parameters)]
    with pytest.raises(SqlError, match=f"^Saved query '{name}': .*{cause}"):
        validate(queries, Dialect("PostgreSQL"))


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        (Dialect("SQLite 3"), r"SELECT [a;:b], '\', t.update, replace(a, ';', '') FROM t WHERE a = :x"),
        (Dialect("PostgreSQL"), r"(SELECT $a$;:b$a$, E'\';:c', a[1:n], a #> b, :x::int AS delete)"),
        (Dialect("MySQL", "`"), "SELECT 'it\\'s :b;', `into`, 1--:x # :c;"),
    ],
)
def test_each_dialects_quotes_and_comments_are_skipped(dialect, sql):
    validate([SavedQuery("a", sql, "", {"x": "integer"})], dialect)
    with pytest.raises(SqlError, match="uses :x,"):
        validate([SavedQuery("a", sql, "", {})], dialect)


async def test_what_the_database_refuses_fails_the_mount_and_nothing_runs(mount, build):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    sql = {
        "endless": endless,
        "a": "SELECT * FROM sale",
        "b": "SELECT cty FROM sales",
        "c": "SELECT * FROM wages",
    }
    with pytest.raises(RegletaError, match=r"'a': .*'sale'.*'b': .*'cty'.*'c': .*'wages'") as failure:
        async with mount(url=build(SALES), hide=["wages"], queries={k: {"sql": v} for k, v in sql.items()}):
            pass
    assert "endless" not in str(failure.value)


async def test_a_write_fails_the_mount_of_a_writable_database(mount, database):
    with pytest.raises(RegletaError, match="Saved query 'wipe': It must be a read-only"):
        async with mount(url=database(SALES), writable=True, queries={"wipe": {"sql": "DELETE FROM sales"}}):
            pass


async def test_a_database_that_was_down_is_checked_when_it_comes_back(postgres, tmp_path):
    url = postgres.url("saved_late")
    database = open_database(url, tmp_path, Hidden(), writable=False)
    statements = Statements(database, None, Health(database, Hidden()), Access(None), Limits(1, 5))
    saved = SavedQueries([SavedQuery("all", "TABLE later", "", {})], statements, "db")
    with pytest.raises(SqlError, match="cannot be reached"):
        await saved.check()
    postgres.create(SALES, "saved_late")
    with pytest.raises(SqlError, match="Saved query 'all': There is no table 'later'"):
        await saved.check()
    postgres.run(url, "CREATE TABLE later (id int)")
    await saved.check()
    await database.close()


PICK = {"sql": "SELECT json_extract('{}', city) FROM sales WHERE id = :id", "params": {"id": "integer"}}


async def test_an_agent_with_it_alone_learns_nothing_else(mount, database, caplog):
    async with mount({"allow": ["db_pick"]}, url=database(SALES), queries={"pick": PICK}) as db:
        [tool] = (await db.client.list_tools()).tools
        assert (await db.client.list_resources()).resources == []
        assert (await db.client.list_prompts()).prompts == []
        assert (await db.call("pick", id=3))["rows"] == []
        with pytest.raises(MCPError):
            await db.schema()
        told = json.dumps([db.client.instructions, tool.model_dump(), await db.refusal("pick", id=1)])
    assert not any(word in told for word in ("Lima", "sales", "city", "SQLite", "list_tables")), told
    assert "Lima" in caplog.text


@pytest.mark.parametrize(
    "policy", [{}, {"deny": ["db_query"]}, {"approve": ["db_query"]}, {"deny": ["schema://db/main"]}]
)
async def test_rules_on_the_rest_withhold_only_the_cause_of_a_failure(mount, database, policy):
    async with mount(policy, url=database(SALES), queries={"find": FIND, "pick": PICK}) as db:
        assert (await db.call("find", **ARGUMENTS))["rows"] == [[2, ":no"]]
        assert ("Lima" in await db.refusal("pick", id=1)) == (not policy)


async def test_a_hidden_column_fails_the_start_even_if_health_checks_have_no_time(
    mount, database, monkeypatch
):
    monkeypatch.setattr("regleta_sql.application.saved._CHECK_SECONDS", 0)
    with pytest.raises(RegletaError, match=r"Saved query 'find': .*amount"):
        async with mount(url=database(SALES), hide_columns=["sales.amount"], queries={"find": FIND}):
            pass


async def test_it_runs_and_is_checked_on_a_file(mount, tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("id,city,amount,paid,sold\n1,Lima,2.5,true,2024-01-09\n2,O'Higgins,9,false,2024-01-10\n")
    async with mount(url=path, queries={"find": FIND}) as db:
        assert (await db.call("find", **ARGUMENTS))["rows"] == [[2, ":no"]]
        assert (await db.call("find", **ARGUMENTS | {"from": "2024-01-11"}))["rows"] == []
    with pytest.raises(RegletaError, match=r"Saved query 'find': .*amount"):
        async with mount(url=path, hide_columns=["sales.amount"], queries={"find": FIND}):
            pass
