"""The second layer: it refuses what a read-only transaction lets through.

It reads only the statement, so what a function or a view does inside is for the role's grants to limit.
"""

import re

from regleta_sql.adapters.postgres.statements import Statement, Token, split
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Params

READ_ONLY = (
    "Refused: this call is read-only. Send one SELECT, WITH, VALUES, TABLE, SHOW or EXPLAIN statement "
    "that writes nothing and locks no rows."
)
QUERIES = frozenset({"select", "with", "values", "table"})
CHANGES = frozenset({"insert", "update", "delete", "merge"})

_MAINTENANCE = frozenset({"truncate", "comment", "refresh", "analyze", "reindex", "call"})
_DEFINITION = re.compile(
    r"(create|alter|drop) ((or replace|temp|temporary|unlogged|unique|recursive|materialized|constraint) )*"
    r"(table|index|view|sequence|type|domain|schema|trigger|statistics) "
)
_EXPLAIN = re.compile(r"explain (\( (?!select|with|values|table|\()[^)]*\) |(analy[sz]e )?(verbose )?)(\( )*")
_REFUSED_FUNCTIONS = {
    "reaches the server's files": re.compile(
        r"pg_(read_(binary_)?file\w*|stat_file|ls_\w+|file_(read|write|length|rename|unlink|sync)|logdir_ls"
        r"|current_logfile|show_all_file_settings|hba_file_rules|ident_file_mappings|get_wal_(record|block)\w+)"
        r"|lo_(import|export)|get_raw_page|bt_page_items|autoprewarm_\w+"
    ),
    "writes a large object": re.compile(r"lo_(create?|unlink|put|from_bytea|truncate(64)?)|lowrite"),
    "takes a lock": re.compile(r"pg_(try_)?advisory_\w+"),
    "signals other sessions": re.compile(
        r"pg_((cancel|terminate)_backend|notify|reload_conf|rotate_logfile\w*|log_\w+_(contexts|snapshot))"
    ),
    "reaches another server or program": re.compile(r"dblink(_\w+)?|http_(get|post|put|patch|delete|head)"),
    "changes a setting": re.compile(r"set_config|setseed|set_limit"),
    "changes the server's state": re.compile(
        r"pg_(promote|switch_wal|(start|stop)_backup|backup_(start|stop)|wal_replay_(pause|resume)|prewarm"
        r"|create_restore_point|\w+_replication_slots?|replication_(origin_\w+|slot_advance)|logical_\w+"
        r"|stat_(statements_)?reset\w*|(restore|clear)_\w+_stats|import_system_collations|export_snapshot"
        r"|truncate_visibility_map|nextoid)|heap_force_\w+|brin_(de)?summarize_\w+|gin_clean_pending_list"
    ),
    "reads tables that the statement does not name": re.compile(
        r"(cursor|table|schema|database)_to_xml\w*|connectby|xpath_table"
    ),
}
# These run SQL that they are given as text. The value says which of their arguments hold it.
_SQL_ARGUMENTS = {
    **dict.fromkeys(("query_to_xml", "query_to_xmlschema", "query_to_xml_and_xmlschema", "ts_stat"), (0,)),
    **dict.fromkeys(("crosstab", "crosstab2", "crosstab3", "crosstab4"), (0, 1)),
    "ts_rewrite": (1,),
}
_PRIVATE_VIEWS = frozenset(
    {"pg_file_settings", "pg_hba_file_rules", "pg_ident_file_mappings"}
    | {"pg_authid", "pg_shadow", "pg_user_mapping", "pg_user_mappings", "user_mapping_options"}
    | {"_pg_user_mappings", "pg_subscription"}
)
_VALUE_SOURCES = frozenset(
    {"pg_stats", "pg_stats_ext", "pg_stats_ext_exprs", "pg_statistic", "pg_statistic_ext_data", "pg_toast"}
    | {"pg_stat_activity", "pg_stat_get_activity", "pg_stat_get_backend_activity", "pg_stat_statements"}
)


class Guard:
    """Turns a call's text into statements that may run, or raises SqlError."""

    def __init__(self, *, hiding: bool, writable: bool) -> None:
        self._hiding = hiding
        self._explainable = QUERIES | CHANGES if writable else QUERIES

    def reading(self, sql: str, params: Params, *, nested: bool = False) -> Statement:
        statement = _only(split(sql, params))
        words = _words(statement)
        explained = _EXPLAIN.match(words)
        verb = words[explained.end() :].partition(" ")[0] if explained else statement.verb
        # EXPLAIN ANALYZE SELECT ... INTO creates its table even in a read-only transaction.
        if verb not in QUERIES | {"show"} or (explained and " into " in words):
            raise SqlError(READ_ONLY)
        self._check_names(statement.tokens, nested=nested)
        return statement

    def explaining(self, sql: str, params: Params, may_see_rows: bool) -> Statement:
        statement = _only(split(sql, params))
        if statement.verb not in self._explainable:
            verbs = ", ".join(sorted(self._explainable)).upper()
            raise SqlError(f"Refused: send the statement without EXPLAIN, starting with one of {verbs}.")
        self._check_names(statement.tokens)
        # An estimate tells how often a value occurs.
        return statement.after("EXPLAIN (COSTS) " if may_see_rows else "EXPLAIN (COSTS OFF) ")

    def writing(self, sql: str, params: Params) -> list[Statement]:
        statements = split(sql, params)
        for statement in statements:
            words = _words(statement)
            if statement.verb not in QUERIES | CHANGES | _MAINTENANCE and not _DEFINITION.match(words):
                raise SqlError(
                    "Refused: execute changes rows, tables, views, indexes and types, in a transaction of "
                    "its own. BEGIN, COMMIT, SET, COPY, DO, roles, functions and extensions are not allowed."
                )
            if re.match(r"create schema .* grant ", words):
                raise SqlError("Refused: execute does not change grants.")
            if self._hiding and re.match(r"alter schema |(drop|truncate) .* cascade ", words):
                raise SqlError("Refused: this could reach tables that the statement does not name.")
            self._check_names(statement.tokens)
        return statements

    def _check_names(self, tokens: list[Token], *, nested: bool = False) -> None:
        for index, token in enumerate(tokens):
            name = token.name
            if name in _PRIVATE_VIEWS:
                raise SqlError(f"Refused: {name} shows the server's files or passwords.")
            if self._hiding and name in _VALUE_SOURCES:
                raise SqlError(f"Refused: {name} may show values that this mount does not serve.")
            called = index + 1 < len(tokens) and tokens[index + 1].bare == "("
            # PostgreSQL reads (x).f as f(x).
            if not name or not (called or tokens[index - 1].bare == "."):
                continue
            for reason, pattern in _REFUSED_FUNCTIONS.items():
                if pattern.fullmatch(name):
                    raise SqlError(f"Refused: {name[:100]}() {reason}.")
            if name in _SQL_ARGUMENTS:
                if self._hiding or nested or not called:
                    raise SqlError(f"Refused: {name}() runs SQL from text. Send that SQL by itself.")
                self._check_sql_arguments(name, tokens, index + 2)

    def _check_sql_arguments(self, function: str, tokens: list[Token], first: int) -> None:
        for position in range(max(_SQL_ARGUMENTS[function]) + 1):
            pair = tokens[first + 2 * position : first + 2 * position + 2]
            if len(pair) < 2 or pair[0].literal is None or pair[1].bare not in (",", ")"):
                raise SqlError(f"Refused: {function}() runs SQL from text, so give it plain strings only.")
            if position in _SQL_ARGUMENTS[function]:
                self.reading(pair[0].literal, None, nested=True)
            if pair[1].bare == ")":
                return


def _only(statements: list[Statement]) -> Statement:
    if len(statements) > 1:
        raise SqlError("Refused: send one statement at a time.")
    return statements[0]


def _words(statement: Statement) -> str:
    """Keywords and symbols, each followed by a space, with `?` for whatever is quoted."""
    return "".join(f"{token.bare or '?'} " for token in statement.tokens)
