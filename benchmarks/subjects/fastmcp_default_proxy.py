# mypy: disable-error-code="import-not-found"
"""FastMCP's proxy as it comes, with a session for every call. Takes a URL, and then the port."""

import sys

import uvicorn
from fastmcp.server import create_proxy

if __name__ == "__main__":
    app = create_proxy(sys.argv[1]).http_app(stateless_http=True, json_response=True)
    uvicorn.run(app, port=int(sys.argv[2]), loop="uvloop", http="httptools", ws="none", access_log=False)
