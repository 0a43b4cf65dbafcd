"""The `.env` format, as python-dotenv reads it."""

import re
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from regleta.errors import ConfigError

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def parse(text: str, file: Path, *, interpolate: bool = True) -> dict[str, str]:
    """Refuses a line that python-dotenv would skip or misread, as it may be the one that sets a key."""
    text = text.removeprefix("\ufeff")
    for binding in parse_stream(StringIO(text, newline=None)):
        if problem := _problem(binding):
            source, line = binding.original
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ConfigError(f"{file} is not valid: {problem} (at line {line}).")
    values = dotenv_values(stream=StringIO(text, newline=None), interpolate=interpolate)
    return {name: value for name, value in values.items() if value is not None}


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
    return None


def quote(value: str, *, unless_set: str | None = None) -> str:
    """What follows `NAME=`. With `unless_set`, that variable takes the value's place when it is set."""
    # python-dotenv expands `${` inside any quotes and has no escape; a nameless variable's default is one.
    text = f"${{{unless_set}:-{value}}}" if unless_set else value.replace("${", "${:-$}{")
    return f'"{text.translate(_ESCAPES)}"'
