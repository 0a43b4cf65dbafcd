"""The servers that the gateway is compared with, or mounts."""

import json
import sys
from pathlib import Path

from benchmarks.bench import Bench, BenchError
from benchmarks.programs import SUBJECTS
from benchmarks.servers import Program

_PEERS = Path(__file__).parents[1] / ".tools/venvs"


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
