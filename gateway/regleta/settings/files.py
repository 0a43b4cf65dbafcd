"""Reads the files that people edit, and explains the slips that pasting and typing leave in them."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Any

from regleta.errors import ConfigError

# Windows editors start a file with a byte-order mark.
BOM = "\ufeff"
WINDOWS_ROOT = r"(?:[A-Za-z]:|\.\.?|~|%\w+%)"
BACKSLASH_FIX = "Inside double quotes a backslash starts an escape. Double each one, or write / in a path."

_LARGEST_MB = 64
_SAVE_AS_UTF8 = 'Save it as UTF-8, not as "ANSI" or UTF-16 ("Unicode").'
_ESCAPED_PATH = re.compile(rf"(?:[\w-]+=)?{WINDOWS_ROOT}(?:\\[^\b\t\n\f\r]*)?[\b\t\n\f\r]\w")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'""")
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
