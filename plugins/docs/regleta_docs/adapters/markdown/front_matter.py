"""The YAML, TOML or JSON that opens a page, read for its title and for whether it is a draft."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

# Dashes followed by a blank line are a horizontal rule, unless a key comes next.
_FENCED = re.compile(
    r"\s*^(---|\+\+\+)(?:ya?ml|toml|json|)[ \t]*\n(?=\S|\s*+(?>#.*\s++)*+[\"']?[\w-]+[\"']? *[:=])"
    r"(?P<body>(?:.*\n)*?)(?:\1|\.\.\.)[ \t]*$",
    re.MULTILINE,
)
_JSON = re.compile(r'\s*(?=\{\s*")')
_TOML_TABLE = re.compile(r"^[ \t]*\[+[\w.\"-]+\]+[ \t]*$", re.MULTILINE)
_TOML_KEY_INDENT = re.compile(r"^[ \t]++(?=[\w\"-]++ *=)", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]*(?=[^\s#])", re.MULTILINE)
_KEY = r"""^{0}["']?(title|draft|unlisted|published|publish)["']?[ \t]*[:=](.*(?>\n{0}[ \t]+\S.*)*+)"""
_SCALAR = re.compile(
    r"""\s*+(?:"(?:"")?(?P<double>(?>\\.|[^"\\])*+)"|'(?:''(?!'))?(?P<single>(?>''(?!'\s*$)|[^'])*+)'"""
    r"|[>|][+-]?(?P<block>.*)|(?P<bare>(?!(?<=  )[\w-]+: )[^#].*))",
    re.DOTALL,
)
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")
_UNPUBLISHED = {"draft": _YES, "unlisted": _YES, "published": _NO, "publish": _NO}


@dataclass(frozen=True)
class FrontMatter:
    end: int = 0
    title: str = ""
    is_draft: bool = False


def front_matter(text: str) -> FrontMatter:
    """Read key by key: a slip elsewhere, which a YAML parser would refuse, must not publish a draft."""
    if fenced := _FENCED.match(text):
        body = fenced["body"]
        if fenced[1] == "+++":
            # Indentation means nothing in TOML.
            body = _TOML_KEY_INDENT.sub("", _TOML_TABLE.split(body, maxsplit=1)[0])
        end, fields = fenced.end(), _json(body)[1] or _fields(body)
    else:
        end, fields = _json(text)
    is_draft = any(fields.get(key, "").lower() in values for key, values in _UNPUBLISHED.items())
    return FrontMatter(end, fields.get("title", ""), is_draft)


def _json(text: str) -> tuple[int, dict[str, str]]:
    if opening := _JSON.match(text):
        with suppress(ValueError, RecursionError):
            fields, end = json.JSONDecoder().raw_decode(text, opening.end())
            return end, {
                key.lower(): str(value) for key, value in fields.items() if isinstance(value, str | int)
            }
    return 0, {}


def _fields(body: str) -> dict[str, str]:
    """Only those at the top level."""
    indent = found[0][:8] if (found := _INDENT.search(body)) else ""
    pairs = re.findall(_KEY.format(indent), body, re.IGNORECASE | re.MULTILINE)
    return {key.lower(): _scalar(value) for key, value in pairs}


def _scalar(value: str) -> str:
    found = _SCALAR.match(value)
    if not found:
        return ""
    return (
        re.sub(r"""\\(["\\])""", r"\1", found["double"] or "")
        or (found["single"] or "").replace("''", "'")
        or found["block"]
        or re.split(r"\s#|\n *[\w-]+ *[:=] ", found["bare"] or "", maxsplit=1)[0]
    ).strip()
