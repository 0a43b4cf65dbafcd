"""A server whose calls are large, slow or talkative, and which can look at the memory of its process."""

import asyncio
import gc
import sys
import time

from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer

PLUGIN = "from tests.support.heavy import build_server\ndef regleta_server(): return build_server()"
MARK = "heavy:"


def build_server():
    server = MCPServer("heavy", log_level=None)

    @server.tool(structured_output=False)
    async def answer(text: str = "", size: int = 0, seconds: float = 0) -> str:
        await asyncio.sleep(seconds)
        return MARK + "r" * size

    @server.tool(structured_output=False)
    def block(text: str = "", size: int = 0, seconds: float = 0) -> str:
        time.sleep(seconds)
        return MARK + "r" * size

    @server.tool()
    async def crash(text: str = "") -> str:
        raise RuntimeError("On purpose.")

    @server.tool()
    def crash_in_thread(text: str = "") -> str:
        raise RuntimeError("On purpose.")

    @server.tool()
    async def refuse(text: str = "") -> str:
        raise MCPError(4242, "Refused on purpose.")

    @server.tool()
    async def talk(ctx: Context, text: str = "", size: int = 0, times: int = 2, seconds: float = 0) -> str:
        for step in range(times):
            await ctx.report_progress(step, times, MARK + "p" * size)
        await asyncio.sleep(seconds)
        return "talked"

    @server.tool()
    async def freeze(seconds: float, turns: int = 1) -> str:
        for _ in range(turns):
            time.sleep(seconds)
            await asyncio.sleep(0)
        return "thawed"

    @server.tool()
    async def garbage(then_collect: bool = False) -> dict[str, int]:
        """What only the collector could free since the last call. It then stays off, unless asked."""
        gc.disable()
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        parts = [part for found in gc.garbage for part in gc.get_referents(found)]
        report = {"objects": len(gc.garbage), "bytes": _bytes_in(parts)}
        del parts
        gc.garbage.clear()
        gc.collect()
        if then_collect:
            gc.enable()
        return report

    return server


def _bytes_in(parts):
    """The collector lists no text, nor a dict that holds nothing else."""
    seen, total = set(), 0
    while parts:
        if id(part := parts.pop()) not in seen and not gc.is_tracked(part):
            seen.add(id(part))
            total += sys.getsizeof(part)
            parts += part.values() if isinstance(part, dict) else gc.get_referents(part)
    return total


if __name__ == "__main__":
    transport, *port = sys.argv[1:] or ["stdio"]
    build_server().run(transport, **({"port": int(port[0])} if port else {}))
