"""A gateway to be started: its config, its plugins and its keys."""

import secrets
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.servers import Program

PLUGINS = ("template", "personnel", "docs", "sql")
SAMPLES = f"plugins = {list(PLUGINS)}\n"

SUBJECTS = Path(__file__).with_name("subjects")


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


def issue_key(gateway: Program, agent: str) -> str:
    command = [sys.executable, "-m", "regleta", "keys", "create", agent]
    return subprocess.check_output(
        command, cwd=gateway.folder, env={}, stderr=subprocess.DEVNULL, text=True
    ).strip()
