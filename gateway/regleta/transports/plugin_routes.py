"""`/plugins/<mount>/...`: the routes that a plugin adds, for the agents that are allowed its mount."""

from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send

from regleta.calls import current_agent
from regleta.runtime import Gateway


def plugin_routes(gateway: Gateway) -> Mount:
    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path_params"].pop("regleta_mount")
        mount = gateway.mounts.get(name)
        if not (mount and mount.router and gateway.directory.policy(current_agent()).allows_mount(name)):
            raise HTTPException(404)
        await mount.router(scope, receive, send)

    return Mount("/plugins/{regleta_mount}", dispatch)
