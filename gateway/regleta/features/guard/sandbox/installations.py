"""What a program must read in order to run: the system's files, and its own and its interpreter's."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

# Named one by one, as /etc, /proc and /usr/local/etc also hold passwords, keys and others' command lines.
_CODE = "bin sbin lib lib32 lib64 libexec include share"
_SYSTEM = {
    "/": "bin sbin lib lib32 lib64",
    "/usr": _CODE,
    "/usr/local": _CODE,
    "/etc": """
        ld.so.cache ld.so.conf ld.so.conf.d localtime timezone locale.alias os-release debian_version
        passwd group nsswitch.conf hosts host.conf resolv.conf gai.conf services protocols mime.types fonts
        ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies
        pki/ca-trust pki/tls/cert.pem pki/tls/certs/ca-bundle.crt pki/tls/openssl.cnf
    """,
    "/proc": "self cpuinfo meminfo stat loadavg uptime version filesystems sys/vm/overcommit_memory",
    "/sys": "devices/system/cpu kernel/mm/transparent_hugepage",
}
DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom")]

# Never a whole prefix, which may be a home folder (~/bin/tool) or a project (`python -m venv .`).
_BESIDE_BIN = (
    "pyvenv.cfg",
    "lib*/python3*",
    "lib/pypy3*",
    "lib/*.so*",
    "lib/node_modules",
    "ssl/*cert.pem",
    "ssl/openssl.cnf",
)
_OF_PYENV = ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")
_MOST_PROGRAMS = 40


def system_paths() -> list[Path]:
    return [Path(folder, name) for folder, names in _SYSTEM.items() for name in names.split()]


def installation(command: str, env: Mapping[str, str], cwd: Path) -> Iterator[Path]:
    """Follows the command through links, `#!` lines and virtual environments."""
    search_path = os.pathsep.join(str(cwd / folder) for folder in os.get_exec_path(env))
    wanted, seen = [command], set[Path]()
    while wanted and len(seen) < _MOST_PROGRAMS:
        name = wanted.pop()
        with suppress(OSError, ValueError):
            found = shutil.which(cwd / name if "/" in name else name, path=search_path)
            if not found or (program := Path(found).parent.resolve() / Path(found).name) in seen:
                continue
            seen.add(program)
            yield from _libraries(program, cwd)
            wanted += _base_python(program)
            if program.is_symlink():
                wanted.append(str(program.parent / program.readlink()))
                continue
            with program.open("rb") as file:
                start = file.readline(512)
            # A server that can write its own script must not gain a file by naming it as its interpreter.
            if start.startswith((b"#!", b"\x7fELF")):
                yield program
                wanted += _interpreters(start)
            if program.name in ("uv", "uvx"):
                wanted += [str(program.with_name("uv")), "python3", "python"]
                yield from _inside(Path(env.get("HOME", "/"), ".local/share/uv"), ["python"])


def _interpreters(first_line: bytes) -> list[str]:
    """Both programs of `#!/usr/bin/env -S node --flag`."""
    words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
    return [word for word in words if not word.startswith("-") and "=" not in word][:2]


def _base_python(program: Path) -> list[str]:
    """A virtual environment's Python may be a copy, and its scripts may start with a shell's `#!`."""
    config = program.parent.with_name("pyvenv.cfg") if program.parent.name == "bin" else None
    if not (config and config.is_file()):
        return []
    homes = re.findall(r"^home *= *(.+)", config.read_text(encoding="utf-8"), re.MULTILINE)
    return [f"{folder}/python3" for folder in (program.parent, *homes)]


def _libraries(program: Path, cwd: Path) -> Iterator[Path]:
    prefix = program.parent.parent
    if program.parent.name == "bin":
        yield from _inside(prefix, _BESIDE_BIN)
        if (prefix / "pyvenv.cfg").is_file():
            yield program.parent
    if program.parent.name == "shims" and (prefix / "versions").is_dir():
        yield from _inside(prefix, _OF_PYENV)
        for folder in (cwd, *cwd.parents):
            yield from _inside(folder, [".python-version"])
    yield from (folder for folder in program.parents if folder.name == "node_modules")


def _inside(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """Links are left out, as the server may have made them."""
    folder = folder.resolve()
    for pattern in patterns:
        yield from (path for path in folder.glob(pattern) if os.path.realpath(path) == str(path))
