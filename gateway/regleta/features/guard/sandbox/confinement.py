"""Turns a server's command into one that runs it in its sandbox, or says why that cannot be done."""

import asyncio
import json
import os
import platform
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from regleta.features.guard.sandbox import launcher
from regleta.features.guard.sandbox.advice import advice
from regleta.features.guard.sandbox.exposure import real_path
from regleta.features.guard.sandbox.installations import DEVICES, installation, system_paths
from regleta.settings.tables import SandboxConfig
from regleta.upstream.stdio import CannotStart, Command, helper_environment

# They then use their caches, or fail at once instead of retrying for a minute.
_OFFLINE = {"UV_OFFLINE": "1", "NPM_CONFIG_OFFLINE": "true"}


class Sandbox:
    def __init__(self, config: SandboxConfig, base_dir: Path, private: Iterable[Path]) -> None:
        """`private` is kept out of all that the server is granted without the config's asking."""
        self._config = config
        self._base_dir = base_dir
        self._private = list(private)

    @asynccontextmanager
    async def confine(self, command: Command) -> AsyncIterator[Command]:
        """For one process, whose temporary folder lasts as long as the context."""
        abi = _enforceable_abi()
        temporary = await asyncio.to_thread(
            tempfile.TemporaryDirectory, prefix="regleta-sandbox-", ignore_cleanup_errors=True
        )
        try:
            yield await asyncio.to_thread(self._through_launcher, command, Path(temporary.name), abi)
        finally:
            await asyncio.shield(asyncio.to_thread(temporary.cleanup))

    def _through_launcher(self, command: Command, temporary: Path, abi: int) -> Command:
        read, write = self._listed("read", self._config.read), self._listed("write", self._config.write)
        system = [*system_paths(), *set(installation(command.argv[0], command.env, command.cwd))]
        offline = {} if self._config.network else _OFFLINE
        plan = {
            "argv": command.argv,
            "env": _stand_ins(command.env, read, write, temporary) | offline | command.env,
            "abi": abi,
            "network": self._config.network,
            "read": read,
            "write": [*write, temporary.resolve(), *filter(Path.is_char_device, DEVICES)],
            "system": system,
            "private": self._private,
        }
        # The server's variables, such as LD_PRELOAD, must not act on the launcher, which starts unconfined.
        env = helper_environment() | {launcher.PLAN_VARIABLE: json.dumps(plan, default=str)}
        if_it_fails = advice(
            command, [*read, *write, *system], self._private, network=self._config.network, abi=abi
        )
        argv = [sys.executable, "-I", "-S", launcher.__file__]
        return Command(argv, env, command.cwd, temporary, if_it_fails)

    def _listed(self, key: str, paths: Sequence[Path]) -> list[Path]:
        writable = [real_path(self._base_dir, path) for path in self._config.write]
        found = []
        for path in paths:
            real = real_path(self._base_dir, path)
            if not real.exists():
                raise CannotStart(f"Its sandbox.{key} lists {real}, which does not exist. Create it first.")
            written = self._base_dir / path.expanduser()
            for link in filter(Path.is_symlink, (written, *written.parents)):
                if (around := _holding(link.parent, writable)) and not _holding(real, around):
                    raise CannotStart(
                        f"Its sandbox.{key} goes through the link {link}, which the server could point "
                        "anywhere. List the link's target instead."
                    )
            found.append(real)
        return found


def _holding(path: Path, folders: Sequence[Path]) -> list[Path]:
    return [folder for folder in folders if path.resolve().is_relative_to(folder)]


def _stand_ins(
    env: Mapping[str, str], read: Sequence[Path], write: Sequence[Path], temporary: Path
) -> dict[str, str]:
    """Variables for uv, npm and git, which give up when their usual files are out of reach."""
    home = Path(env.get("HOME", "/"))
    caches = {
        "UV_CACHE_DIR": Path(env.get("XDG_CACHE_HOME", home / ".cache"), "uv"),
        "UV_TOOL_DIR": Path(env.get("XDG_DATA_HOME", home / ".local/share"), "uv/tools"),
        "NPM_CONFIG_CACHE": home / ".npm",
    }
    configs = {"GIT_CONFIG_GLOBAL": home / ".gitconfig", "GIT_CONFIG_SYSTEM": Path("/etc/gitconfig")}
    variables = {"TMPDIR": str(temporary)}
    variables |= {
        name: str(temporary / name.lower()) for name, it in caches.items() if not _holding(it, write)
    }
    variables |= {name: os.devnull for name, it in configs.items() if not _holding(it, [*read, *write])}
    given = {name.upper() for name in env}  # npm reads its variables in either case.
    return {name: value for name, value in variables.items() if name not in given}


def _enforceable_abi() -> int:
    if platform.system() != "Linux":
        lack = f"it needs Linux's Landlock, and this is {platform.system()}"
    elif platform.machine() not in launcher.SYSCALLS or sys.maxsize < 2**32:
        lack = "it needs a 64-bit Python on x86 or ARM"
    elif not (abi := launcher.landlock_abi()):
        lack = "this kernel has no Landlock (Linux 5.13), or it is switched off or blocked by a container"
    else:
        return abi
    raise CannotStart(f"Its sandbox cannot be enforced, so it was not started: {lack}.")
