"""What the mounts offer, as a whole or as one agent sees it."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict

from regleta.admin.dependencies import Admin, Asked, Item, Page, errors
from regleta.catalogue import Entry
from regleta.mounts.listing import Kind

router = APIRouter(tags=["catalogue"], responses=errors(404))


class Offered(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    mount: str
    title: str | None = None
    description: str | None = None


class Tool(Offered):
    """MCP's definition, as agents are listed it, and its mount."""

    inputSchema: dict[str, Any]


class Resource(Offered):
    """MCP's definition, and its mount. A resource has a `uri`, and a template a `uriTemplate`."""

    uri: str | None = None
    uriTemplate: str | None = None


class Prompt(Offered):
    """MCP's definition, as agents are listed it, and its mount."""

    arguments: list[dict[str, Any]] | None = None


class Matches(Page[Item], Generic[Item]):
    total: int


@dataclass(frozen=True)
class _Search:
    admin: Admin
    asked: Asked
    agent: str | None
    mount: str | None
    words: set[str]

    def page(self, *kinds: Kind) -> dict[str, Any]:
        gateway = self.admin.gateway
        if self.agent:
            view = gateway.view(self.admin.agent(self.agent))
            entries = [entry for kind in kinds for entry in view.listed(kind)]
        else:
            entries = [entry for kind in kinds for entry in gateway.catalogue.entries[kind].values()]
        if self.mount:
            entries = [entry for entry in entries if entry.mount == self.mount]
        if self.words:
            entries = list(filter(self._has_every_word, entries))
        found = self.asked.of(entries, lambda entry: entry.definition | {"mount": entry.mount})
        return found | {"total": len(entries)}

    def _has_every_word(self, entry: Entry) -> bool:
        described = (entry.definition.get(field) or "" for field in ("name", "title", "description"))
        text = " ".join([entry.name, *described]).casefold()
        return all(map(text.__contains__, self.words))


async def _search(
    admin: Admin,
    asked: Asked,
    agent: Annotated[str | None, Query(description="Only what this agent may use")] = None,
    mount: str | None = None,
    search: Annotated[
        str, Query(max_length=200, description="Words, each in the name, title, URI or description")
    ] = "",
) -> _Search:
    return _Search(admin, asked, agent, mount, set(search.casefold().split()))


Search = Annotated[_Search, Depends(_search)]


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
