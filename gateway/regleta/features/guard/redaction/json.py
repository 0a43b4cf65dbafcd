"""Redacts texts, and the JSON inside them at any depth, so that it stays valid and keeps its layout.

Keys and values are unescaped and redacted like any other text, each under the name of its key or column. So a
result takes a few rounds of detection for each level of escaping, however many values it has. JSON that is no
whole `Document` is read token by token, as it may stand in prose or be cut short.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, repeat
from operator import contains, itemgetter

from regleta.features.guard.redaction.tables import (
    COLUMN_LISTS,
    GENERIC_KEYS,
    LONGEST_NAME,
    NAMING_KEYS,
    SHORTEST_NUMBER,
    Document,
    distinct_keys,
)

Field = tuple[str, str]
"""The name that a text stands under, or "", and the text."""
Span = tuple[int, int, str]
"""Where a value starts and ends, and its kind."""
FindAll = Callable[[Sequence[Field]], Sequence[Sequence[Span]]]

MAX_NESTING = 16
"""Of JSON in a string of JSON. Objects and arrays may nest to any depth."""

_BATCH = 2048
_MARK = re.compile(r"\[redacted: \w+\]")

_CHARACTERS = r'[^"\\\n]*+(?>\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\n]*+)*+'
_GAP = r"[\s,\[\]{}]*+"
_KEY = rf'"{_CHARACTERS}"'
# With no separator after it, a number may be the first group of a card or a phone.
_SCALAR = r"(?:-?\d++(?>\.\d++)?+(?>[eE][+-]?\d++)?+|true|false|null|NaN|-?Infinity)(?=\s*+[,\]}])"
_VALUE = rf'"{_CHARACTERS}(?:"(?!\s*+:)|\Z)|{_SCALAR}|(?=[\[{{])'
# Bounded, because no other thread runs during a match.
_ITEMS = re.compile(rf"(?:{_GAP}(?:{_KEY}\s*+:\s*+)?(?:{_VALUE})){{1,{_BATCH}}}+", re.ASCII)
# Takes apart what `_ITEMS` has matched, so it need check nothing.
_STRING = r'"[^"\\]*+(?>\\.[^"\\]*+)*+"?+'
_ITEM = re.compile(rf"({_GAP})(?:({_STRING})(\s*+:\s*+))?({_STRING}|[\w.+-]*+)", re.ASCII)
# A bracket that is no subscript, or a string with an escape.
_START = re.compile(rf'[\[{{"](?:(?<=")(?<!\\")(?=[^"\\\n]*+\\)|(?<!")(?<![\w\])].){_GAP})', re.ASCII)
_MAY_START = re.compile(r'[\[{"]').search
_ASSIGNED = re.compile(r"""(?<![\w.-])([\w.-]++)["']?\]?\s*+[:=]\s*+\Z""")

Item = tuple[str, str, str, str]
"""Punctuation, a key, its colon and a value, as written. Any of them may be empty."""


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"It has JSON inside strings of JSON more than {MAX_NESTING} levels deep.")


def mark(kind: str) -> str:
    return f"[redacted: {kind}]"


def redact_fields(all_fields: Sequence[Field], find_all: FindAll, depth: int = 0) -> dict[Field, str]:
    """What each field becomes, for those that change."""
    if depth > MAX_NESTING:
        raise TooDeep
    fields = dict.fromkeys(all_fields)
    candidates = [it for it in fields if _MAY_START(it[1])]
    documents = {it: document for it in candidates if (document := Document.of(it[1]))}
    mixed = {it: parts for it in candidates if it not in documents and (parts := _split(*it))}
    with_json = dict.fromkeys((*documents, *mixed))
    runs = [part for parts in mixed.values() for part in parts if isinstance(part, _Run)]
    prose = dict.fromkeys(part for parts in mixed.values() for part in parts if not isinstance(part, _Run))
    # Under a name such as "password" all of a text goes, whatever it holds. Its beginning tells.
    beginnings = {it: (it[0], it[1][:LONGEST_NAME]) for it in with_json if it[0]}
    # A private key may be a list of lines, which are only known together, and with those that repeat.
    together = any(map(contains, map(itemgetter(1), fields), repeat("PRIVATE KEY")))
    plain = [
        *filterfalse(with_json.__contains__, all_fields if together else fields),
        *prose,
        *beginnings.values(),
    ]
    found = dict(_redact_prose(plain, find_all, len(plain) + 1 if together else _BATCH))
    changed = {it: text for it, text in found.items() if it in fields and it not in with_json}
    if documents:
        changed.update(_redact_documents(documents, find_all, depth))
    tokens = _redact_tokens(runs, find_all, depth) if runs else {}
    for whole, parts in mixed.items() if found or tokens else ():
        text = "".join(it.written(tokens) if isinstance(it, _Run) else found.get(it, it[1]) for it in parts)
        if text != whole[1]:
            changed[whole] = text
    return changed | {
        it: found[start] for it, start in beginnings.items() if _MARK.fullmatch(found.get(start, ""))
    }


def _redact_documents(
    documents: Mapping[Field, Document], find_all: FindAll, depth: int
) -> Iterator[tuple[Field, str]]:
    inner: list[Field] = []

    def gather(name: str, texts: Iterable[str]) -> dict[str, str]:
        inner.extend(zip(repeat(name), texts))
        return {}

    for (name, _), document in documents.items():
        document.rewritten(name, gather)
    changed: dict[str, dict[str, str]] = defaultdict(dict)
    for (name, text), new in redact_fields(inner, find_all, depth + 1).items():
        changed[name][text] = new

    def change(name: str, texts: Iterable[str]) -> dict[str, str]:
        known = changed.get(name)
        return known if known and not known.keys().isdisjoint(texts) else {}

    for field, document in documents.items() if changed else ():
        if (rewritten := document.rewritten(field[0], change)) is not None:
            yield field, rewritten


def _redact_prose(fields: list[Field], find_all: FindAll, at_once: int) -> Iterator[tuple[Field, str]]:
    for first in range(0, len(fields), at_once):
        batch = fields[first : first + at_once]
        for (name, text), spans in zip(batch, find_all(batch), strict=True):
            if spans:
                yield (name, text), _marked(text, spans)


def _marked(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, kind in spans:
        pieces += text[position:start], mark(kind)
        position = end
    return "".join([*pieces, text[position:]])


def _redact_tokens(runs: list["_Run"], find_all: FindAll, depth: int) -> dict[Field, str]:
    """The same for keys and values as JSON writes them. A redacted number becomes a string."""
    tokens = [token for run in runs for token in run.tokens() if token[1]]
    texts = {it: (it[0], text) for it in dict.fromkeys(tokens) if (text := _text(it[1]))}
    changed = redact_fields(list(filter(None, map(texts.get, tokens))), find_all, depth + 1)
    if not changed:
        return {}
    return {token: _rewritten(token[1], changed[text]) for token, text in texts.items() if text in changed}


def _text(token: str) -> str:
    """Empty for what cannot be sensitive."""
    if token[0] == '"' == token[-1] and "\\" not in token:
        return token[1:-1]
    if token[0] == '"':
        text: str = json.loads(token + '"' * _is_cut(token), strict=False)
        return text
    # A data frame writes whole numbers with a fraction.
    digits = token.removesuffix(".0")
    return digits if len(digits) >= SHORTEST_NUMBER and digits.isdigit() else ""


def _is_cut(string: str) -> bool:
    body = string[1:-1]
    return len(string) == 1 or string[-1] != '"' or (len(body) - len(body.rstrip("\\"))) % 2 == 1


def _rewritten(token: str, text: str) -> str:
    written = json.dumps(text, ensure_ascii=token.isascii()).encode(errors="backslashreplace").decode()
    return written[:-1] if token[0] == '"' and _is_cut(token) else written


def _split(name: str, text: str) -> "list[Field | _Run]":
    """Prose and JSON in turn, or nothing if it is all prose."""
    parts: list[Field | _Run] = []
    position = prose_start = 0
    while found := _START.search(text, position):
        start = end = found.start()
        items: list[Item] = []
        while chunk := _ITEMS.match(text, end):
            items += _ITEM.findall(text, end, chunk.end())
            end = chunk.end()
        position = max(end, found.end())
        # A footnote such as [1] would only part a value from the words that announce it.
        if end - start > SHORTEST_NUMBER:
            prose = text[prose_start:start]
            assigned = _ASSIGNED.search(prose[-LONGEST_NAME:])
            parts += ("", prose), _Run(items, list(_names(items, assigned[1] if assigned else name)))
            prose_start = end
    return [*parts, ("", text[prose_start:])] if parts else []


@dataclass(slots=True)
class _Run:
    """An unbroken stretch of JSON."""

    items: list[Item]
    names: list[str]
    """What each item's value stands under."""

    def tokens(self) -> Iterator[Field]:
        keys = zip(repeat(""), dict.fromkeys(map(itemgetter(1), self.items)))
        return chain(keys, zip(self.names, map(itemgetter(3), self.items), strict=True))

    def written(self, changed: Mapping[Field, str]) -> str:
        written = dict.fromkeys(map(itemgetter(1), self.items))
        unquoted = distinct_keys({key: changed["", key][1:-1] for key in written if ("", key) in changed})
        keys = {key: f'"{new}"' for key, new in unquoted.items()}
        return "".join(
            [
                f"{gap}{keys.get(key, key)}{colon}{changed.get((name, value), value)}"
                for name, (gap, key, colon, value) in zip(self.names, self.items, strict=True)
            ]
        )


def _names(items: list[Item], name: str) -> Iterator[str]:
    """A value stands under its key, its column, or else the name of what holds it."""
    outer, given, in_array, in_row, position = name, "", False, False, 0
    enclosing: list[tuple[str, str, bool, bool, int]] = []
    columns: list[str] = []
    for gap, key, _, value in items:
        if gap != ",":
            for bracket in gap.replace(" ", ""):
                if bracket in "[{":
                    if in_row and position < len(columns):
                        name = columns[position]
                    enclosing.append((outer, given, in_array, in_row, position))
                    in_row, in_array = in_array and bracket == "[", bracket == "["
                    outer, given, position = name, "", 0
                    if in_array and name in COLUMN_LISTS and not in_row:
                        columns = []
                elif bracket in "]}" and enclosing:
                    outer, given, in_array, in_row, position = enclosing.pop()
                    name, position = outer, position + 1
        if key:
            name = _text(key)[-LONGEST_NAME:]
            if name in GENERIC_KEYS:
                name = given or outer
            elif name in NAMING_KEYS:
                # As in {"name": "DB_PASSWORD", "value": "..."}.
                given = value[1:-1][-LONGEST_NAME:]
                if outer in COLUMN_LISTS:
                    columns.append(given)
        elif value and in_row:
            name = columns[position] if position < len(columns) else outer
            position += 1
        elif value and in_array and outer in COLUMN_LISTS:
            columns.append(value[1:-1][-LONGEST_NAME:])
        yield name
