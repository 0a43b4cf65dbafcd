"""The line of config that a sandboxed server most likely lacks, for the message of its failure."""

import json
import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from regleta.features.guard.sandbox.exposure import real_path
from regleta.features.guard.sandbox.launcher import MOVES_ABI
from regleta.upstream.stdio import Command

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
_SETTINGS_OF_DOWNLOADERS = {"npx": ".npmrc", "uvx": ".config/uv", "uv": ".config/uv"}
_GENERAL = "it may need more in `read` or `write`, `network = true` or a `cwd`"


def advice(
    command: Command, readable: Sequence[Path], private: Sequence[Path], *, network: bool, abi: int
) -> str:
    program = Path(command.argv[0]).name
    if program == "uvx" and abi < MOVES_ABI:
        return "In a sandbox, uvx needs Linux 5.19 to download. Install the server with pip instead."
    needed = list(_script(command, private))
    fixes = []
    if module := _module(command):
        folders = list(_folders_with(module, command))
        needed += folders
        if not folders:
            fixes.append(f"if {module} is an editable install, add its source folder to `sandbox.read`")
    if settings := _SETTINGS_OF_DOWNLOADERS.get(program):
        needed.append(real_path(Path(command.env.get("HOME", "/")), settings))
        if not network:
            fixes.append(f"set `sandbox.network = true` if {program} has to download it")
    for path in dict.fromkeys(needed):
        if not os.path.exists(path) or any(map(path.is_relative_to, readable)):  # noqa: PTH110
            continue
        if any(it.is_relative_to(path) for it in private):
            fixes.append(
                f"move its code from {path}, which holds the gateway's files, to a folder in `sandbox.read`"
            )
        else:
            fixes.append(f"add {json.dumps(str(path), ensure_ascii=False)} to `sandbox.read`")
    return f"It runs in a sandbox: {', and '.join(fixes) or _GENERAL}."


def _script(command: Command, private: Sequence[Path]) -> Iterator[Path]:
    """Its folder, as it may import its neighbours, unless that would open the gateway's files."""
    for word in command.argv:
        if word.endswith(_SCRIPTS) and os.path.isfile(command.cwd / word):  # noqa: PTH113
            script = real_path(command.cwd, word)
            beside_private = any(it.is_relative_to(script.parent) for it in private)
            yield script if beside_private else script.parent
            return


def _module(command: Command) -> str | None:
    names = (name.partition(".")[0] for flag, name in pairwise(command.argv) if flag == "-m")
    return next(filter(str.isidentifier, names), None)


def _folders_with(module: str, command: Command) -> Iterator[Path]:
    """Python lists a folder to import from it, so the module's own files are not enough."""
    for entry in (".", *command.env.get("PYTHONPATH", "").split(os.pathsep)):
        if any(os.path.exists(command.cwd / entry / name) for name in (module, f"{module}.py")):  # noqa: PTH110
            yield real_path(command.cwd, entry)
