"""The `.env` format, as python-dotenv reads it."""

from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from regleta.cli.importing.files import BOM
from regleta.errors import RegletaError

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def parse(text: str, file: Path, *, interpolate: bool = True) -> dict[str, str]:
    text = text.removeprefix(BOM)
    for binding in parse_stream(StringIO(text, newline=None)):
        if binding.error:
            source, line = binding.original
            line += source.removesuffix(source.lstrip()).count("\n")
            raise RegletaError(f"{file} is not valid: expected NAME=value (at line {line}).")
    values = dotenv_values(stream=StringIO(text, newline=None), interpolate=interpolate)
    return {name: value for name, value in values.items() if value is not None}


def quote(value: str, *, unless_set: str | None = None) -> str:
    """What follows `NAME=`. With `unless_set`, that variable takes the value's place when it is set."""
    # python-dotenv expands `${` inside any quotes and has no escape; a nameless variable's default is one.
    text = f"${{{unless_set}:-{value}}}" if unless_set else value.replace("${", "${:-$}{")
    return f'"{text.translate(_ESCAPES)}"'
