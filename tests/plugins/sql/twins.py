"""Two databases that differ only in hidden values must give the same answers, on any engine.

The data is fictional.
"""

import random

HIDE_COLUMNS = ["staff.salary", "*.email"]
TABLES = """
    CREATE TABLE teams (id INTEGER PRIMARY KEY, title VARCHAR(20), email VARCHAR(40));
    CREATE TABLE staff (
        id INTEGER PRIMARY KEY, name VARCHAR(20), team INTEGER, salary INTEGER, email VARCHAR(40)
    );
    CREATE INDEX by_salary ON staff (salary, name);
    CREATE INDEX by_team ON staff (team, email);
    CREATE VIEW payroll AS SELECT name, salary * 12 AS yearly FROM staff;
    CREATE VIEW roster AS SELECT name, team FROM staff;
"""
SERVED = ["SELECT name FROM staff", "SELECT count(*) FROM staff", "SELECT id, title FROM teams"]
SOURCES = [
    "staff",
    "staff AS s",
    "roster",
    "payroll",
    "(SELECT * FROM staff) AS s",
    "staff NATURAL JOIN (SELECT 3 AS salary) AS guess",
    "staff JOIN (SELECT 3 AS salary) AS guess USING (salary)",
    "staff JOIN teams USING (email)",
    "staff JOIN teams ON teams.id = staff.team",
]
OUTPUTS = ["*", "name", "name", "name, team", "count(*)", "DISTINCT name", "max(salary)", "s", "yearly"]
ENDINGS = [
    *["", "", "LIMIT 3", "WHERE team = 1", "WHERE name > 'b'", "GROUP BY name", "ORDER BY team"],
    *["ORDER BY 4", "ORDER BY salary", "WHERE salary > 3", "WHERE email LIKE '1%'"],
    "WHERE abs(-9223372036854775807 - salary % 2) > 0",
]


def rows(seed):
    """The seed decides the hidden values alone."""
    shown, hidden = random.Random(0), random.Random(seed)

    def email():
        return f"{hidden.randrange(6)}@example.com"

    return {
        "teams": [{"id": n, "title": f"team {n}", "email": email()} for n in range(3)],
        "staff": [
            {"id": n, "name": shown.choice("abcdefgh"), "team": shown.randrange(3)}
            | {"salary": hidden.randrange(1, 7), "email": email()}
            for n in range(25)
        ],
    }


def script(tables):
    """SQL that every engine takes."""
    inserts = [
        f"INSERT INTO {name} VALUES {', '.join(repr(tuple(row.values())) for row in content)}"
        for name, content in tables.items()
    ]
    return TABLES + ";".join(inserts)


def statements(count):
    pick = random.Random(22).choice
    return [f"SELECT {pick(OUTPUTS)} FROM {pick(SOURCES)} {pick(ENDINGS)}" for _ in range(count)]


async def assert_same_answers(mount, build, extra=(), count=60, hide_columns=HIDE_COLUMNS):
    """`build(rows)` gives a database's URL, and `extra` holds the engine's own statements."""
    calls = [("query", {"sql": sql}) for sql in [*SERVED, *statements(count), *extra]]
    calls += [("explain", {"sql": sql}) for sql in SERVED]
    calls += [("describe_table", {"table": "staff"}), ("list_tables", {"search": "salary"})]
    answers = []
    for seed in (1, 2):
        async with mount(url=build(rows(seed)), hide_columns=hide_columns) as db:
            results = [await db.client.call_tool(f"db_{tool}", arguments) for tool, arguments in calls]
            assert not any(result.is_error for result in results[: len(SERVED)]), results[: len(SERVED)]
            answers.append([*(result.content[0].text for result in results), await db.schema()])
    for call, first, second in zip([*calls, "schema"], *answers, strict=True):
        assert first == second, (call, first, second)
