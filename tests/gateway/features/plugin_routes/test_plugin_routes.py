"""A plugin's HTTP routes are held to the agent's policy and rate, and are in the audit."""

import pytest

SHELF = """
from pathlib import Path
from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from mcp.server.mcpserver import MCPServer
from regleta import RegletaError

def regleta_server():
    server = MCPServer("shelf", log_level=None)
    for name in ("look", "take"):
        server.add_tool(lambda: "done", name=name)
    return server

def regleta_routes():
    router = APIRouter()

    @router.get("/take/{who}")
    async def take(who: str) -> str:
        with Path("taken").open("a") as ledger:
            print(who, file=ledger)
        return "taken"

    @router.get("/wrong")
    async def wrong():
        raise RegletaError("No such shelf.")

    @router.get("/broken")
    async def broken():
        return StreamingResponse(str(1 / number) for number in (1, 0))

    return router
"""
RULES = {
    "free": 'allow = ["*"], approve = ["shelf_take"]',
    "slow": 'allow = ["shelf"], rate = "2/hour"',
    "outsider": 'allow = ["shelf_look"]',
    "barred": 'allow = ["*"], deny = ["shelf_*"]',
    "by-mount": 'allow = ["*"], approve = ["shelf"]',
    "by-star": 'allow = ["*"], approve = ["*"]',
    "by-glob": 'allow = ["*"], approve = ["shelf_*"]',
    "by-each": 'allow = ["*"], approve = ["look", "take"]',
}
CONFIG = 'plugins = ["shelf"]\nadmin_key = "admin-key"\naudit_arguments = ["shelf"]\n' + "".join(
    f'agents.{name} = {{ key = "{name}-key", {rules} }}\n' for name, rules in RULES.items()
)


def test_routes_keep_to_policy_and_rate_and_leave_rows(install, serve, tmp_path):
    install("shelf", SHELF)
    served = serve(CONFIG)
    assert not served.call("look", key="slow-key")["result"].get("isError")
    answers = {name: served.get(f"/plugins/shelf/take/{name}", f"{name}-key") for name in RULES}
    limited = served.get("/plugins/shelf/take/again", "slow-key")
    assert [it.status_code for it in answers.values()] == [200, 200, 404, 404, 403, 403, 403, 403]
    assert "needs approval" in answers["by-mount"].json()["error"]["message"]
    assert limited.status_code == 429
    assert 3500 < int(limited.headers["Retry-After"]) <= 3600
    assert "Rate limit" in str(served.call("look", key="slow-key"))
    assert (tmp_path / "taken").read_text().split() == ["free", "slow"]

    for path in ("shelf/wrong?colour=red&token=hidden", "shelf/absent/admin-key", "absent/x"):
        served.get(f"/plugins/{path}", "free-key")
    with pytest.raises(Exception, match="incomplete"):
        served.get("/plugins/shelf/broken", "free-key")
    rows = [row for row in served.items("audit", "admin-key")[::-1] if row["method"] == "plugins/request"]
    assert [(row["agent"], row["outcome"], row["detail"]) for row in rows[:9]] == [
        *((name, "ok", "HTTP 200.") for name in ("free", "slow")),
        *((name, "denied", "HTTP 404.") for name in ("outsider", "barred")),
        *((name, "denied", "HTTP 403.") for name in RULES if name.startswith("by-")),
        ("slow", "limited", "HTTP 429."),
    ]
    assert [(row["name"], row["mount"], row["outcome"], row["detail"]) for row in rows[9:]] == [
        ("GET /plugins/shelf/wrong", "shelf", "error", "HTTP 422."),
        ("GET /plugins/shelf/absent/***", "shelf", "error", "HTTP 404."),
        ("GET /plugins/absent/x", None, "error", "HTTP 404."),
        ("GET /plugins/shelf/broken", "shelf", "error", "HTTP 200."),
    ]
    assert rows[9]["arguments"] == {"colour": "red", "token": "***"}
