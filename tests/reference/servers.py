"""The reference servers: how each is started, mounted, and reached with no gateway between."""

import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client

from tests.conformance.listening import listening
from tests.conformance.node import node_script
from tests.support.processes import PROJECT, eventually, serving
from tests.support.requirements import program, require

HERE = Path(__file__).parent


@dataclass
class Local:
    command: list[str]

    @property
    def table(self):
        return f"command = {json.dumps(self.command[0])}\nargs = {json.dumps(self.command[1:])}"

    def connect(self, **options):
        server = StdioServerParameters(command=self.command[0], args=self.command[1:])
        return Client(server, cache=None, **options)


@dataclass
class Remote:
    url: str

    @property
    def table(self):
        return f'url = "{self.url}"'

    def connect(self, **options):
        return Client(sse_client(self.url) if self.url.endswith("/sse") else self.url, cache=None, **options)


@contextmanager
def everything(transport, port):
    script = node_script("@modelcontextprotocol/server-everything", "mcp-server-everything")
    command = [program("node"), "--require", str(HERE / "preload.cjs"), script, transport]
    if transport == "stdio":
        yield Local(command)
    else:
        with listening(command, port, env={"PORT": str(port)}):
            yield Remote(f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}")


def filesystem(folder):
    script = node_script("@modelcontextprotocol/server-filesystem", "mcp-server-filesystem")
    return Local([program("node"), script, str(folder)])


def from_pypi(name, *arguments):
    version = re.search(rf"^{name}==(\S+)", (HERE / "constraints.txt").read_text(), re.MULTILINE)[1]
    environment = PROJECT / ".tools" / "venvs" / name
    installed = any(environment.glob(f"lib/*/site-packages/{name.replace('-', '_')}-{version}.dist-info"))
    require(installed, f"{name} {version} is not in .tools/venvs/{name}: .ci/install shows how to install it")
    return Local([shutil.which(name, path=environment / "bin"), *map(str, arguments)])


@contextmanager
def mounted(folder, name, server):
    """A gateway process whose only mount is ready."""
    config = f"plugins = []\nlegacy_sessions = true\n[mounts.{name}]\n{server.table}"
    (folder / "regleta.toml").write_text(config, encoding="utf-8")
    with serving(folder) as served:
        eventually(lambda: served.mounts()[name]["state"] != "starting")
        assert served.mounts()[name]["state"] == "ready", served.output
        yield served
        assert "Traceback" not in served.output
