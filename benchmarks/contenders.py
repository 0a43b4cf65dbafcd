"""Who stands side by side, for each place where the tool may run."""

from dataclasses import dataclass
from enum import StrEnum

from benchmarks import peers, programs
from benchmarks.bench import Bench
from benchmarks.servers import Program
from benchmarks.tool_calls import Era

REGLETA, OPEN = "Regleta", "Open Regleta, no audit"
FASTMCP, FASTMCP_DEFAULT, MCP_PROXY = "FastMCP", "FastMCP, default proxy", "mcp-proxy"

_AGENT = """
[agents.bench]
allow = ["template_*", "sql", "docs"]
deny = ["*_health_check"]
approve = ["sql_*"]
rate = "100000000/hour"
"""


class Place(StrEnum):
    PLUGIN = "A plugin"
    STDIO = "A stdio server"
    HTTP = "An HTTP server"


@dataclass(frozen=True)
class Contender:
    place: Place
    name: str
    program: Program
    key: str | None = None
    eras: tuple[Era, ...] = tuple(Era)


# What is missing from the line-up, and why.
ABSENT = (
    (Place.PLUGIN, MCP_PROXY, tuple(Era), "has no plugins"),
    (Place.STDIO, MCP_PROXY, (Era.MODERN,), "lacks this protocol"),
    (Place.HTTP, MCP_PROXY, tuple(Era), "offers it only on stdio"),
)


def line_up(bench: Bench, http_server: str) -> list[Contender]:
    stdio_server = peers.bare_sdk_on_stdio("bare")

    def bare(program: Program) -> Contender:
        return Contender(Place.PLUGIN, program.name, program)

    def fastmcp(place: Place, name: str, script: str, *arguments: str) -> Contender:
        return Contender(place, name, peers.on_peer(bench, "fastmcp", script, *arguments))

    def regleta(place: Place, config: str) -> Contender:
        program = programs.guarded_regleta(bench, config + _AGENT)
        return Contender(place, REGLETA, program, programs.issue_key(program, "bench"))

    def mounting(place: Place, mount: str) -> Contender:
        """With no plugins, as the template's own `greet` would answer in the server's place."""
        return regleta(place, f"plugins = []\n{mount}prefix = false\n")

    mcp_proxy = peers.on_peer(bench, "mcp-proxy", "mcp_proxy_server.py", *stdio_server)
    return [
        bare(peers.bare_asgi(bench)),
        bare(peers.bare_sdk(bench)),
        fastmcp(Place.PLUGIN, FASTMCP, "fastmcp_server.py"),
        regleta(Place.PLUGIN, programs.SAMPLES),
        Contender(Place.PLUGIN, OPEN, programs.regleta(bench, programs.SAMPLES + "audit = false\n")),
        Contender(Place.STDIO, MCP_PROXY, mcp_proxy, eras=(Era.LEGACY,)),
        fastmcp(Place.STDIO, FASTMCP, "fastmcp_proxy.py", *stdio_server),
        mounting(Place.STDIO, peers.stdio_mount("bare")),
        fastmcp(Place.HTTP, FASTMCP_DEFAULT, "fastmcp_default_proxy.py", http_server),
        fastmcp(Place.HTTP, FASTMCP, "fastmcp_proxy.py", http_server),
        mounting(Place.HTTP, f'[mounts.bare]\nurl = "{http_server}"\n'),
    ]
