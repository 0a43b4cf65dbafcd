"""The servers that are compared."""

import json
import secrets
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, BenchError
from benchmarks.servers import START_TIMEOUT, Program, Server

PLUGINS = ("template", "personnel", "docs", "sql")
SAMPLES = f"plugins = {list(PLUGINS)}\n"

SUBJECTS = Path(__file__).with_name("subjects")
_PEERS = Path(__file__).parents[1] / ".tools/venvs"


def regleta(bench: Bench, config: str = SAMPLES, name: str = "Regleta") -> Program:
    folder = bench.new_folder()
    (folder / "regleta.toml").write_text(config, encoding="utf-8")
    return Program(name, (sys.executable, "-m", "regleta", "serve", "--port"), folder)


def guarded_regleta(bench: Bench, config: str, name: str = "Regleta") -> Program:
    """One whose agents have keys, so that its mounts are shown only to an admin."""
    key = secrets.token_hex()
    return replace(regleta(bench, f'admin_key = "{key}"\n{config}', name), admin_key=key)


def crowded_regleta(bench: Bench, tools: int) -> Program:
    """The samples, and a plugin with `tools` more tools that is found by entry point like any other."""
    mount = f'[mounts.crowd]\nplugin = "crowd"\nsettings = {{ tools = {tools} }}\n'
    program = regleta(bench, SAMPLES + mount, f"Regleta, {tools} more tools")
    install_plugin(program, "crowd")
    return program


def install_plugin(program: Program, name: str) -> None:
    """Makes `subjects/<name>_plugin.py` a plugin of this program."""
    shutil.copy(SUBJECTS / f"{name}_plugin.py", program.folder)
    metadata = program.folder / f"{name}-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[regleta.plugins]\n{name} = {name}_plugin\n")


def bare_asgi(bench: Bench) -> Program:
    return Program("Bare ASGI app", (sys.executable, SUBJECTS / "asgi_app.py"), bench.new_folder())


def bare_sdk(bench: Bench) -> Program:
    return Program("Bare SDK", (sys.executable, SUBJECTS / "sdk_server.py"), bench.new_folder())


def bare_sdk_on_stdio(name: str) -> list[str]:
    return [sys.executable, str(SUBJECTS / "sdk_server.py"), "--stdio", name]


def stdio_mount(name: str) -> str:
    """The config that mounts a bare SDK server."""
    command, *args = (json.dumps(word, ensure_ascii=False) for word in bare_sdk_on_stdio(name))
    return f"[mounts.{name}]\ncommand = {command}\nargs = [{', '.join(args)}]\n"


def on_peer(bench: Bench, peer: str, script: str, *arguments: str) -> Program:
    """A script of `subjects`, in the environment that `<peer>.lock` describes."""
    python = _PEERS / peer / "bin/python"
    if not python.exists():
        raise BenchError(f"There is no {python}. Run `make bench`, which installs {peer}.")
    return Program(script, (python, SUBJECTS / script, *arguments), bench.new_folder())


def issue_key(gateway: Program, agent: str) -> str:
    command = [sys.executable, "-m", "regleta", "keys", "create", agent]
    return subprocess.check_output(
        command, cwd=gateway.folder, env={}, stderr=subprocess.DEVNULL, text=True
    ).strip()


def wait_for_mounts(gateway: Server) -> None:
    """The gateway serves without waiting for a slow mount."""
    deadline = time.monotonic() + START_TIMEOUT
    while time.monotonic() < deadline and any(mount["state"] == "starting" for mount in _mounts(gateway)):
        time.sleep(0.05)
    check_mounts(gateway)


def check_mounts(gateway: Server) -> None:
    """A gateway that lost a mount would look quicker and smaller than it is."""
    for mount in _mounts(gateway):
        if mount["state"] != "ready":
            raise BenchError(f"{gateway.name}: {mount['name']} is {mount['state']}. {mount['error'] or ''}")


def _mounts(gateway: Server) -> Any:
    return gateway.get("/admin/api/mounts?limit=100")["items"]
