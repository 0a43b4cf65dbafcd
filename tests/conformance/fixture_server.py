"""The server that the official conformance suite expects to find.

The suite fixes the names of the tools, resources and prompts. Nothing here knows of Regleta: the
server passes alone too, so a scenario that fails behind the gateway points at the gateway.

As a program it serves on stdio, or over HTTP on the port that it is given.
"""

import sys
import warnings

from mcp import MCPDeprecationWarning
from mcp.server.mcpserver import MCPServer

from tests.conformance.fixture import changes, content, conversation, round_trips, schemas
from tests.support import jobs

PLUGIN = """
from tests.conformance.fixture_server import build_server

def regleta_server():
    return build_server()
"""


def build_server(*, tasks=False):
    # 2026-07-28 deprecates logging, sampling and roots, and the suite still requires all three.
    warnings.filterwarnings("ignore", category=MCPDeprecationWarning)
    server = MCPServer(
        "conformance-fixture",
        version="1.0.0",
        tools=schemas.tools(),
        extensions=[jobs.Jobs()] if tasks else [],
        log_level=None,
    )
    if tasks:
        jobs.add_tools(server)
    content.add_tools(server)
    content.add_resources(server)
    content.add_prompts(server)
    conversation.add_notifying_tools(server)
    conversation.add_asking_tools(server)
    round_trips.add_single_rounds(server)
    round_trips.add_rounds_with_state(server)
    changes.add_triggers(server)
    changes.add_session_requests(server)
    return server


if __name__ == "__main__":
    if len(sys.argv) > 1:
        build_server(tasks=True).run("streamable-http", port=int(sys.argv[1]))
    else:
        build_server(tasks=True).run()
