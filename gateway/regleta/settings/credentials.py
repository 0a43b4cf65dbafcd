"""Where the secrets are in a value. A wrong guess in favour only hides some text, or moves it to `.env`."""

import re
from collections.abc import Iterator
from itertools import pairwise

Span = tuple[int, int]

SECRET_NAME = re.compile(r"passw|secret|token|credential|authorization|(^|_|-|api)key$", re.IGNORECASE)

_ALSO_SECRET = re.compile(
    r"(?:^|[_.-])(?:auth|pat|pass|pwd|pin|sig|key|jwt|dsn)(?:$|[_.-])"
    r"|(?:access|private)key|passphrase|cookie|bearer|signature|webhook|connection.?string",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(r"(?:[_.-](?:file|path|dir)|max.?tokens)$", re.IGNORECASE)
_SCHEME = re.compile(r"(?:(?:bearer|basic|token) +)?", re.IGNORECASE)
_LEADING_NAME = re.compile(r"([\w.-]+)(?:=|:(?!//) *)")
_NAME = re.compile(r"""(?<![\w.-])(?:(-[\w-]++) ++(?!-)|([\w.-]++)["']?(?:=|:(?!//) *+))""")
_VALUE = re.compile(r""""([^"]*)|'([^']*)|((?:(?:bearer|basic|token) +)?[^\s&;"']*)""", re.IGNORECASE)
_BY_POSITION = (
    re.compile(r"://[^/:\s]*+:([^/\s]+|[^@\s]{1,200})@"),
    re.compile(r"https?://([^/:@\s]++)@"),
    re.compile(r"\bbearer +([^\s\"']+)", re.IGNORECASE),
)
_WORD = re.compile(r"[\w+-]{16,}(?:\.[\w-]{16,})*", re.ASCII)
_ISSUED = re.compile(
    r"(?:sk|rk|gh[opsur]|github_pat|glpat|xox[a-z]|hf|ntn)[_-]|AKIA|AIza|eyJ|\w{8}(?:-\w{4}){3}-"
)
# What follows one of these flags is a header, a variable or a login, under any name.
_CARRIED = re.compile(r"(?:-H|--headers?|-e|--env|-u|--user)=[^:=]*+[:=] *+")


def names_a_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or _ALSO_SECRET.search(name)) and not _ABOUT_A_SECRET.search(name)


def secret_spans(text: str, *, whole: bool) -> list[Span]:
    """In order and apart. `whole` says that the text's name or place has already marked it as secret."""
    if text.lower() in ("", "true", "false", "0", "1"):
        return []
    if whole:
        return [_after_scheme(text, 0, len(text))]
    if (leading := _LEADING_NAME.match(text)) and names_a_secret(leading[1]):
        return [_after_scheme(text, leading.end(), len(text))]
    spans: list[Span] = []
    for start, end in sorted(_candidates(text)):
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return spans


def argument_spans(arguments: list[str]) -> Iterator[tuple[str, list[Span]]]:
    """Each argument of a command, with where its secrets are."""
    for before, argument in pairwise(["", *arguments]):
        flag = f"{before}=" if before.startswith("-") and "=" not in before else ""
        if names_a_secret(flag.removesuffix("=")):
            yield argument, secret_spans(argument, whole=True)
        elif carried := _CARRIED.match(flag + argument):
            yield argument, [_after_scheme(argument, carried.end() - len(flag), len(argument))]
        elif carried := _CARRIED.match(argument):
            yield argument, [_after_scheme(argument, carried.end(), len(argument))]
        else:
            yield argument, secret_spans(argument, whole=False)


def _candidates(text: str) -> Iterator[Span]:
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        if names_a_secret(name[1] or name[2]) and (value := _VALUE.match(text, position)):
            yield _after_scheme(text, *value.span(value.lastindex or 0))
            position = value.end()
    for pattern in _BY_POSITION:
        yield from (found.span(1) for found in pattern.finditer(text))
    yield from (word.span() for word in _WORD.finditer(text) if _looks_generated(word[0]))


def _looks_generated(word: str) -> bool:
    runs = re.findall(r"[A-Za-z0-9]{16,}", word)
    return bool(_ISSUED.match(word)) or any(not run.isalpha() for run in runs)


def _after_scheme(text: str, start: int, end: int) -> Span:
    scheme = _SCHEME.match(text, start, end)
    return scheme.end() if scheme else start, end
