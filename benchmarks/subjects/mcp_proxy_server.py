# mypy: disable-error-code="import-not-found"
"""mcp-proxy's own command, in the fastest settings that we found. Takes a command, and then the port."""

import asyncio
import sys

import tuning
import uvloop
from mcp_proxy.__main__ import main

if __name__ == "__main__":
    *command, port = sys.argv[1:]
    # It always answers in JSON, and uvicorn takes httptools where that is installed.
    sys.argv[1:] = ["--stateless", "--log-level", "ERROR", "--port", port, "--", *command]
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    tuning.rest_the_collector()
    main()
