"""The gateway as the client of the conformance suite's authorization scenarios, which CI has no time for.

npx --prefix tests/node conformance client --suite auth --command "python -m tests.conformance.account_client"
"""

import asyncio
import json
import os
import sys
import tempfile

import httpx2
from mcp import Client

from regleta.app.gateway import Gateway, in_memory_server
from regleta.masking import Secrets
from regleta.settings.sources import validate_settings


async def connect_and_call(url, given, folder):
    mount = {"url": url, "account": "oauth"}
    async with httpx2.AsyncClient(trust_env=False) as browser:
        if "client_id" in given:
            mount["oauth"] = {key: given[key] for key in ("issuer", "client_id", "client_secret")}
        config = {
            "plugins": [],
            "data_dir": folder,
            "mounts": {"it": mount},
            "agents": {"ann": {"allow": ["*"]}},
        }
        async with Gateway(validate_settings({"the scenario": config}), Secrets()) as gateway:
            await gateway.start()
            credentials, ann = gateway.features.credentials, gateway.agents.named("ann")
            link = await credentials.begin(ann, "it", session="browser", base_url="http://127.0.0.1:8000")
            await credentials.finish(ann, (await browser.get(link)).headers["location"], session="browser")
            async with Client(in_memory_server(gateway, "ann")) as client:
                for tool in (await client.list_tools()).tools:
                    print(tool.name, await client.call_tool(tool.name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data_dir:
        context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
        asyncio.run(connect_and_call(sys.argv[-1], context, data_dir))
