"""Takes the hooks from what an entry point names, and refuses those that would fail in silence."""

import inspect
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import pluggy
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from regleta.errors import RegletaError, nearest
from regleta.hookspecs import Hooks
from regleta.mounts.installed import Plugin

_PREFIX = "regleta_"
_ARGUMENTS = {
    hook: list(inspect.signature(spec).parameters)[1:]
    for hook, spec in vars(Hooks).items()
    if hook.startswith(_PREFIX)
}
# Above it are "regletta" and "relgeta"; below, "register" and "regular".
_LIKE_THE_PREFIX = 0.8


def plugin_from(name: str, target: object) -> Plugin:
    # A manager each, because a hook is asked of one plugin at a time.
    manager = _Manager("regleta")
    hooks = _ServerOnly(target) if isinstance(target, MCPServer) else target
    manager.register(hooks, name)
    found = {hook: impl for hook, caller in vars(manager.hook).items() for impl in caller.get_hookimpls()}
    _check_near_misses(name, hooks, found)
    if not found:
        raise RegletaError(f"The entry point of {name!r} names neither an MCPServer nor a module of hooks.")
    for hook, impl in found.items():
        _check_hook(name, hook, impl)
    # Only now, as pluggy would refuse a wrong argument in its own terms.
    manager.add_hookspecs(Hooks)
    model = manager.hook.regleta_settings()
    if not (model is None or (isinstance(model, type) and issubclass(model, BaseModel))):
        raise RegletaError(f"In the plugin {name!r}, regleta_settings must return a pydantic model class.")
    return Plugin(name, None, model, manager.hook)


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """A hook's name is enough: a forgotten decorator would otherwise fail in silence."""
        marked = super().parse_hookimpl_opts(plugin, name)
        if marked is None and name.startswith(_PREFIX) and callable(getattr(plugin, name)):
            return {}
        return marked


@dataclass(frozen=True, eq=False)
class _ServerOnly:
    server: MCPServer[Any]

    def regleta_server(self) -> MCPServer[Any]:
        return self.server


def _check_hook(name: str, hook: str, impl: pluggy.HookImpl) -> None:
    if hook not in _ARGUMENTS:
        raise _unknown_hook(name, hook)
    where, offered = f"In the plugin {name!r}, {hook}", _ARGUMENTS[hook]
    if inspect.iscoroutinefunction(impl.function) or inspect.isasyncgenfunction(impl.function):
        raise RegletaError(f"{where} must be a plain def, not async. What it returns may be async.")
    for argument in impl.argnames:
        if argument not in offered:
            advice = f"It may take {' and '.join(map(repr, offered))}." if offered else "It takes none."
            raise RegletaError(f"{where} has the unknown argument {argument!r}. {advice}")


def _check_near_misses(name: str, hooks: object, found: dict[str, pluggy.HookImpl]) -> None:
    for hook in _ARGUMENTS.keys() - found.keys():
        if getattr(hooks, hook, None) is not None:
            raise RegletaError(f"In the plugin {name!r}, {hook} must be a function.")
        for attribute in dir(hooks):
            if _is_near_miss(attribute, hook) and inspect.isroutine(getattr(hooks, attribute)):
                raise _unknown_hook(name, attribute)


def _is_near_miss(attribute: str, hook: str) -> bool:
    start, job, end = attribute.lower().rpartition(hook.removeprefix(_PREFIX))
    if not job or end or start.startswith("_"):
        return False
    return SequenceMatcher(None, start.rstrip("_"), "regleta").ratio() >= _LIKE_THE_PREFIX


def _unknown_hook(name: str, hook: str) -> RegletaError:
    # Every hook is near every other by its prefix, so the rest of the name decides.
    jobs = [known.removeprefix(_PREFIX) for known in _ARGUMENTS]
    job = nearest(hook.rpartition("_")[2], jobs)
    advice = f"Did you mean {_PREFIX + job!r}?" if job else f"This Regleta has {', '.join(_ARGUMENTS)}."
    return RegletaError(f"The plugin {name!r} has the unknown hook {hook!r}. {advice}")
