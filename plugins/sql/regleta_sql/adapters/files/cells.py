"""Decides from every row what type a column of text has, and writes the SQL that converts it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from duckdb import DuckDBPyConnection

_SAMPLE = 200
_IN_UTC = "In UTC."
_MISSING = (
    *("NULL", "null", "None", "N/A", "n/a", "NA", "NaN", "nan", "-", "\u2013", "\u2014", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
_IS_MISSING = "{0} IN ('" + "', '".join(_MISSING) + "')"

# Python and DuckDB both run these patterns, so they keep to what both understand.
_SPACES = " \u00a0\u202f"
_UNIT = r"(?:[A-Z]{0,2}\$|[€£¥₹%]|USD|EUR|GBP|CHF|JPY|CAD|AUD|MXN|BRL|INR|CNY|SEK|NOK|DKK|PLN)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_TIME = rf"(?:[ T]{_CLOCK}| \d\d?:\d\d(?::\d\d)? [AaPp][Mm])?"
_ISO = r"\d{4}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
_YEAR_LAST = r"(\d\d?)[./-](\d\d?)[./-](\d{4})"
_VERSION = r"\d\d?\.(?:0|[1-9]\d?)"
_NAMED_MONTH = r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4}"
_NAMED_FORMATS = "['%d %b %Y', '%d %B %Y', '%d-%b-%Y', '%d-%B-%Y', '%b %d, %Y', '%B %d, %Y']"


@dataclass(frozen=True)
class _Reading:
    """One way to read a cell. In its SQL, `{0}` is the cell, and a cell that it cannot read is NULL."""

    type: str
    pattern: str
    sql: str
    convention: str = ""
    """What a file must settle, where another reading fits the same cells."""
    note: str = ""


def _amount(point: str, grouping: str, convention: str) -> _Reading:
    marks = grouping + _SPACES + "\u2019" + r"\x27"  # The last two are apostrophes, as in Switzerland.
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+"
    if point == ".":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Lakhs and crores.
    number = rf"(?:(?:{whole})(?:[{point}]\d+)?|[{point}]\d+)"
    gap, minus = f"[{_SPACES}]*", "[-\u2212]"
    amount = f"(?:(?:{_UNIT}{gap})?{number}|{number}{gap}{_UNIT})"
    pattern = rf"(?:{minus}|\+)?{amount}|{_UNIT}{gap}{minus}{number}|\({amount}\)|{number}-"
    digits = f"replace(regexp_replace({{0}}, '[^0-9{point}]', '', 'g'), ',', '.')"
    sign = "CASE WHEN regexp_matches({0}, '[-\u2212(]') THEN '-' ELSE '' END"
    return _Reading("DECIMAL", pattern, f"{sign} || {digits}", convention)


def _timestamp(text: str) -> str:
    return (
        f"CASE WHEN {{0}} ILIKE '%m' THEN try_strptime({text}, ['%Y-%m-%d %I:%M %p', '%Y-%m-%d %I:%M:%S %p'])"
        f" ELSE try_cast({text} AS TIMESTAMP) END"
    )


def _year_last(order: str, convention: str) -> _Reading:
    text = rf"regexp_replace({{0}}, '^(\d\d?)[./-](\d\d?)[./-](\d+)', '{order}')"
    return _Reading("TIMESTAMP", f"(?:{_YEAR_LAST}|{_ISO}){_TIME}", _timestamp(text), convention)


# The first that fits wins, unless it has a convention: then its rival, which follows it, is tried too.
_READINGS = (
    _Reading("BOOLEAN", "(?i:true|false)", "try_cast({0} AS BOOLEAN)"),
    _Reading("DECIMAL", r"-?(?:0|[1-9]\d*)", "{0}"),
    _amount(".", ",", "decimal point"),
    _amount(",", ".", "decimal comma"),
    _Reading(
        "DOUBLE",
        r"-?(?:0|[1-9]\d{0,14})(?:\.\d+(?:[eE][-+]?\d\d?)?|[eE][-+]\d\d?)?",
        "try_cast({0} AS DOUBLE)",
    ),
    _Reading("TIMESTAMP", _ISO + _TIME, _timestamp(r"regexp_replace({0}, '^(\d+)\.(\d+)\.', '\1-\2-')")),
    _year_last(r"\3-\2-\1", "day first"),
    _year_last(r"\3-\1-\2", "month first"),
    _Reading("TIMESTAMP", _NAMED_MONTH, f"try_strptime({{0}}, {_NAMED_FORMATS})"),
    _Reading(
        "TIMESTAMP",
        rf"\d{{4}}-\d\d-\d\d[ T]{_CLOCK}(?:Z|[-+]\d\d(?::?\d\d)?)",
        "timezone('UTC', try_cast({0} AS TIMESTAMPTZ))",
        note=_IN_UTC,
    ),
    _Reading("TIME", r"\d\d:\d\d|\d\d?:\d\d:\d\d(?:\.\d{1,6})?", "try_cast({0} AS TIME)"),
)
_AMBIGUOUS = {
    "DECIMAL": "nothing in the file settles whether its point or comma marks decimals or thousands",
    "TIMESTAMP": "nothing in the file settles whether the day or the month comes first",
}
_TELLTALES = (
    (r"0\d+", "some values have leading zeros, as codes do"),
    (r"\d\d?[./-](?:\d\d?|[A-Za-z]{3})[./-]\d\d(?: .*)?", "its dates have two-digit years"),
)


@dataclass(frozen=True)
class Conversion:
    sql: str
    comment: str = ""
    is_number: bool = False


def conversions(
    connection: DuckDBPyConnection, source: str, columns: Sequence[str], stored_numbers: Collection[str]
) -> list[Conversion]:
    """For these text columns of `source`. One that fits two conventions follows the others, if they agree."""
    texts = [_TextColumn(connection, source, name, name in stored_numbers) for name in columns]
    settled = {
        text.readings[0].convention for text in texts if len(text.readings) == 1 and not text.stored_numbers
    }
    return [text.conversion(settled) for text in texts]


class _TextColumn:
    def __init__(self, connection: DuckDBPyConnection, source: str, name: str, stored_numbers: bool) -> None:
        self._connection = connection
        self._source = source
        self._name = name
        self.stored_numbers = stored_numbers
        self._values = f"SELECT {name} AS v FROM {source} WHERE NOT {_IS_MISSING.format(name)}"
        self._distinct = f"SELECT DISTINCT v FROM ({self._values})"
        self._sample = [row[0] for row in connection.execute(f"{self._values} LIMIT {_SAMPLE}").fetchall()]
        self.readings = self._fitting() if self._sample else []

    def _ask(self, aggregates: str) -> tuple[Any, ...]:
        return self._connection.execute(f"SELECT {aggregates} FROM ({self._distinct})").fetchall()[0]

    def _share(self, pattern: str) -> float:
        return sum(bool(re.fullmatch(pattern, value)) for value in self._sample) / len(self._sample)

    def _fitting(self) -> list[_Reading]:
        found: list[_Reading] = []
        for reading in _READINGS:
            if found and not (found[0].convention and reading.convention and reading.type == found[0].type):
                break
            if self.stored_numbers and reading.convention == "decimal comma":
                continue
            # The sample only rules readings out, which spares most of them a pass over all rows.
            if self._share(reading.pattern) == 1:
                # Parsing a date is slow, and dates repeat.
                values = self._values if reading.type == "DECIMAL" else self._distinct
                fits = f"SELECT bool_and({_fits(reading)}) FROM ({values})"
                if self._connection.execute(fits).fetchall()[0][0]:
                    found.append(reading)
        return found

    def conversion(self, settled: Collection[str]) -> Conversion:
        if not self.readings:
            return self._text(self._why_text() if self._sample else "")
        reading, *rivals = self.readings
        if rivals:
            chosen = [each for each in self.readings if each.convention in settled]
            if len(chosen) == 1:
                reading = replace(chosen[0], note=f"Read as other columns are: {chosen[0].convention}.")
            elif self._ask(f"bool_or(({reading.sql.format('v')}) != ({rivals[0].sql.format('v')}))")[0]:
                return self._text(_AMBIGUOUS[reading.type])
        if reading.type == "DECIMAL":
            return self._number(reading)
        if reading.type == "TIMESTAMP" and reading.note != _IN_UTC:
            (timed,) = self._ask(
                f"bool_or(CASE WHEN ':' IN v THEN ({reading.sql.format('v')})::TIME > '0:00' END)"
            )
            reading = reading if timed else replace(reading, type="DATE")
        return self._typed(reading)

    def _number(self, reading: _Reading) -> Conversion:
        # Amounts of one shape measure alike, and a million of them have few shapes.
        shapes = f"SELECT DISTINCT translate(v, '23456789', '11111111') AS v FROM ({self._values})"
        if not reading.convention:
            shapes = f"SELECT arg_max(v, length(ltrim(v, '-'))) AS v FROM ({self._values})"
        [(whole, scale, digits, units, bare, phones)] = self._connection.execute(
            "SELECT max(length(ltrim(split_part(n, '.', 1), '-'))), max(length(split_part(n, '.', 2))), "
            f"max(length(ltrim(n, '-0.'))), list(DISTINCT regexp_extract(v, '{_UNIT}')), "
            r"bool_or('%' NOT IN v), bool_or(regexp_full_match(v, '\+[\d ]{9,}')) "
            f"FROM (SELECT v, {reading.sql.format('v')} AS n FROM ({shapes}))"
        ).fetchall()
        units = list(filter(None, units))
        if len(units) > 1 or (units == ["%"] and bare):
            return self._text("it mixes currencies or units")
        if phones:
            return self._text("its values look like phone numbers")
        if scale and self._has_versions():
            return self._text("it has values like 1.1 and 1.10, which may be versions or sections")
        if whole + scale > 38 or (not scale and whole > 18):
            return self._text("its numbers are too long to keep every digit")
        if not scale:
            kind = "BIGINT"
        elif scale > 9 and digits <= 18:
            kind = "DOUBLE"  # Measurements: as decimals, their products would overflow.
        else:
            kind = f"DECIMAL({18 if whole + scale <= 18 else 38}, {scale})"
        note = f"In {units[0]}. {reading.note}".strip() if units else reading.note
        return self._typed(replace(reading, type=kind, note=note), True)

    def _has_versions(self) -> bool:
        """Whether all values could be versions, and two of them would become one number."""
        alike = f"bool_and(regexp_full_match(v, '{_VERSION}'))"
        merged = "count(v) > count(DISTINCT try_cast(v AS DOUBLE))"
        return self._share(_VERSION) == 1 and all(self._ask(f"{alike}, {merged}"))

    def _typed(self, reading: _Reading, is_number: bool = False) -> Conversion:
        missing = _IS_MISSING.format(self._name)
        [(count,)] = self._connection.execute(
            f"SELECT count(*) FROM {self._source} WHERE {missing}"
        ).fetchall()
        note = f" Cells with an error or a mark such as N/A, which are NULL: {count}." if count else ""
        sql = f"CASE WHEN NOT {missing} THEN try_cast({reading.sql.format(self._name)} AS {reading.type}) END"
        return Conversion(sql, (reading.note + note).strip(), is_number)

    def _text(self, reason: str) -> Conversion:
        return Conversion(self._name, f"Kept as text: {reason}." if reason else "")

    def _why_text(self) -> str:
        """Nothing for a column of words, which needs no excuse."""
        if self._share(r"(?s)[\[{].*[\]}]") == 1:
            return "it holds JSON, which ->> reads"
        nearest = max(_READINGS, key=lambda reading: self._share(reading.pattern))
        if self._share(nearest.pattern) < 0.5 and self._share(r"[\d\W]+|\d\d?-\w{3}-\d\d") < 0.5:
            return ""
        for pattern, reason in _TELLTALES:
            if self._ask(f"bool_or(regexp_full_match(v, '{pattern}'))")[0]:
                return reason
        if self._share(nearest.pattern) < 0.5:
            return ""
        kind = {"BOOLEAN": "true or false", "TIMESTAMP": "dates", "TIME": "times"}.get(
            nearest.type, "numbers"
        )
        return f"some values are {kind}, but others are not, or are written another way"


def _fits(reading: _Reading) -> str:
    matches = f"regexp_full_match(v, '{reading.pattern}')"
    return matches if reading.type == "DECIMAL" else f"{matches} AND ({reading.sql.format('v')}) IS NOT NULL"
