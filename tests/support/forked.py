"""`python -m regleta` as a real process, forked from one that has imported the gateway already.

Importing is most of what a start costs, and the tests start hundreds. Plugins are still imported
anew each time. The README's examples and the tests of stdio and of installing start cold.
"""

import gc
import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from functools import cache
from importlib.util import find_spec

_PRELOADED = [
    *("regleta.cli.connection", "regleta.app.serving", "regleta.app.web", "regleta.app.gateway"),
    *("regleta.admin.access_routes", "regleta.admin.mount_routes"),
    *("mcp.server.mcpserver", "uvloop", "sqlalchemy.dialects.sqlite", "markdown_it", "rich.table"),
    # Libraries import these only as they are first used.
    *("pydantic.v1", "anyio._backends._asyncio", "anyio.from_thread", "jsonschema", "packaging.requirements"),
    *("ctypes", "sqlalchemy.dialects.postgresql", "jwt", "alembic.command"),
]
# Python and these libraries read them only as they start.
_READ_AT_IMPORT = ("PYTHON", "LC_", "LANG", "COLUMNS")


def can_fork(changes):
    """Whether a process with these changes to its environment would behave as a fresh one."""
    late = [name for name in changes if name.startswith(_READ_AT_IMPORT) and name != "PYTHONPATH"]
    return sys.platform == "linux" and not late


class Forked:
    """The part of `Popen` that the tests use. `streams` are the paths of stdin, stdout and stderr."""

    def __init__(self, arguments, cwd, env, streams):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_preloaded())
        path = [str(cwd), *filter(None, env.get("PYTHONPATH", "").split(os.pathsep)), *_standard_path()]
        self.args = arguments
        self._process = context.Process(target=_run, args=(arguments, str(cwd), env, streams, path))
        self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()


@cache
def _preloaded():
    """The fork server passes over a module that does not exist, and every start would be slow."""
    assert not (missing := [name for name in _PRELOADED if find_spec(name) is None]), missing
    return [*_PRELOADED, "psycopg"]  # An extra, which one environment goes without.


@cache
def _standard_path():
    asking = [sys.executable, "-I", "-c", "import json, sys; print(json.dumps(sys.path))"]
    return json.loads(subprocess.check_output(asking))


def _run(arguments, cwd, env, streams, path):
    # This moves all to the oldest generation. A collection would copy every page that is shared with the
    # parent, and the command's own count of frozen objects would visit each.
    gc.freeze()
    gc.unfreeze()
    for number, name in enumerate(streams):
        with open(name, "ab" if number else "rb") as stream:  # noqa: PTH123
            os.dup2(stream.fileno(), number)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:], sys.argv[1:] = path, arguments
    runpy.run_module("regleta", run_name="__main__", alter_sys=True)
