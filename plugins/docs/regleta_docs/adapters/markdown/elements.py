"""HTML and JSX elements in Markdown: which are hidden, and where they end."""

import re
from collections import Counter, defaultdict

from regleta_docs.adapters.visibility import HIDDEN_TAGS, is_hidden

_VALUE = r""""[^"]*+"|'[^']*+'|\{(?>[^{}]++|\{[^{}]*+\})*+\}"""
_NAME = r"[A-Za-z][\w.:-]*+"
_TAG = (
    rf"<(?P<closes>/?)(?P<name>{_NAME})(?=[\s/>])(?P<attributes>(?>[^<>=]++|=\s*+(?:{_VALUE})?){{0,200}}+)>"
)
_OPENING = re.compile(_TAG)
_ATTRIBUTE = re.compile(rf"([^\s=/]++)(?:\s*+=\s*+({_VALUE}|\S*+))?")
_TAG_OR_CODE = re.compile(
    r"^[ \t>]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n(?s:.*?)(?:^[ \t>]*+(?P=fence)|\Z)"
    rf"|``[^\n]{{1,200}}?``|`[^`\n]++`|<!--(?>[^<-]++|-(?!->)|<(?!!--))*+-->|\\<|{_TAG}",
    re.MULTILINE,
)
_CLOSING = re.compile(rf"</({_NAME})\s*+>")
_VOID = ("area", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr")
# These need no closing tag before the next of their kind.
_ENDED_BY = {"p": "p", "li": "li", "tr": "tr", "option": "option"}
_ENDED_BY |= {"td": "td th tr", "th": "td th tr", "dt": "dt dd", "dd": "dt dd"}
SIGN = re.compile(rf"<(?:{'|'.join(HIDDEN_TAGS)})|hidden|collapse|d-none|:\s*+[\"']?(?:none|all|comment)\b")
"""A text in lower case that lacks it has no hidden element."""


def hidden_tag(text: str, start: int) -> re.Match[str] | None:
    """The tag at `start`, if it opens a hidden element."""
    tag = _OPENING.match(text, start)
    if not tag or tag["closes"] or not SIGN.search(tag[0].lower()):
        return None
    attributes = {
        key.lower().removesuffix("name"): value.strip("\"'{} ")  # JSX has `className`.
        for key, value in _ATTRIBUTE.findall(tag["attributes"])
        if value != "{false}"
    }
    # Vue shows a template that is a slot or has a directive.
    is_vue = name_of(tag) == "template" and any(key.startswith(("#", "v-")) for key in attributes)
    return tag if not is_vue and is_hidden(name_of(tag), attributes) else None


def name_of(tag: re.Match[str]) -> str:
    """`<DIV>` is HTML, but `<Template>` is a component."""
    return tag["name"].lower() if tag["name"].isupper() else tag["name"]


def may_be_placeholder(tag: re.Match[str]) -> bool:
    """Such as `<path of a hidden file>`."""
    return not _is_empty(tag) and "=" not in tag[0] and name_of(tag) not in ("div", "span", *_ENDED_BY)


def last_closings(text: str) -> dict[str, int]:
    """Where each name, in lower case, has its last closing tag."""
    return {found[1].lower(): found.start() for found in _CLOSING.finditer(text)}


def unclosed_tags(text: str) -> set[int]:
    """Where those start for which no closing tag is left, once each later element has its own."""
    starts: defaultdict[str, list[int]] = defaultdict(list)
    for tag in _TAG_OR_CODE.finditer(text):
        if not tag["name"] or _is_empty(tag):
            continue
        if not tag["closes"]:
            starts[name_of(tag)].append(tag.start())
        elif still_open := starts[name_of(tag)]:
            still_open.pop()
    return {start for of_a_name in starts.values() for start in of_a_name}


def element_end(opening: re.Match[str], limit: int) -> int | None:
    """After its closing tag, or before the tag that implies one. None if it is still open at `limit`."""
    if _is_empty(opening):
        return opening.end()
    name = name_of(opening)
    enders = _ENDED_BY.get(name, "").split()
    inside: Counter[str] = Counter()
    for tag in _TAG_OR_CODE.finditer(opening.string, opening.end(), limit):
        if not tag["name"] or _is_empty(tag):
            continue
        other = name_of(tag)
        is_nested = any(inside[holder] for holder in ("table", "ul", "ol", "dl"))
        if not tag["closes"]:
            if other in enders and not is_nested:
                return tag.start()
            inside[other] += 1
        elif other == name and not (is_nested if enders else inside[name]):
            return tag.end()
        elif inside[other]:
            inside[other] -= 1
        elif enders:
            return tag.start()
    return None


def _is_empty(tag: re.Match[str]) -> bool:
    return name_of(tag) in _VOID or tag["attributes"].endswith("/")
