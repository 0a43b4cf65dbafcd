"""Secrets: providers' keys by Kingfisher's rules, and the rest by their name or their place."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from kingfisher_sdk import Rules, Scanner

from regleta.features.guard.redaction.detection.passage import Passage, Span, words_of

# Most of Kingfisher's rules want a space or a quote after a key, where prose has a comma or a bracket.
# "?" is what a character outside ASCII has become, and a NUL could make it take the text for UTF-16.
_TO_SPACES = bytes.maketrans(b",()[]{}<&?!|*\0", b" " * 14)
# A full stop hides a key too, and its rule for private keys takes quadratic time over many BEGIN lines.
_BLANKED = {b". ": b"  ", b".\n": b" \n", b"-----BEGIN": b"-----     "}
# Its hidden rules find the other half of a credential, which is mostly a public id or a host.
_HIDDEN_SECRET = re.compile(r"secret|passphrase|security-token")
# These rules take placeholders, or run on to the end of the next key.
_FOUND_HERE = (".generic-credential-uri", ".private-key")

# With no END line, as in a file that was cut short, the key goes as far as its Base64 does.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:"
    r"(?>[^-]++|-(?!----)){1,500}+-----END [A-Z0-9 ]{0,50}-----"
    r"|(?>(?>\s|\\[nr])++(?:[A-Za-z0-9+/=]{16,}+|[A-Z][\w-]+: \S+))++)"
)
_AWS_KEY_ID = re.compile(r"A[KS]IA(?<!\w....)[A-Z0-9]{16}(?!\w)(?:\W{1,8}([A-Za-z0-9/+]{40})\b)?", re.ASCII)
# These two are matched in lower case.
_URL_PASSWORD = re.compile(r"""://[^\s/:"'<>]{0,128}+:(?!\d+[/?#,])([^\s/"<>]{1,256})@[\w\[]""")
_AUTHORIZATION = (
    re.compile(r"bearer +([\w.~+/-]{8,}+=*)", re.ASCII),
    re.compile(
        r"""authorization\\?["']? ?[:=] ?\\?["']?(?:basic|token|apikey) +([\w.~+/-]{8,}+=*)""", re.ASCII
    ),
)

_PASSWORD_WORDS = ("pass", "pwd", "contraseña", "senha", "kennwort", "密码", "パスワード", "пароль")
_KEY_WORDS = ("secret", "token", "key", "credential", "sig")
_ASSIGNMENTS = {
    word: re.compile(
        word
        + r"""(?P<rest>[a-z]{0,6}+(?:[_-]?(?:hash|base|\d))?)
        (?: (?:\\?["'`]|\*\*)?\]?[ \t]{0,40}(?P<sign>:=|=>|=(?!=)|:(?!:)|>)(?:\*\*)?[ \t]{0,40}
          | (?P<prose>(?:\ for(?:\ [\w.@-]{1,40}){1,3}?)?
              (?:\ (?:is|was|es|ist|est|to):?|:)\ |是|为|\ (?=["']))
          | (?P<space>\ ) )""",
        re.VERBOSE,
    )
    for word in _PASSWORD_WORDS + _KEY_WORDS
}
# With no quotes, a value ends at a space or at the next field of a query or a connection string.
_VALUE = re.compile(
    r"""(?P<quote>\\?["'`])(?P<quoted>(?>(?!(?P=quote))(?:\\.|.))++)(?P=quote)
    | (?P<bare>(?>[^\s"'`<&;,\\\u3000-\u9fff，]++|[&;,](?!\ ?\w[\w ]{0,30}[=:])|\\(?![nr]))++)""",
    re.VERBOSE,
)
_NAME = re.compile(r"[\w.-]*(?: \w+)?")
_PASSWORD_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase|wort|code)|\bpass|\bpasse|pwd|contraseña|senha|kennwort|密码|パスワード|пароль)"
    r"(?: ?hash| ?\d)?$"
)
_KEY_NAME = re.compile(
    r"(?:secret|token|credentials?|\bsig"
    r"|(?:api|access|secret|private|auth|account|app|master|signing|encryption|license|subscription) ?key)"
    r"(?: base| ?\d)?$"
)
# A model has to hand these back to go on reading.
_CURSOR_NAME = re.compile(r"(?:page|next|continuation|pagination|cursor|sync|resume|progress) ?token$")

_PLACEHOLDER = re.compile(
    r"""\$\{.* | \$\(.* | \$[A-Z_]+ | \$[a-z_]+ | \{.*\} | \{\{.* | <.*>
    | %\(?\w+\)?[s%]? | \[redacted.* | \[\w+\]+ | [*x•.…_\ -]+
    | (?i:null|none|nil|true|false|undefined|str|string|text|varchar|required|optional|hidden
        |redacted|missing|invalid|incorrect|expired|unknown|boolean|integer|password
        |your[_\ -].*(?:password|key|token|secret|here)
        |.*\ password\b.*|password\ .*)""",
    re.VERBOSE,
)
# A call, an index, an attribute, a path or a link.
_CODE = re.compile(
    r"(?:[A-Za-z_.]+|[a-z0-9_.]+)[(\[].*"
    r"|[A-Za-z_]+\d?(?:\.[A-Za-z_]+\d?)+|[(\[{].*|(?:~|\.*|https?:/)/[a-z.]+\b.*"
)
_VARIABLE = re.compile(r"[A-Za-z_-]+")


@cache
def _rules() -> Rules:
    """They take seconds to compile. Kingfisher keeps them in the user's cache folder, if that is private."""
    return Rules()


class Secrets:
    def __init__(self) -> None:
        # A scanner with no policy obeys no ignore comment, and only a `Validator` would use the network.
        self._scanner = Scanner(_rules())

    def find(self, passage: Passage) -> Iterator[Span]:
        text, lower = passage.text, passage.text.lower()
        yield from self._providers_keys(text)
        for pattern in (_PRIVATE_KEY, _AWS_KEY_ID):
            yield from (match.span() for match in pattern.finditer(text))
        for match in _URL_PASSWORD.finditer(lower):
            if not _PLACEHOLDER.fullmatch(text, *match.span(1)):
                yield match.span(1)
        for pattern in _AUTHORIZATION:
            for match in pattern.finditer(lower):
                token = text[match.start(1) : match.end(1)].rstrip(".")
                if _is_key(token):
                    yield match.start(1), match.start(1) + len(token)
        for word, pattern in _ASSIGNMENTS.items():
            if word in lower:
                yield from _assigned(passage, pattern.finditer(lower))

    def _providers_keys(self, text: str) -> Iterator[Span]:
        # One byte for each character, so that its offsets are the text's.
        data = (text.encode("ascii", "replace") + b"\n").translate(_TO_SPACES)
        for old, new in _BLANKED.items():
            data = data.replace(old, new)
        for finding in self._scanner.scan(data):
            if finding.rule_id.endswith(_FOUND_HERE) and not finding.is_base64_encoded:
                continue
            if finding.visible or _HIDDEN_SECRET.search(finding.rule_id.rpartition("/")[2]):
                yield finding.location["start_offset"], min(finding.location["end_offset"], len(text))


def names_a_secret(name: str) -> bool:
    words = words_of(name).strip()
    return bool(_PASSWORD_NAME.search(words) or _names_a_key(words))


def secret_fields(values: Sequence[tuple[str, str]]) -> Iterator[int]:
    """The index of each (name, value) whose name makes all of its value a secret."""
    names = {name: words_of(name).strip() for name in {name for name, _ in values}}
    passwords = {name for name, words in names.items() if _PASSWORD_NAME.search(words)}
    keys = {name for name, words in names.items() if _names_a_key(words)}
    for index, (name, value) in enumerate(values):
        if (name in passwords and _is_password(value)) or (name in keys and _is_key(value)):
            yield index


def _assigned(passage: Passage, assignments: Iterable[re.Match[str]]) -> Iterator[Span]:
    """The values whose name and look both fit a secret."""
    read = 0
    for assignment in assignments:
        if assignment.start() < read:
            continue
        before = _NAME.match(passage.backwards(assignment.end("rest"), 48))
        name = before[0][::-1] if before else ""
        words = words_of(name)
        # In prose, "pass" is a verb.
        is_password = bool(_PASSWORD_NAME.search(words)) and not (
            assignment["prose"] and words[-4:] == "pass"
        )
        if not (is_password or _names_a_key(words)) or (assignment["space"] and "--" not in name):
            continue
        if not (match := _VALUE.match(passage.text, assignment.end())):
            continue
        start, read = match.span("quoted" if match["quoted"] else "bare")
        value = match["quoted"] or match["bare"].rstrip(",;.:)]}\\")
        end = start + len(value)
        if match["bare"]:
            if _CODE.fullmatch(value) or (is_password and not _is_literal(assignment, value, end)):
                continue
        elif assignment["prose"] and match["quote"] == "`" and _VARIABLE.fullmatch(value):
            continue
        if _is_password(value) if is_password else _is_key(value):
            yield start, end


def _is_literal(assignment: re.Match[str], value: str, end: int) -> bool:
    """Whether a password with no quotes round it is more than a word of prose or the name of a variable."""
    if value.isascii() and not _VARIABLE.fullmatch(value.strip("?!*")):
        return any(map(str.isalnum, value)) and (not assignment["prose"] or len(value) > 5)
    if assignment["prose"]:
        return any(map(str.isdigit, value))
    if assignment.string.endswith(value, 0, assignment.end("rest")):  # new_password=new_password
        return False
    after = assignment.string[end : end + 2]
    if assignment["sign"] == ">":
        return after == "</"
    if assignment["sign"] == ":":
        # A line of YAML, unless it is a type annotation.
        return after[:1] in "\r\n" and len(value) > 5 and not value.endswith("Str")
    # As in an env file, a connection string or a command line.
    return bool(assignment["space"]) or (assignment[0][-1] != " " and after[:1] not in (",", ")"))


def _names_a_key(words: str) -> bool:
    return bool(_KEY_NAME.search(words)) and not _CURSOR_NAME.search(words)


def _is_password(value: str) -> bool:
    return len(value) > 3 and not _PLACEHOLDER.fullmatch(value)


def _is_key(value: str) -> bool:
    """Whether it looks generated: it has a digit, or its case changes more often than a name's does."""
    if len(value) < 8 or " " in value or not value.isascii() or _PLACEHOLDER.fullmatch(value):
        return False
    return any(map(str.isdigit, value)) or len(re.findall("[a-z][A-Z]", value)) > len(value) / 6
