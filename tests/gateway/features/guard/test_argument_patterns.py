"""Which values a rule's patterns admit."""

import posixpath
import random
import re

import pytest

from regleta.features.guard.arguments import LONGEST_PATH, MOST_ITEMS, admits
from tests.support.processes import PROJECT

ENG = "/srv/eng/**"
CASES = {
    ENG: (
        [
            *("/srv/eng/", "/srv//eng/./a", "/srv/hr/../eng/a", "/srv/eng/.git", "/srv/eng/a..b/..."),
            *("/srv/eng/100% año #1?.txt", "/srv/eng/a\\b", ["/srv/eng/a", "/srv/eng/b"]),
        ],
        [
            *("", "/", "/srv", "/srv/eng/..", "srv/eng/a", "//srv/eng/a", " /srv/eng/a", "/srv/eng/.. "),
            *("/srv/eng/..\\hr", "/srv/eng\\a", "/srv/eng/%2e%2e/hr", "/srv/eng/..%2Fhr", "/srv/%65ng/a"),
            *("/srv/eng/%252e%252e/hr", "/srv/eng/..%5chr", "/srv/eng/\uff0e\uff0e/hr", "/srv/eng/a\0"),
            *("/srv/eng/a%00", "/srv/eng/a\n/etc/x", "/srv/hr/x#/../../eng", "/srv/hr//../eng"),
            *("/srv/eng/..?x", "/srv/eng/..;/hr", "/srv/eng/" + "a" * LONGEST_PATH),
            *(None, 1, True, {}, {"path": "/srv/eng/a"}, [], [["/srv/eng/a"]], ["/srv/eng/a", "/srv/hr"]),
            *(["/srv/eng/a", None], ["/srv/eng/a"] * (MOST_ITEMS + 1)),
        ],
    ),
    "/srv/eng/": (["/srv/eng", "/srv/eng/"], ["/srv/eng/a"]),
    "/srv/*": (["/srv/a"], ["/srv", "/srv/", "/srv/..", "/srv/a/b", "/srv/a%2Fb"]),
    "/srv/**.md": (["/srv/a.md", "/srv/a/b/c.md"], ["/srv/a.txt", "/srv.md"]),
    "/**": (["/", "/a/b"], ["a"]),
    "*": (["", "../a", "[x", 5, ["a", "b"]], ["a\nb", "a\n", "\0", None, "null", " []", '{"a": 1}']),
    "SELECT **": (["SELECT 1\n\tFROM t"], ["select 1", "DROP\nSELECT 1"]),
    "*.md": (["a.md", "a/b.md"], ["../a.md", "a.md\n", "%2e%2e/a.md"]),
    "*eng*": (['["eng"]'], ['["eng", "hr"]']),
    "file:///srv/eng/*": (["file:///srv/eng/a"], ["file:///srv/eng/../hr", "file:///srv/eng/%2E./hr"]),
    "https://*.example.com/*": ([], ["https://a.test#.example.com/", "https://a.test\\.example.com/"]),
    "1[0-9]": ([10, 12.0, "19"], [1, 100, 10.5, True]),
    "true": ([True], [False, 1]),
}


@pytest.mark.parametrize("pattern", CASES)
def test_a_pattern_admits_and_refuses(pattern):
    good, bad = CASES[pattern]
    assert [value for value in good if not admits([pattern], value)] == []
    assert [value for value in bad if admits([pattern], value)] == []


def test_the_table_in_the_docs_is_true():
    page = (PROJECT / "docs" / "guard.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(.+?)` \| (.+) \| (.+) \|$", page, re.MULTILINE)
    assert rows
    for pattern, good, bad in rows:
        assert all(admits([pattern], value) for value in re.findall("`(.+?)`", good))
        assert not any(admits([pattern], value) for value in re.findall("`(.+?)`", bad))


def test_json_sent_to_a_text_argument_stays_text():
    assert admits(["*"], '{"a": 1}', is_text=True)


def test_paths_match_as_a_plain_regular_expression_says():
    draw, admitted = random.Random(18), 0
    for _ in range(3000):
        globs = draw.choices(["a", "b", "*", "a*", "**"], k=draw.randint(1, 5))
        path = "/" + "/".join(draw.choices(["a", "b", "ab", "..", "."], k=draw.randint(0, 6)))
        plain = "".join("(/[^/]+)*" if it == "**" else "/" + it.replace("*", "[^/]*") for it in globs)
        expected = bool(re.fullmatch(plain, posixpath.normpath(path).rstrip("/")))
        assert admits(["/" + "/".join(globs)], path) == expected, (globs, path)
        admitted += expected
    assert 300 < admitted < 2700


def test_many_stars_do_not_backtrack():
    assert not admits(["/**/a" * 20 + "/**/b/**"], "/a" * 2000)
    assert not admits(["*a" * 20 + "*b"], "a" * 100_000)
