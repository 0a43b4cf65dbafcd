"""The admin API on mounts: what is mounted, what it lists, reloads, restarts and test calls."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, Self
from urllib.parse import unquote

import anyio
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator

from regleta.admin.administration import Operations
from regleta.admin.api import Admin, Asked, Item, Page, change_errors, errors
from regleta.admin.direct_calls import Method, Trial, cancel_on_hang_up
from regleta.admin.guard_notes import SOMEONE, Origins, guard_notes
from regleta.admin.reports import MountReport, PluginReport, PluginReporter, report_on
from regleta.auth.authentication import Authenticator
from regleta.auth.policy import Policy
from regleta.calls import NOBODY, Caller
from regleta.catalogue import Entry
from regleta.mounts.listing import Kind
from regleta.runtime.registry import Registry
from regleta.runtime.reloading import Reloaded
from regleta.text import fold
from regleta.transports.server import LOGIN


class Listed(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    mount: str
    title: str | None = None
    description: str | None = None
    guard: list[str] = Field([], description="What the config does to it, if anything, in words")


class Tool(Listed):
    """MCP's definition, as agents are listed it, and its mount."""

    inputSchema: dict[str, Any]
    needs_account: bool = Field(
        False, description="It stands in for a mount's tools until its caller connects"
    )


class Resource(Listed):
    """MCP's definition, and its mount. A resource has a `uri`, and a template a `uriTemplate`."""

    uri: str | None = None
    uriTemplate: str | None = None


class Prompt(Listed):
    """MCP's definition, as agents are listed it, and its mount."""

    arguments: list[dict[str, Any]] | None = None


class Matches(Page[Item], Generic[Item]):
    total: int


@dataclass(frozen=True)
class _Search:
    admin: Admin
    asked: Asked
    caller: Caller | None
    mount: str | None
    words: set[str]

    def page(self, *kinds: Kind) -> dict[str, Any]:
        registry = self.admin.registry
        caller = self.caller or NOBODY
        view = registry.view(caller) if self.caller else None
        if view:
            entries = [entry for kind in kinds for entry in view.listed(kind)]
        else:
            entries = [entry for kind in kinds for entry in registry.catalogue.entries[kind].values()]
        if self.mount:
            entries = [entry for entry in entries if entry.mount == self.mount]
        if self.words:
            entries = list(filter(self._has_every_word, entries))

        policy = registry.policy(caller) if self.caller else Policy()
        origins = Origins(registry, caller)

        def shown(entry: Entry) -> dict[str, Any]:
            # A server's own field of that name must not pass for the gateway's word.
            definition = view.definition(entry) if view else entry.definition
            item = {key: value for key, value in definition.items() if key not in ("guard", "needs_account")}
            if entry.section.mount.stands_in and entry.section.mount.config.account:
                item["needs_account"] = True
            notes = [*origins.notes(entry), *guard_notes(entry, caller.grants, policy)]
            return item | {"mount": entry.mount} | ({"guard": notes} if notes else {})

        return self.asked.of(entries, shown) | {"total": len(entries)}

    def _has_every_word(self, entry: Entry) -> bool:
        described = (entry.definition.get(field) or "" for field in ("name", "title", "description"))
        text = fold(" ".join([entry.name, unquote(entry.name), *described]))
        return all(map(text.__contains__, self.words))


async def _search(
    admin: Admin,
    asked: Asked,
    agent: Annotated[str | None, Query(description="Only what this agent or person may use")] = None,
    group: Annotated[list[str] | None, Query(description="As if a token named these groups")] = None,
    mount: str | None = None,
    search: Annotated[
        str,
        Query(
            max_length=200,
            description="Words, each in the name, title, URI or description, in any case or accents",
        ),
    ] = "",
) -> _Search:
    caller = admin.previewed(agent or SOMEONE, group or ()) if agent or group else None
    if caller and caller.identity == admin.caller.identity:
        # Only the admin's own accounts may be used to learn what their servers list.
        await admin.registry.prepare(admin.caller)
    return _Search(admin, asked, caller, mount, set(fold(search).split()))


Search = Annotated[_Search, Depends(_search)]


class TrialRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: Method
    name: str = Field(description="A name, or a resource's URI")
    arguments: dict[str, Any] | None = None
    agent: str | None = Field(None, description="Whose call it is; by default, the caller's")

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        if self.method == "resources/read" and self.arguments:
            raise ValueError("a read takes no arguments; put them in its URI")
        if self.method == "prompts/get" and not all(type(v) is str for v in (self.arguments or {}).values()):
            raise ValueError("a prompt's arguments are strings")
        return self


def mounts_router(registry: Registry, operations: Operations, plugins: PluginReporter) -> APIRouter:
    router = APIRouter(tags=["mounts"])

    @router.get("/plugins", response_model=Page[PluginReport])
    async def list_plugins(asked: Asked) -> Any:
        """Every installed plugin, mounted or not, with the JSON Schema of its settings if it has one."""
        return asked.of(await plugins.reports(registry.mounts))

    @router.get("/mounts", response_model=Page[MountReport])
    async def list_mounts(asked: Asked) -> Any:
        """Every mount, in mount order. Its `config` has the keys that were set, with secrets masked."""
        return asked.of(
            [report_on(it, registry.catalogue, registry.secrets) for it in registry.mounts.values()]
        )

    @router.post("/reload", responses=change_errors())
    async def reload(admin: Admin) -> Reloaded:
        """Apply the config file as it is now. If it is wrong, the running config stays and this says why."""
        return await operations.reload(admin)

    @router.post("/mounts/{name}/restart", responses=change_errors(404))
    async def restart_mount(admin: Admin, name: str) -> MountReport:
        """End the mount's server, once its calls have finished, and start it again."""
        return await operations.restart(admin, name)

    return router


def catalogue_router() -> APIRouter:
    router = APIRouter(tags=["catalogue"], responses=errors(404))

    @router.get("/tools", response_model=Matches[Tool], response_model_exclude_unset=True)
    async def list_tools(search: Search) -> Any:
        """The tools that are served. Those that a pin withholds are not here."""
        return search.page(Kind.TOOL)

    @router.get("/resources", response_model=Matches[Resource], response_model_exclude_unset=True)
    async def list_resources(search: Search) -> Any:
        """Resources, and then templates."""
        return search.page(Kind.RESOURCE, Kind.TEMPLATE)

    @router.get("/prompts", response_model=Matches[Prompt], response_model_exclude_unset=True)
    async def list_prompts(search: Search) -> Any:
        """The prompts that are served."""
        return search.page(Kind.PROMPT)

    return router


def trials_router(operations: Operations, authenticator: Authenticator) -> APIRouter:
    router = APIRouter(tags=["catalogue"])

    @router.post("/trials", responses=change_errors(404))
    async def run_trial(admin: Admin, wanted: TrialRequest, request: Request) -> Trial:
        """Make one call as an agent, with its policy, rate, approvals and scopes. Hanging up cancels it."""
        trial: Trial | None = None
        caller = operations.caller_to_try(admin, wanted.agent, wanted.name)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_on_hang_up, request.receive, tasks.cancel_scope)
            # Unlike a change, a call ends with its key.
            with authenticator.watching(tasks.cancel_scope, request.scope[LOGIN]):
                trial = await operations.try_as(
                    admin, caller, wanted.method, wanted.name, wanted.arguments or {}
                )
            tasks.cancel_scope.cancel()
        if trial is None:
            raise HTTPException(
                403,
                "The key or token stopped being valid during the test call, which may have had its effect.",
            )
        return trial

    return router
