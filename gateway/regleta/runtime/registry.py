"""What is in force: the settings, the agents, the mounts, and the catalogue of what they list."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import cast

from regleta.auth.authentication import Agents, Suspended
from regleta.auth.policy import Policy
from regleta.calls import Caller, Grants
from regleta.catalogue import Catalogue, Section, View
from regleta.extensions import Config, Extensions
from regleta.hookspecs import MountStatus
from regleta.masking import Secrets
from regleta.mounts.base import STOP_GRACE, Mount
from regleta.mounts.instances import PersonalMount
from regleta.mounts.listing import Kind, RepairSchema
from regleta.settings import Settings

LISTING_WAIT = 15
"""Seconds that a caller's own server has to list, before the caller is answered without it."""

_SHARED_VIEWS = 8192
_OWN_VIEWS = 1024
_NARROWING_CALLERS = 1024
NARROWED_VIEWS = 16
"""For each caller, so that one who makes up paths pushes out only its own."""

logger = logging.getLogger(__name__)


class Views(dict[Grants, View]):
    """One catalogue's views, each made when it is first asked for."""

    def __init__(self, make: Callable[[Grants], View]) -> None:
        self._make = make

    def __missing__(self, grants: Grants) -> View:
        if len(self) >= _SHARED_VIEWS:
            del self[next(iter(self))]
        view = self[grants] = self._make(grants)
        return view


class Registry:
    """The mounts' `Observer`. Each change replaces the catalogue and its views whole."""

    def __init__(
        self,
        settings: Settings,
        agents: Agents,
        secrets: Secrets,
        extensions: Extensions,
        repair_schema: RepairSchema,
    ) -> None:
        """It has no mounts until the first `swap`."""
        self.settings = settings
        self.agents = agents
        self.secrets = secrets
        self.repair_schema = repair_schema
        self.mounts: dict[str, Mount] = {}
        self.catalogue = Catalogue()
        self.personal: dict[str, PersonalMount] = {}
        """The mounts whose definitions differ by caller."""
        self._reset_views()
        self.closing = False
        self._extensions = extensions
        self._warn_once = lru_cache(_OWN_VIEWS)(partial(logger.warning, "%s"))
        self._sections: dict[Mount, Section] = {}
        self._retiring: dict[Mount, asyncio.Task[None]] = {}

    @property
    def config(self) -> Config:
        return Config(self.settings, self.agents, self.mounts)

    def view(self, caller: Caller) -> View:
        return self.view_as_granted(self.agents.renewed(caller))

    def view_as_granted(self, caller: Caller) -> View:
        """For a caller who has just been renewed."""
        if self.personal and (own := self._listed_to(caller)):
            view = self._own_view(caller.grants, own)
        else:
            view = self.views[caller.grants]
        if caller.mounts is None:
            return view
        mounts = frozenset(self.mounts.keys() & caller.mounts)
        return self._narrowed_for(caller.identity)(view, caller.grants, mounts)

    async def prepare(self, caller: Caller, seconds: float = LISTING_WAIT) -> None:
        """Learn what the caller's own servers list, so that their view has it."""
        if self.personal:
            view, identity = self.view(caller), caller.identity
            usable = [mount for name, mount in self.personal.items() if view.may_use(name)]
            await asyncio.gather(*(mount.prepare(identity, seconds) for mount in usable))

    def policy(self, caller: Caller) -> Policy:
        """The whole of it, however the caller has narrowed its view. Any thread may ask."""
        caller = self.agents.renewed(caller)
        if self.personal and (own := self._listed_to(caller)):
            return cast(Policy, self._own_view(caller.grants, own).permissions)
        return self._shared_policy(caller.grants)

    def statuses(self) -> list[MountStatus]:
        failed = self.catalogue.conflicts
        return [MountStatus(name, "failed" if name in failed else m.state) for name, m in self.mounts.items()]

    def swap(self, settings: Settings, agents: Agents, mounts: dict[str, Mount]) -> None:
        """From the next call on, serve these. What was suspended stays so."""
        for name in mounts.keys() & self.mounts.keys():
            mounts[name].last_error = mounts[name].last_error or self.mounts[name].last_error
        self.settings, self.agents, self.mounts = settings, agents.current(self.agents.suspended), mounts
        self.rebuild()

    def suspend(self, suspended: Suspended) -> None:
        """Refuse this access, and no other, from the next call on."""
        if suspended != self.agents.suspended:
            self.agents = self.agents.current(suspended)
            self.rebuild()

    def rebuild(self) -> None:
        old = self.catalogue
        self._sections = {mount: self._section(mount) for mount in self.mounts.values()}
        self.catalogue = Catalogue(self._sections.values())
        self.personal = {name: it for name, it in self.mounts.items() if isinstance(it, PersonalMount)}
        self._reset_views()
        for name in self.catalogue.conflicts.keys() - old.conflicts.keys():
            logger.error("Mount %s failed: %s", name, self.catalogue.conflicts[name])
        for extension in self._extensions:
            extension.catalogue_replaced(old, self.catalogue)

    def retire(self, mount: Mount) -> asyncio.Task[None]:
        """Stop a mount that is no longer served, once its calls have ended. Their timeouts bound that."""

        async def drain_and_stop() -> None:
            while mount.busy:  # noqa: ASYNC110 - an event would cost every call, and this is rare
                await asyncio.sleep(0.05)
            await mount.stop(STOP_GRACE)
            del self._retiring[mount]

        self._retiring[mount] = asyncio.create_task(drain_and_stop())
        return self._retiring[mount]

    def begin_closing(self) -> None:
        self.closing = True

    async def stop_mounts(self, grace: float) -> None:
        await asyncio.gather(*(mount.stop(grace) for mount in (*self.mounts.values(), *self._retiring)))

    def mount_changed(self, mount: Mount) -> None:
        if self.mounts.get(mount.name) is mount:
            self.rebuild()
        elif mount.name in self.personal and not mount.stands_in:
            # Some callers' new listing. It is screened at once, as their waiting calls ask what is withheld.
            for warning in self._own_section(mount).listing.warnings:
                self._warn_once(warning)

    def resource_updated(self, mount: Mount, uri: str, agent: str | None = None) -> None:
        if (section := self.catalogue.sections.get(mount.name)) and section.mount is mount:
            for extension in self._extensions:
                extension.resource_updated(section, uri, agent)

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        announced = list(kinds)
        for extension in self._extensions:
            extension.lists_announced(mount, announced)

    def _reset_views(self) -> None:
        """Callers with equal listings share a section, and with equal grants too, a view."""
        shared = self.catalogue
        own_section = self._own_section = lru_cache(_OWN_VIEWS)(self._section)

        @lru_cache(_OWN_VIEWS)
        def own_catalogue(mounts: tuple[Mount, ...]) -> Catalogue:
            catalogue = Catalogue(map(own_section, mounts), shared)
            for name, conflict in catalogue.conflicts.items():
                logger.error("Mount %s is left out for some callers: %s", name, conflict)
            return catalogue

        @lru_cache(_OWN_VIEWS)
        def own_view(grants: Grants, mounts: tuple[Mount, ...]) -> View:
            return self._new_view(own_catalogue(mounts), grants)

        @lru_cache(_NARROWING_CALLERS)
        def narrowed_for(identity: str) -> Callable[[View, Grants, frozenset[str]], View]:
            return lru_cache(NARROWED_VIEWS)(self._narrowed_view)

        self._narrowed_for = narrowed_for
        self._shared_policy = lru_cache(_SHARED_VIEWS)(partial(self._policy, shared))
        self.views, self._own_view = Views(partial(self._new_view, shared)), own_view

    def _listed_to(self, caller: Caller) -> tuple[Mount, ...]:
        identity = caller.identity
        return tuple(own for mount in self.personal.values() if (own := mount.listed_to(identity)))

    def _section(self, mount: Mount) -> Section:
        listing, config = mount.listing, mount.config
        if mount.stands_in:  # Pins and the tools' tables are about what the server lists.
            config = config.model_copy(update={"tools": {}})
        else:
            for extension in self._extensions:
                listing = extension.screen(mount, listing)
        for extension in self._extensions:
            listing = extension.adapt(mount, config, listing)
        known, listing, length = (
            self._sections.get(mount),
            mount.masked(listing),
            self.settings.max_name_length,
        )
        unchanged = known and known.listing is listing and known.max_name_length == length
        return known if known and unchanged else Section(mount, listing, length)

    def _policy(self, catalogue: Catalogue, grants: Grants) -> Policy:
        policy = self.agents.policy(grants)
        for extension in self._extensions:
            policy = extension.amend_policy(policy, catalogue)
        return policy

    def _new_view(self, catalogue: Catalogue, grants: Grants) -> View:
        presenters = [it for extension in self._extensions if (it := extension.presenter(grants))]
        return self._with_own_tools(View(catalogue, self._policy(catalogue, grants), presenters), grants)

    def _narrowed_view(self, whole: View, grants: Grants, mounts: frozenset[str]) -> View:
        return self._with_own_tools(whole.narrowed(mounts), grants)

    def _with_own_tools(self, view: View, grants: Grants) -> View:
        if tools := [tool for extension in self._extensions for tool in extension.own_tools(view, grants)]:
            view.set_own_tools(tools, searches=grants.searches)
        return view
