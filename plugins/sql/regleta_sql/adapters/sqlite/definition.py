"""What only the text of a CREATE statement tells: SQLite has no pragma for checks, collations or comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""--(?P<line>[^\n]*) | /\*(?P<block>.*?)(?:\*/|\Z) | (?:"[^"]*")+ | (?:'[^']*')+ | (?:`[^`]*`)+
    | \[[^\]]*\] | [\w$\x80-\U0010ffff]+ | .""",
    re.DOTALL | re.VERBOSE,
)
TABLE = -1
_ORDER = re.compile(r" (?:ASC|DESC)\Z", re.IGNORECASE)


@dataclass
class Member:
    """A column's definition, or a table's constraint."""

    checks: list[str] = field(default_factory=list)
    generated: str | None = None
    identity: str | None = None
    collation: str | None = None


def members(definition: str) -> Iterator[Member]:
    """Of a CREATE TABLE, in order, so the columns come first."""
    for text in _listed(definition):
        member, terms = Member(), _terms(text)
        for term, following in zip(terms, [*terms[1:], ""], strict=True):
            match term.upper():
                case "CHECK":
                    member.checks.append(following[1:-1].strip())
                case "AS":
                    member.generated = following[1:-1].strip()
                case "AUTOINCREMENT":
                    member.identity = "AUTOINCREMENT"
                case "COLLATE":
                    member.collation = "NOCASE" if following.strip("\"'`[]").upper() == "NOCASE" else None
        yield member


def index_parts(definition: str) -> list[str]:
    return [_ORDER.sub("", part) for part in _listed(definition)]


def index_condition(definition: str) -> str | None:
    terms = list(_spaced_terms(definition))
    start = next((place for place, term in enumerate(terms) if term.upper() == "WHERE"), len(terms))
    return "".join(terms[start + 1 :]).strip() or None


def view_comment(definition: str) -> str | None:
    """Those before its query."""
    found: list[str] = []
    for token in _TOKEN.finditer(definition):
        if token.lastgroup:
            found += token[token.lastgroup].split()
        elif token[0].upper() in ("SELECT", "WITH", "VALUES"):
            break
    return " ".join(found) or None


def comments(definition: str) -> dict[int, str]:
    """By the member's position, or `TABLE`.

    A comment belongs to what its line declares, or to the next member if it has the line to itself.
    """
    if "--" not in definition and "/*" not in definition:
        return {}
    found: dict[int, str] = {}
    depth, position, between_members, line_is_empty = 0, TABLE, False, False
    for token in _TOKEN.finditer(definition):
        text = token[0]
        if token.lastgroup:
            owner = position + (between_members and line_is_empty)
            found[owner] = " ".join(f"{found.get(owner, '')} {token[token.lastgroup]}".split())
        elif text == "\n" or not text.isspace():
            line_is_empty = text == "\n"
            depth += (text == "(") - (text == ")")
            if depth == 1 and text in "(,":
                between_members = True
            elif between_members and not line_is_empty:
                position, between_members = position + 1, False
    return found


def _listed(definition: str) -> list[str]:
    """What commas separate in the first parentheses."""
    inside = next((term[1:-1] for term in _spaced_terms(definition) if term.startswith("(")), "")
    items: list[list[str]] = [[]]
    for term in _spaced_terms(inside):
        if term == ",":
            items.append([])
        else:
            items[-1].append(term)
    return ["".join(item).strip() for item in items]


def _terms(text: str) -> list[str]:
    return [term for term in _spaced_terms(text) if term != " "]


def _spaced_terms(text: str) -> Iterator[str]:
    """Tokens, with all that parentheses enclose as one, and one space for any blanks and comments."""
    depth, previous = 0, ""
    pending: list[str] = []
    for token in _TOKEN.finditer(text):
        term = " " if token.lastgroup or token[0].isspace() else token[0]
        if term == previous == " ":
            continue
        previous = term
        pending.append(term)
        depth += (term == "(") - (term == ")")
        if not depth:
            yield "".join(pending)
            pending.clear()
