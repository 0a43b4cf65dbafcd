"""Regular expressions must match alike on every Python that Regleta supports.

Before 3.11.5, as in Debian 12, `(?:ab)*+` keeps what a failed last round has read. `(?>ab)*+` means the same
and is right everywhere.
"""

import ast
import re

import pytest

from tests.support.processes import PROJECT

TOKEN = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<opens>\((?:\?>)?)|\)(?P<possessive>(?:[*+?]|\{+[\d,]+\}+)\+)?",
    re.DOTALL,
)


def unsafe_groups(pattern):
    """Where each group opens that repeats possessively and is not atomic."""
    opened = []
    for token in TOKEN.finditer(pattern):
        if token["opens"]:
            opened.append(token)
        elif token[0].startswith(")") and opened:
            start = opened.pop()
            if token["possessive"] and start[0] != "(?>" and start.end() < token.start():
                yield start.start()


def literals(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from literals(child)


@pytest.mark.parametrize(
    ("pattern", "places"),
    [("(?:ab)*+", [0]), ("(?>a(b){2,}+)++", [4]), ("(?>ab)*+", []), (r"(?:a[)]*+\)++)*", [])],
)
def test_the_check_finds_them(pattern, places):
    assert list(unsafe_groups(pattern)) == places


def test_a_group_that_repeats_possessively_is_atomic():
    found = [
        (file.name, text)
        for folder in ("gateway", "plugins")
        for file in (PROJECT / folder).rglob("*.py")
        if re.search(r"\)[*+?{][\d,{}]*\+", source := file.read_text("utf-8"))
        for text in literals(ast.parse(source))
        if list(unsafe_groups(text))
    ]
    assert found == []
