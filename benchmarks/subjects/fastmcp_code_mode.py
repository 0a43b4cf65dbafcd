# mypy: disable-error-code="import-not-found"
"""The same FastMCP servers, with `greet` behind its code mode."""

import sys

import tuning
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp_server import gateway

gateway.add_transform(CodeMode())
tuning.run(gateway.http_app(stateless_http=True, json_response=True), int(sys.argv[1]))
