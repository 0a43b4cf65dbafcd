"""The `.env` format, as python-dotenv reads it, but for Windows paths in quotes."""

import re
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from regleta.errors import ConfigError
from regleta.settings.files import WINDOWS_ROOT, plain_lines, slip_in

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_ASSIGNMENT = r"\s*(?:export\s+)?[\w.-]+\s*=[^\S\n]*"
_WINDOWS_PATH = rf"(?:[\w-]+=)?(?:{WINDOWS_ROOT}|\\\\[\w.$?-]+)\\"
_QUOTED_PATH = re.compile(rf"""({_ASSIGNMENT}(["']))({_WINDOWS_PATH}(?:(?!\2).)*)(\2[^\S\n]*(?:#.*)?)""")


def parse(text: str, file: Path, *, interpolate: bool = True) -> dict[str, str]:
    """Refuses a line that python-dotenv would skip or misread, as it may be the one that sets a key."""
    text = "\n".join(map(_with_path_escaped, plain_lines(text).split("\n")))
    for binding in parse_stream(StringIO(text)):
        if problem := _problem(binding):
            source, line = binding.original
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ConfigError(f"{file} is not valid: {problem} (at line {line}). {_fix(binding)}".rstrip())
    values = dotenv_values(stream=StringIO(text), interpolate=interpolate)
    return {name: value for name, value in values.items() if value is not None}


def _with_path_escaped(line: str) -> str:
    """A path with a lone backslash was typed as it is, so the `\\n` of `"C:\\new"` is no line end."""
    found = _QUOTED_PATH.fullmatch(line)
    if not found or "\\" not in found[3].replace("\\\\", ""):
        return line
    return found[1] + found[3].replace("\\", "\\\\") + found[4]


def _problem(binding: Binding) -> str | None:
    """It repeats nothing of the line, any part of which may be a secret."""
    if binding.error and re.match(r"""\s*(?:export )?[\w.-]+ *= *["']""", binding.original.string):
        return "expected NAME=value, with the closing quote at the end of the value"
    if binding.value and re.search(r"\n\s*(?:export )?REGLETA_\w+ *=", binding.value):
        return "a quote is left open, so the value runs into a later setting"
    # A name alone is how Docker's files pass a variable on.
    name = r"[A-Z_][A-Z0-9_]*" if binding.value is None else r"[\w.-]+"
    if binding.error or (binding.key is not None and not re.fullmatch(name, binding.key)):
        return "expected NAME=value"
    if re.match(rf"{_ASSIGNMENT}[\u2018\u201c\u201e]", binding.original.string):
        return "expected a value in straight quotes, or in none"
    if re.search(r"\0|\A[\u200b\u2060\ufeff]|[\u200b\u2060\ufeff\x1a]\Z", binding.value or ""):
        return "the value has a character that cannot be seen"
    return None


def _fix(binding: Binding) -> str:
    line = binding.original.string.strip().partition("\n")[0]
    if re.match(r"(?i)(?:setx? |\$env:)\w", line):
        return "Leave out the `set` or `$env:` before the name."
    if re.match(r"//|;|\[", line):
        return "A comment starts with #, and there are no sections."
    if re.match(r"[\w.-]+\s*:", line):
        return "Write = after the name, not a colon."
    return slip_in(line) or slip_in((binding.value or "").replace("#", ""))


def quote(value: str, *, unless_set: str | None = None) -> str:
    """What follows `NAME=`. With `unless_set`, that variable takes the value's place when it is set."""
    # python-dotenv expands `${` inside any quotes and has no escape; a nameless variable's default is one.
    text = f"${{{unless_set}:-{value}}}" if unless_set else value.replace("${", "${:-$}{")
    quoted = f'"{text.translate(_ESCAPES)}"'
    # An empty variable in front keeps escapes from being taken for a path's backslashes.
    return quoted if _with_path_escaped(f"A={quoted}") == f"A={quoted}" else '"${:-}' + quoted[1:]
