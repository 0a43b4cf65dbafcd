"""The one rule for what is a secret, known by its name, position or shape; and settings shown without it.

A wrong guess either way does harm. A missed secret leaks, and an ordinary value that is taken for one
turns into `***` in results and in the call that an admin is asked to approve.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import unquote

from pydantic import BaseModel, SecretBytes, SecretStr

from regleta.masking import MASK

Span = tuple[int, int]

# These read a name as lower-case words with single spaces: `privateKey` is "private key".
_SECRET_WORD = re.compile(
    r"pass ?(?:word|phrase|code)|passwd|(?:secret|token|credential)s?\b|authori[sz]ation"
    r"|(?:api|access|private|secret|signing|encryption) ?keys?\b|connection ?string"
)
_SECRET_ENDING = re.compile(
    r"\b(?:auth|bearer|cookies?|creds|dsn|jwt|key|pass|pat|pin|pwd?|sig|signature|webhook(?: url)?)"
    r"(?: (?:value|string|base|b|prod|production|staging|dev|test))?$"
)
_SAYS_WHERE_OR_HOW = re.compile(
    r"\b(?:file|path|dir|directory|folder|(?<!webhook )url|uri|endpoint|host|server|domain|port|region"
    r"|name|user|username|email|env|var|header|prefix|field|column|type|mode|method|format|provider|backend"
    r"|store|issuer|audience|scope|version|model|setting|enabled|required|count|limit|budget|length|size|ttl"
    r"|timeout|expiry|lifetime|second|id|arn|tenant|project|workspace|subscription|account|org|database|page"
    r"|commit|sha|ref|revision)s?$"
)
_ONLY_SOUNDS_SECRET = re.compile(
    r"^(?:no|use|skip|allow|require|enable|disable) |\b(?:max|min|num)(?: \w+)? ?tokens?\b|\btokens per\b"
    r"|\b(?:input|output|prompt|completion|context|total|thinking) tokens"
    r"|\b(?:page|next|continuation|progress) token"
    r"|\b(?:primary|foreign|sort|partition|public|cache|object|project|issue|space|idempotency) key$"
)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_SWITCH = re.compile(
    r"|true|false|[01]|yes|no|on|off|none|null|auto|default|(?:en|dis)abled|required|optional"
    r"|basic|bearer|oauth2?|oidc",
    re.IGNORECASE,
)
# The lookahead leaves out a key in base64 that happens to start with a slash.
_PATH = re.compile(
    r"(?!/(?=.*\d)(?=.*[A-Z])[A-Za-z0-9+/]{31,}=*$)(?:~|\.\.?|[A-Za-z]:)?[/\\][\w ./\\@()+~-]*"
    r"|[\w./\\-]+\.(?:json|pem|key|p12|txt|ya?ml)"
)
_PLAIN_URL = re.compile(r"https?://[\w.:-]+/?|(?!http)[\w+]+://[\w.:/-]*")

_SCHEME = re.compile(r"(?:(?:bearer|basic|token) +)?", re.IGNORECASE)
_LEADING_NAME = re.compile(r"([\w.-]++)(?:=(?!=|$)|:(?![/\\]) *)")
_NAME = re.compile(r"""(?<![\w.-])(?:(-[\w-]++) ++(?!-)|([\w.-]++)=|(?<=["'{])([\w.-]++)["']?:(?!//) *+)""")
_VALUE = re.compile(r""""([^"]*)|'([^']*)|((?:(?:bearer|basic|token) +)?[^\s&;"']*)""", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:\s]*+:([^/\s]+|(?!\d+/)[^@\s]{1,200})@")
_BY_POSITION = (
    _URL_PASSWORD,
    re.compile(r"https?://([^/:@\s]{16,}+)@"),
    re.compile(r"\bbearer +(?![a-z]{1,19}\b[.,]?(?:\s|$))([^\s\"']+)", re.IGNORECASE),
    # With no key after it, the first line is only mentioned.
    re.compile(
        r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*+-----(?=.{0,500}?[A-Za-z0-9+/]{16})"
        r".*?(?:-----END [A-Z ]*+-----|\Z))",
        re.DOTALL,
    ),
)
_WEB_ADDRESS = re.compile(r"(https?://[^/?#\s]*+)([^?#\s]*+)(\S*+)", re.IGNORECASE)
_WORD = re.compile(r"[\w+-]{16,}+(?>\.[\w-]{16,}+)*+", re.ASCII)
_BASE64 = re.compile(r"(?<![\w+/.~@#\\-])[A-Za-z0-9+/]{22,}+={0,2}+(?![\w.\\-])", re.ASCII)
_ISSUED = re.compile(
    r"(?:(?:sk|rk|gh[opsur]|github_pat|glpat|xox[a-z]|hf|ntn|rgl)[_-]|AKIA|AIza|eyJ).*[A-Z0-9]"
)
_HEX_OR_UUID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-", re.IGNORECASE)
_CAMEL_CASE = re.compile(r"[a-z]*+(?>[A-Z]{1,4}[a-z]{2,}+|[A-Z]?\d++)++")
# Masked wherever they stand, "4096" and a password such as "postgres" would garble more than they hide.
_SHORT_NUMBER = re.compile(r"[\d.]{1,7}")
_SHORT_WORD = re.compile(r"[A-Za-z]{1,8}")
# What follows one of these flags is a header, a variable or a login, under any name.
_CARRIED = re.compile(r"(?:-H|--headers?|-e|--env|-u|--user)=[^:=]*+[:=] *+")
# Some hosts take the key as a part of the path, so only the customary words are shown.
_PATH_PART = re.compile(r"(?<=/)(?!(?:mcp|sse|api|v\d{1,2})(?:/|$))[^/]+")
_QUERY_VALUE = re.compile(r"([?&#](?>[^=&#]*+=)?+)[^&#]+")


def names_a_secret(name: str) -> bool:
    words = _words(name)
    return bool(_SECRET_WORD.search(words) or _SECRET_ENDING.search(words)) and not (
        _SAYS_WHERE_OR_HOW.search(words) or _ONLY_SOUNDS_SECRET.search(words)
    )


def secret_spans(text: str, name: str = "") -> list[Span]:
    """Where the secrets are, in order and apart. `name` is that of the text's key, variable or flag."""
    spans: list[Span] = []
    for start, end in sorted(_candidates(text, name)):
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return spans


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    """The secrets in a setting. Those inside another count too, such as a connection string's password."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from secrets_in(inner, name if _holds_secrets(name, key) else key)
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, name)
    elif isinstance(value, str | int):
        text = str(value)
        for start, end in _candidates(text, name):
            secret = text[start:end]
            ends_a_login = text[end : end + 1] == "@"
            if not (_SHORT_NUMBER.fullmatch(secret) or (ends_a_login and _SHORT_WORD.fullmatch(secret))):
                yield from (secret, unquote(secret)) if "://" in text else (secret,)


def declared_secrets(annotation: Any, value: object) -> Iterator[str]:
    """The settings that the plugin's model types as `SecretStr`, whatever their names."""
    if annotation in (SecretStr, SecretBytes):
        if isinstance(value, str):
            # An address is typed so because it may hold a login. One that holds none is ordinary.
            yield from secrets_in(value, "secret" if "://" in value else "password")
    elif get_origin(annotation) in (Union, UnionType, Annotated):
        for argument in get_args(annotation):
            yield from declared_secrets(argument, value)
    elif arguments := get_args(annotation):
        # A validator may turn a single value into a list of one.
        items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
        for argument in arguments[-1:] if get_origin(annotation) in (dict, Mapping) else arguments:
            for inner in (value, *items):
                yield from declared_secrets(argument, inner)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel) and isinstance(value, Mapping):
        for name, field in annotation.model_fields.items():
            # As in a server's table, these mix credentials with values such as "application/json".
            if name not in ("headers", "env"):
                yield from declared_secrets(field.annotation, value.get(field.alias or name))


def with_flags(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Each argument of a command, and the flag whose value it may be."""
    has_user = not {"-u", "-U", "--user", "--username"}.isdisjoint(arguments)
    for before, argument in pairwise(["", *arguments]):
        # Beside a user's name, -p is the password, unless it is a port.
        if before == "-p" and has_user and not re.fullmatch(r"[\d.:]+(?:/\w+)?", argument):
            before = "--password"
        is_value = re.fullmatch(r"-[\w.-]+", before) and not re.match(r"--|-\w$", argument)
        yield argument, before if is_value else ""


def after_scheme(text: str, start: int = 0, end: int | None = None) -> Span:
    """The span without a leading "Bearer", as the token may appear alone."""
    end = len(text) if end is None else end
    scheme = _SCHEME.match(text, start, end)
    return scheme.end() if scheme else start, end


def shown_text(text: str, name: str = "") -> str:
    return _shown(text, secret_spans(text, name))


def shown_arguments(arguments: list[str]) -> Iterator[str]:
    for argument, flag in with_flags(arguments):
        prefix = flag and f"{flag}="
        if carried := _CARRIED.match(prefix + argument):
            yield _shown(argument, [after_scheme(argument, carried.end() - len(prefix))])
        else:
            yield shown_text(argument, flag)


def _shown(text: str, spans: list[Span]) -> str:
    for start, end in reversed(spans):
        text = text[:start] + MASK + text[end:]
    return _WEB_ADDRESS.sub(_shown_address, text)


def _shown_address(found: re.Match[str]) -> str:
    origin, path, query = found.groups()
    origin = re.sub(r"(?<=//)[^:@]+(?=@)", MASK, origin)  # With no password, the user may be a token.
    return origin + _PATH_PART.sub(MASK, path) + _QUERY_VALUE.sub(rf"\1{MASK}", query)


def _words(name: str) -> str:
    return " ".join(_NAME_WORD.findall(name[-200:])).lower()


def _holds_secrets(table: str, key: str) -> bool:
    """As `tokens = { ana = "..." }` does. `credentials` and `auth` hold settings with names of their own."""
    plural = _words(table).endswith(("tokens", "keys", "passwords", "secrets", "cookies"))
    return plural and names_a_secret(table) and not _SAYS_WHERE_OR_HOW.search(_words(key))


def _is_ordinary(text: str) -> bool:
    return bool(_SWITCH.fullmatch(text) or _PATH.fullmatch(text) or _PLAIN_URL.fullmatch(text))


def _is_named_secret(text: str, name: str) -> bool:
    """A password may look like anything. Other names often lead to where the secret is kept."""
    is_password = "pass" in name.lower() and not _SWITCH.fullmatch(text)
    return names_a_secret(name) and (is_password or not _is_ordinary(text))


def _candidates(text: str, name: str) -> Iterator[Span]:
    if _is_named_secret(text, name):
        yield after_scheme(text)
    if _is_ordinary(text):
        return
    position = 0
    for _ in range(2):  # As in --env=DB_PASS=...
        if leading := _LEADING_NAME.match(text, position):
            position = leading.end()
            is_login = name in ("-u", "--user") and ":" in leading[0]
            if is_login or _is_named_secret(text[position:], leading[1]):
                yield after_scheme(text, position)
            name = leading[1]
    position = 0
    while inner := _NAME.search(text, position):
        position, inner_name = inner.end(), inner[inner.lastindex or 0]
        if names_a_secret(inner_name) and (value := _VALUE.match(text, position)):
            if _is_named_secret(value[value.lastindex or 0], inner_name):
                yield after_scheme(text, *value.span(value.lastindex or 0))
            position = value.end()
    for pattern in _BY_POSITION:
        yield from (found.span(1) for found in pattern.finditer(text))
    yield from _by_shape(text, name)


def _by_shape(text: str, name: str) -> Iterator[Span]:
    for address in _WEB_ADDRESS.finditer(text):
        for word in _WORD.finditer(text, address.start(2), address.end()):
            is_commit = text[word.start() - 1] == "@"
            if not is_commit and (_HEX_OR_UUID.search(word[0]) or any(_mixed_runs(word[0]))):
                yield word.span()
    # An id, a commit and a digest look as random as a key.
    is_an_id = _SAYS_WHERE_OR_HOW.search(words := _words(name)) and not _SECRET_WORD.search(words)
    for word in _WORD.finditer(text):
        in_a_path = text.endswith(("/", "\\", "@", "#", "sha256:"), 0, word.start())
        if _ISSUED.match(word[0]) or (not (is_an_id or in_a_path) and _looks_random(word[0])):
            yield word.span()
    if not is_an_id:
        yield from (found.span() for found in _BASE64.finditer(text) if _is_random_base64(found[0]))


def _is_random_base64(text: str) -> bool:
    """A path has the same characters, but is mostly words, or has one case or many slashes."""
    in_words = sum(map(len, re.findall(r"[a-z]{3,}", text)))
    rarer_case = min(sum(map(str.islower, text)), sum(map(str.isupper, text)))
    size = len(text)
    return size % 4 == 0 and in_words < size * 0.45 and rarer_case >= size / 8 >= text.count("/")


def _mixed_runs(word: str) -> Iterator[str]:
    """Long runs of both letters and digits, but not such as Quarterly2024Reports."""
    for run in re.findall(r"[A-Za-z0-9]{16,}", word):
        is_words = run != run.lower() and _CAMEL_CASE.fullmatch(run) and re.search("[a-z]{3}", run)
        if not (run.isalpha() or run.isdigit() or is_words):
            yield run


def _looks_random(word: str) -> bool:
    """Not such as sales20240101archive, which has few numbers and one case."""
    return bool(_HEX_OR_UUID.search(word)) or any(
        run not in (run.lower(), run.upper()) or len(re.findall(r"\d+", run)) > 3 for run in _mixed_runs(word)
    )
