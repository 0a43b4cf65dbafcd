"""Reads the TOML and `.env` files that people edit, and explains the mistakes of pasting and typing."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from regleta.errors import ConfigError

# Windows editors start a file with a byte-order mark.
BOM = "\ufeff"
WINDOWS_ROOT = r"(?:[A-Za-z]:|\.\.?|~|%\w+%)"
BACKSLASH_FIX = "Inside double quotes a backslash starts an escape. Double each one, or write / in a path."

_LARGEST_MB = 64
_SAVE_AS_UTF8 = 'Save it as UTF-8, not as "ANSI" or UTF-16 ("Unicode").'
_ESCAPED_PATH = re.compile(rf"(?:[\w-]+=)?{WINDOWS_ROOT}(?:\\[^\b\t\n\f\r]*)?[\b\t\n\f\r]\w")
_STRING = re.compile(r""""(?>[^"\\]|\\.)*+"|'[^']*+'""")
_SLIPS_IN_A_LINE = {
    r"\0": f"It has null characters. {_SAVE_AS_UTF8}",
    r"^\s*(?:```|~~~)": "It has a Markdown fence. Keep only what is between the ``` lines.",
    r"^(?:<{7}|={7}|>{7})": "That line marks a merge conflict. Resolve the conflict.",
    r"^\{\\rtf": "The file is rich text. Save it as plain text.",
}
_SLIPS_BETWEEN_STRINGS = {
    r"[\u2018\u2019\u201c-\u201e]": 'That line has curly quotes. Use straight ones (").',
    r"^\s*(?:\.\.\.|…)|,\s*(?:\.\.\.|…)": "The dots stand for what an example left out. Delete them.",
}

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_ASSIGNMENT = r"\s*(?:export\s+)?[\w.-]+\s*=[^\S\n]*"
_WINDOWS_PATH = rf"(?:[\w-]+=)?(?:{WINDOWS_ROOT}|\\\\[\w.$?-]+)\\"
_QUOTED_PATH = re.compile(rf"""({_ASSIGNMENT}(["']))({_WINDOWS_PATH}(?:(?!\2).)*)(\2[^\S\n]*(?:#.*)?)""")


def read_text(file: Path) -> str:
    """The text as it is saved, with its byte-order mark and line ends."""
    try:
        with file.open("rb") as stream:
            content = stream.read(_LARGEST_MB * 2**20 + 1)
        if len(content) > _LARGEST_MB * 2**20:
            raise ConfigError(f"{file} is larger than {_LARGEST_MB} MB.")
        return content.decode()
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file} is not UTF-8 text (at line {line}). {_SAVE_AS_UTF8}") from None


def plain_lines(text: str) -> str:
    """Without a byte-order mark, and with the same end to every line."""
    return StringIO(text.removeprefix(BOM), newline=None).read()


def parse_toml(text: str, file: Path) -> dict[str, Any]:
    text = plain_lines(text)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        fix = slip_in(line) or _toml_slip(line, str(error))
        raise ConfigError(f"{file} is not valid TOML: {error}. {fix}".rstrip()) from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{file} is nested too deeply, or holds too long a number.") from None


def slip_in(line: str) -> str:
    """The cause and the fix, for a line that does not parse. It repeats nothing, as it may hold a secret."""
    line = line[:10_000]
    between = _STRING.sub('""', line).partition("#")[0]
    for slips, text in ((_SLIPS_IN_A_LINE, line), (_SLIPS_BETWEEN_STRINGS, between)):
        for pattern, fix in slips.items():
            if re.search(pattern, text):
                return fix
    for character in between:
        if not character.isprintable() and character not in "\t\r\n":
            name = unicodedata.name(character, "control character").lower()
            name = "byte-order mark" if character == BOM else name
            fix = "Type a plain space in its place" if character.isspace() else "Delete it"
            return f"That line has an invisible {name} (U+{ord(character):04X}). {fix}."
    return ""


def _toml_slip(line: str, error: str) -> str:
    fixes = {
        BACKSLASH_FIX: "\\" in line and re.search(r"Unescaped|hex value|Illegal|Unterminated|scalar", error),
        "A key or a table is there twice. Keep one.": re.search(r"twice|overwrite|Duplicate", error),
        "A comment starts with #.": re.match(r"\s*(?://|/\*|;)", line),
        "This looks like JSON. `regleta import` turns a client's JSON into mounts.": re.match(r"\s*\{", line),
        "Write `key = value`.": "Expected '='" in error,
        "Write true and false in lower case.": re.search(r"=\s*(?:True|False|TRUE|FALSE)\b", line),
        "Close the quotes on the line that opens them.": re.search(r"'\\n'|Unterminated|Expected \"'", error),
        "Keep { ... } on one line, with commas only between its keys.": (
            "{" in line and re.search(r"inline table|initial character", error)
        ),
        "Put a comma between the items of a list, and ] after the last.": "Unclosed array" in error,
        "A value is text in quotes, a number, true, false or a list.": re.search(r"value|newline", error),
        "Each line is a [table], a `key = value` or a # comment.": True,
    }
    return next(fix for fix, applies in fixes.items() if applies)


def escaped_paths(value: object, where: str = "") -> Iterator[str]:
    """The keys of Windows paths that parsed, but with a line end for the `\\n` of `C:\\new`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from escaped_paths(item, f"{where}.{key}" if where else key)
    elif isinstance(value, list):
        for item in value:
            yield from escaped_paths(item, where)
    elif isinstance(value, str) and _ESCAPED_PATH.match(value):
        yield where


def parse(text: str, file: Path, *, interpolate: bool = True) -> dict[str, str]:
    """Reads `.env`. Refuses a line that python-dotenv would skip or misread, as it may set a key."""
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
