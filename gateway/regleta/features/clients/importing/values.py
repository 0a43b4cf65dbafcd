"""Rewrites a client's strings for regleta.toml: its variables become ours, and its secrets leave."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from regleta.features.clients.importing.servers import Server, Syntax
from regleta.settings import files
from regleta.settings.credentials import Span, after_scheme, names_a_secret, secret_spans

# Stands for a variable while secrets are sought. No command line or environment can hold one.
HOLE = "\0"

_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}|\$([A-Za-z_]\w*)", re.ASCII)
# Where `$NAME` can hardly be a piece of a password or of a script.
_PLAINLY_A_VARIABLE = re.compile(r"(?:\w+ |[\w-]+=)?\$[A-Z][A-Z0-9_]+(?:/\S*)?")
_SHELL_VARIABLE = re.compile(r"([A-Za-z_]\w*)(?::-(.*))?", re.ASCII | re.DOTALL)
_EDITOR_VARIABLE = re.compile(r"env:([A-Za-z_]\w*)(?::-(.*))?", re.ASCII | re.DOTALL)
_ASKED = re.compile(r"(?:input|config|command):.+|workspace(?:Folder|Root)(?:Basename|:.+)?")
# Shorter text beside a variable is a separator or a user's name.
_SHORTEST_SECRET_PART = 8
# The gateway masks the value of a variable with the first suffix, and takes the second for ordinary.
_SECRET, _SETTING = "_SECRET", "_SETTING"


@dataclass(frozen=True)
class _Variable:
    name: str
    default: str | None = None
    stands_for: str | None = None


class Values:
    """The strings of one server, and what they need in `.env`."""

    def __init__(self, server: Server, mount: str, variables: Mapping[str, str]) -> None:
        self.secrets: dict[str, str] = {}
        self.env_lines: dict[str, str] = {}
        self.notes: list[str] = []
        self.needed: list[str] = []
        """The user's own variables that it uses with no default."""
        self.incomplete = False
        self._server = server
        self._mount = mount
        self._variables = variables
        self._asked: dict[str, str] = {}

    def rewrite(
        self, text: str, hint: str, *, name: str = "", private: bool = False, optional: bool = False
    ) -> str:
        """`name` is that of the text's variable, header or flag.

        A `private` text leaves the config even if no secret is seen in it. `optional` says that the mount
        is still valid if a variable in the text is empty.
        """
        masked, holes = self._mask(text)
        return self._assemble(masked, holes, _spans(masked, name, private), hint, optional)

    def rewrite_path(self, text: str) -> str:
        return self._assemble(*self._mask(text), {}, "path", False)

    def refer(self, name: str) -> str:
        """For a client that names a variable in a key of its own."""
        return self._refer(_Variable(name), name, "", optional=True)

    def hide(self, text: str, name: str) -> str:
        """For text that has no variables and was private already."""
        return self._assemble(text, iter(()), _spans(text, name, private=True), name, True)

    def _assemble(
        self,
        masked: str,
        holes: Iterator[str | _Variable],
        spans: Mapping[Span, str],
        hint: str,
        optional: bool,
    ) -> str:
        edges = [0, *(edge for span in spans for edge in span), len(masked)]
        result = plain = ""
        for index in range(len(edges) - 1):
            start, end = edges[index], edges[index + 1]
            stretch, suffix = masked[start:end], spans[start, end] if index % 2 else ""
            for piece in filter(None, re.split(f"({HOLE})", stretch)):
                part = next(holes) if piece == HOLE else piece
                if isinstance(part, _Variable):
                    reference = self._refer(part, hint, suffix, optional)
                elif suffix and piece != HOLE and (piece == stretch or len(piece) >= _SHORTEST_SECRET_PART):
                    reference = self._store(hint, suffix, part, files.quote(part))
                else:
                    plain += part
                    continue
                # A dollar sign just before a reference would escape it.
                result += re.sub(r"\$\Z", "${MCP_DOLLAR_SIGN:-$}", literal(plain)) + reference
                plain = ""
        return result + literal(plain)

    def _mask(self, text: str) -> tuple[str, Iterator[str | _Variable]]:
        holes: list[str | _Variable] = []

        def mask(found: re.Match[str]) -> str:
            if found[2] and not self._is_bare_variable(found):
                return found[0]
            meaning = _Variable(found[2]) if found[2] else self._meaning(found[1])
            if meaning is None:
                self.notes.append("It has a ${...} that is no variable there, which stays as text.")
                return found[0]
            holes.append(meaning)
            return HOLE

        return _PLACEHOLDER.sub(mask, text), iter(holes)

    def _is_bare_variable(self, found: re.Match[str]) -> bool:
        name, plainly = found[2], bool(_PLAINLY_A_VARIABLE.fullmatch(found.string))
        if Syntax.BARE not in self._server.syntax:
            if plainly and name not in ("HOME", "PATH"):
                self.notes.append("It does not expand $NAME, so that stays as text. Write ${NAME}.")
            return False
        if self._server.client != "gemini":
            return plainly
        # Gemini CLI leaves an unset one as it is, which is how a password keeps its dollar sign.
        starts_a_word = not re.match(r"[\w$]", found.string[: found.start()][-1:])
        return name in self._variables or (starts_a_word and name.isupper())

    def _meaning(self, inside: str) -> str | _Variable | None:
        if Syntax.EDITOR in self._server.syntax:
            known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
            if folder := self._server.workspace:
                known |= dict.fromkeys(("workspaceFolder", "workspaceRoot"), str(folder))
                known["workspaceFolderBasename"] = folder.name
            if inside in known:
                return known[inside]
            if found := _EDITOR_VARIABLE.fullmatch(inside):
                return _Variable(found[1], found[2])
            if _ASKED.fullmatch(inside):
                return self._ask(inside)
        found = _SHELL_VARIABLE.fullmatch(inside)
        return _Variable(found[1], found[2]) if found and Syntax.SHELL in self._server.syntax else None

    def _ask(self, inside: str) -> _Variable:
        """A variable for what the client would have asked of its user or its window."""
        key = inside.removeprefix("input:")
        declared = self._server.inputs.get(key, {})
        suffix = _SECRET if declared.get("password") or names_a_secret(key) else ""
        if inside not in self._asked:
            taken = {*self._asked.values(), *self.secrets}
            self._asked[inside] = next(name for name in self._names(key, suffix) if name not in taken)
        default = declared.get("default")
        usable = isinstance(default, str) and default and "}" not in default
        return _Variable(self._asked[inside], default if usable else None, f"${{{inside}}}")

    def _refer(self, variable: _Variable, hint: str, suffix: str, optional: bool) -> str:
        name, default = variable.name, variable.default
        if default and (spans := _spans(default, "secret" if suffix == _SECRET else name, bool(suffix))):
            value, quoted = self._variables.get(name, default), files.quote(default, unless_set=name)
            whole = spans.get(after_scheme(default), _SETTING)
            return self._store(f"{hint}_or_default", whole, value, quoted)
        if default is not None:
            return f"${{{name}:-{default}}}"
        self.needed.append(name)
        if name not in self._variables:
            purpose = f", for {variable.stands_for}" if variable.stands_for else ""
            self.notes.append(f"Set {name} in .env{purpose}.")
            self.incomplete |= not optional
        return f"${{{name}:-}}" if optional else f"${{{name}}}"

    def _store(self, hint: str, suffix: str, value: str, quoted: str) -> str:
        name = next(
            name
            for name in self._names(hint, suffix)
            if self.secrets.get(name, self._variables.get(name, value)) == value
            and name not in self._asked.values()
        )
        self.secrets[name] = value
        self.env_lines[name] = f"{name}={quoted}\n"
        return f"${{{name}}}"

    def _names(self, hint: str, suffix: str) -> Iterator[str]:
        """The prefix keeps them from being read as the gateway's own settings."""
        stem = "_".join(re.findall(r"[A-Z0-9]+", f"MCP {self._mount} {hint}".upper()))
        for number in count(1):
            yield stem + (f"_{number}" if number > 1 else "") + suffix


def _spans(text: str, name: str, private: bool) -> dict[Span, str]:
    """The parts of the text that go to `.env`, each with the suffix of its variable."""
    secrets = dict.fromkeys(secret_spans(text, name), _SECRET)
    whole = after_scheme(text)
    if private and whole not in secrets and text.lower() not in ("", "true", "false", "0", "1"):
        # Under its new name, the gateway must still find a secret that is inside it.
        is_random = secrets and not secret_spans(text, _SETTING)
        return {whole: _SECRET if is_random else _SETTING}
    return secrets


def literal(text: str) -> str:
    """`text` as regleta.toml must spell it so that nothing in it is expanded."""
    return text.replace("${", "$${")
