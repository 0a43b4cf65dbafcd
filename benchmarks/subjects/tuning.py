"""Gives the others what Regleta gives itself. Import it first: it holds the collector until they start."""

import gc
from typing import Any

import uvicorn
import uvloop

gc.disable()


def rest_the_collector() -> None:
    """To be called once the imports are done."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


async def serve(app: Any, port: int) -> None:
    config = uvicorn.Config(
        app,
        port=port,
        http="httptools",
        ws="none",
        access_log=False,
        log_level="warning",
        proxy_headers=False,
    )
    rest_the_collector()
    await uvicorn.Server(config).serve()


def run(app: Any, port: int) -> None:
    uvloop.run(serve(app, port))
