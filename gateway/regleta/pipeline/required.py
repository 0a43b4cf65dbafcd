"""The mounts that no call may go without, and the plugins' middleware, which makes a mount one of them."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakSet

import anyio
from sqlalchemy import Connection, select

from regleta.calls import Call, Caller, Middleware, Next, OuterCall, Result, chain, request_origin
from regleta.catalogue import Catalogue
from regleta.errors import CallFailed
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.masking import Secrets
from regleta.mounts.base import Mount, masked_answer
from regleta.mounts.instances import impersonation
from regleta.mounts.loading import Plugins
from regleta.mounts.nesting import nesting
from regleta.pipeline.steps import START_WAIT, InForce, delivery_of, valid_result
from regleta.store import Store, StoreError
from regleta.store.tables import key_values
from regleta.tasks import background

_HAS_MIDDLEWARE = "middleware:"
_OF_A_CALL: Sequence[ContextVar[Any]] = (nesting, impersonation, request_origin)

logger = logging.getLogger(__name__)


class RequiredMounts(Extension):
    """Its steps look at the mounts in force when they run, as a call may have waited through a reload."""

    def __init__(self, in_force: InForce, store: Store, plugins: Plugins, secrets: Secrets) -> None:
        self._in_force = in_force
        self._secrets = secrets
        self._store = store
        self._plugins = plugins
        self._had_middleware = store.read_now(_plugins_with_middleware)
        self._started: WeakSet[Mount] = WeakSet()
        self._saving: set[asyncio.Task[None]] = set()
        self._with_middleware: Sequence[Mount] = ()
        self.required: Sequence[Mount] = ()
        self.unready: Sequence[Mount] = ()
        """Those of the required that are starting or have failed."""

    @property
    def needed(self) -> set[Mount]:
        """What must be started before any call."""
        return {*self.required, *self._with_middleware}

    def steps(self, config: Config) -> Steps:
        approves = any(grants.approve for grants in config.agents.all_grants)
        if approves:
            yield Stage.REQUIRED, self._check
        # A reload may bring the first middleware while a call waits for its approval.
        if approves or self.needed:
            yield Stage.MIDDLEWARE, self._run_middleware

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        enabled = [mount for mount in self._in_force.mounts.values() if mount.config.enabled]
        for mount in enabled:
            if mount.state == "ready" and mount not in self._started:
                self._note_good_start(mount)
        self._with_middleware = list(filter(self._has_middleware, enabled))
        self.required = [
            mount
            for mount in enabled
            if (mount in self._with_middleware if mount.config.required is None else mount.config.required)
        ]
        before = self.unready
        self.unready = [it for it in self.required if it.state != "ready" or it.name in new.conflicts]
        if before and not self.unready and any(mount.last_error for mount in before):
            logger.info("No required mount is failing, so calls run.")

    def _problem(self, caller: Caller) -> str | None:
        """Why calls are refused, naming only the mounts that this caller may know of."""
        if not self.unready:
            return None
        view = self._in_force.view_as_granted(self._in_force.agents.renewed(caller))
        known = [it.name for it in self.unready if view.permissions.allows_mount(it.name)]
        which = f"the required mount {known[0]!r}" if known else "a required mount"
        return f"The gateway runs no calls while {which} is not ready. Retry later, or tell its admin."

    def _check(self, call: Call, next: Next) -> Awaitable[Result]:
        """Comes before approval, so that none is asked for or used up by a call that cannot run."""
        return self._when_ready(call, next) if self.unready or self._with_middleware else next(call)

    async def _when_ready(self, call: Call, next: Next) -> Result:
        await self._until_ready(call)
        return await next(call)

    def _run_middleware(self, call: Call, next: Next) -> Awaitable[Result]:
        return self._through_middleware(call, next) if self.unready or self._with_middleware else next(call)

    async def _through_middleware(self, call: Call, next: Next) -> Result:
        await self._until_ready(call)
        owners, skipped = self._with_middleware, nesting.get().skipped
        # Counted as their own calls are, so that a reload does not close one with a call inside its step.
        for mount in owners:
            mount.calls += 1
        try:
            steps = [
                partial(_in_outer_call, step, call)
                for mount in owners
                if mount.name not in skipped
                for step in mount.middleware
            ]
            result = await (masked_answer(chain(steps, next)(call), self._secrets) if steps else next(call))
        finally:
            for mount in owners:
                mount.calls -= 1
        return valid_result(call, result, delivery_of(call).peer, from_middleware=True)

    async def saved(self, seconds: float) -> None:
        if self._saving:
            await asyncio.wait(self._saving, timeout=seconds)

    async def _until_ready(self, call: Call) -> None:
        if self._starting():
            with anyio.move_on_after(START_WAIT):
                while self._starting():  # noqa: ASYNC110 - a reload may replace the mount that is awaited
                    await asyncio.sleep(0.02)
        if problem := self._problem(delivery_of(call).caller):
            raise CallFailed(problem)
        if self._starting():
            raise CallFailed("A plugin that sees every call is still starting. Retry shortly.")

    def _starting(self) -> bool:
        return any(mount.state == "starting" for mount in (*self.unready, *self._with_middleware))

    def _has_middleware(self, mount: Mount) -> bool:
        """Until it has started, and so for a plugin that no longer imports, its last good start tells."""
        if mount.middleware or mount.config.plugin is None:
            return bool(mount.middleware)
        if mount in self._started:
            return mount in self._with_middleware and mount.state != "ready"
        return self._declares_middleware(mount.config.plugin) or mount.config.plugin in self._had_middleware

    def _declares_middleware(self, name: str) -> bool:
        plugin = self._plugins.known(name)
        return plugin is not None and plugin.implements("regleta_middleware")

    def _note_good_start(self, mount: Mount) -> None:
        self._started.add(mount)
        if (plugin := mount.config.plugin) is None:
            return
        if (has := self._declares_middleware(plugin)) != (plugin in self._had_middleware):
            self._had_middleware ^= {plugin}
            saving = background(self._save(plugin, has))
            self._saving.add(saving)
            saving.add_done_callback(self._saving.discard)

    async def _save(self, plugin: str, has_middleware: bool) -> None:
        try:
            await self._store.write(_note_middleware, plugin, has_middleware)
        except StoreError as error:
            logger.warning("Cannot record whether the plugin %s has middleware. %s", plugin, error)


async def _in_outer_call(step: Middleware, original: Call, call: Call, next: Next) -> Result:
    """A step may run `next` in a task that another call started, so what belongs to this one is set again."""
    carried = [(variable, variable.get()) for variable in _OF_A_CALL]

    async def resume(call: Call) -> Result:
        tokens = [variable.set(value) for variable, value in carried]
        try:
            return await next(call)
        finally:
            for token in tokens:
                token.var.reset(token)

    # Or a caller could choose a URL at which a guard cannot reach the tools that it consults.
    with OuterCall(delivery_of(original).caller._replace(mounts=None), original, in_middleware=True):
        return await step(call, resume)


def _plugins_with_middleware(connection: Connection) -> set[str]:
    names = connection.scalars(select(key_values.c.name).where(key_values.c.name.startswith(_HAS_MIDDLEWARE)))
    return {name.removeprefix(_HAS_MIDDLEWARE) for name in names}


def _note_middleware(connection: Connection, plugin: str, has_middleware: bool) -> None:
    connection.execute(key_values.delete().where(key_values.c.name == _HAS_MIDDLEWARE + plugin))
    if has_middleware:
        connection.execute(key_values.insert().values(name=_HAS_MIDDLEWARE + plugin, value=""))
