"""The API against its own OpenAPI document."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.processes import PROJECT

KEY = "admin-key-0123456789"
CONFIG = f"""
plugins = []
admin_key = "{KEY}"
approval_wait = 0
audit_arguments = ["*"]

[mounts.template]
plugin = "template"

[mounts.broken]
plugin = "absent"

[mounts.pinned]
plugin = "growing"
pin = true

[agents.analyst]
allow = ["template"]
approve = ["template_sumar"]
"""
GROWING = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer

def regleta_server():
    server = MCPServer("growing", log_level=None)
    server.add_tool(lambda: "done", name="later" if Path("grown").exists() else "first")
    return server
"""
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance,negative_data_rejection,ignored_auth,unsupported_method"
)
# Generated text names nothing that exists, so some values are given, for the answers that are not errors.
KNOWN_VALUES = """
[dictionaries.agents]
values = ["admin", "analyst"]
[dictionaries.names]
values = ["template_greet", "template_health_check", "info://template/app", "template_explicar-concepto"]
[dictionaries.mounts]
values = ["template", "broken"]
[dictionaries.ids]
values = {ids}
[dictionaries.pins]
values = ["pinned_later"]

[parameters]
"query.agent" = {{ dictionary = "agents", probability = 0.5 }}
"body.agent" = {{ dictionary = "agents", probability = 0.7 }}
"body.name" = {{ dictionary = "names", probability = 0.7 }}
"path.name" = {{ dictionary = "mounts", probability = 0.5 }}
"path.id" = {{ dictionary = "ids", probability = 0.7 }}
"path.tool" = {{ dictionary = "pins", probability = 0.5 }}
"""


def test_schemathesis_finds_no_departure(serve, install):
    install("growing", GROWING)
    served = serve(CONFIG)
    served.items("pins", KEY)
    Path("grown").touch()
    served.change("mounts/pinned/restart", KEY)
    for a in range(3):
        trial = {"method": "tools/call", "name": "sumar", "arguments": {"a": a, "b": 1}, "agent": "analyst"}
        served.change("trials", KEY, trial)
    served.change("keys", KEY, {"agent": "analyst"})
    ids = [item["id"] for path in ("approvals", "keys") for item in served.items(path, KEY)]
    assert (len(ids), len(served.items("pins", KEY))) == (4, 1)
    Path("schemathesis.toml").write_text(KNOWN_VALUES.format(ids=ids))

    options = {
        "url": served.base,
        "header": f"Authorization: Bearer {KEY}",
        "checks": CHECKS,
        "phases": "coverage,fuzzing",
        "max-examples": 15,
        "seed": 8,
        "generation-database": "none",
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{served.base}/admin/api/openapi.json"]
    command += [f"--{name}={value}" for name, value in options.items()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(operations(served, KEY))}\n" in done.stdout
    assert "Traceback" not in served.output


def operations(served, key=None):
    paths = served.get("/admin/api/openapi.json", key).json()["paths"]
    return {(method, path): it for path, methods in paths.items() for method, it in methods.items()}


def test_every_route_is_described_and_documented(serve):
    served = serve("plugins = []")
    assert "ValidationError" not in served.get("/admin/api/openapi.json").text
    manual = (PROJECT / "docs/admin-api.md").read_text(encoding="utf-8")
    admin = {route: it for route, it in operations(served).items() if route[1].startswith("/admin/api/")}
    assert len({it["operationId"] for it in admin.values()}) == len(admin) > 20
    for (method, path), operation in admin.items():
        assert f"`{method.upper()} {path.removeprefix('/admin/api')}`" in manual
        assert re.fullmatch(r"[a-z]+(_[a-z]+)?", operation["operationId"])
        assert operation["description"]
        assert operation["security"] == [{"key": []}]
        failures = {status: it for status, it in operation["responses"].items() if status >= "400"}
        assert failures.keys() >= {"401", "403", "422", "500"}
        for failure in failures.values():
            assert failure["content"] == {
                "application/json": {"schema": {"$ref": "#/components/schemas/Error"}}
            }
