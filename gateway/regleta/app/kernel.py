"""The kernel's parts put together, and their start and stop. It knows of features only as extensions."""

import asyncio
import math
import time
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Self

import anyio

from regleta.auth.authentication import Agents, ApiKeys, Authenticator
from regleta.auth.refusals import RefusalLog
from regleta.catalogue import Catalogue
from regleta.extensions import Extensions
from regleta.masking import Secrets
from regleta.mounts.base import STOP_GRACE, Mount
from regleta.mounts.listing import RepairSchema
from regleta.mounts.loading import Plugins
from regleta.pipeline.audit import Recorder
from regleta.pipeline.inner import InnerCalls
from regleta.pipeline.required import RequiredMounts
from regleta.pipeline.steps import Pipeline
from regleta.runtime.notifications import Notifications, ResourceSubscriptions
from regleta.runtime.registry import Registry
from regleta.runtime.sync import StoreSync
from regleta.settings import Settings
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, kv
from regleta.store.journal import AuditLog
from regleta.tasks import PeriodicTask
from regleta.transports.exchange import Cancellations
from regleta.transports.server import Handlers
from regleta.transports.subscriptions import Subscriptions

if TYPE_CHECKING:
    from regleta.encryption import Vault


class Kernel:
    def __init__(
        self, settings: Settings, secrets: Secrets, plugins: Plugins, repair: RepairSchema, *, serving: bool
    ) -> None:
        """Opens the store. It has no mounts yet, and starts nothing."""
        self.serving = serving
        self.secrets = secrets
        self.plugins = plugins
        self.data_folder = folder = DataFolder(settings.data_folder)
        self.store = store = Store(folder.store_file, settings.database_url)
        self.state_key = store.write_now(kv.state_key) if store.outlives_data_folder else folder.state_key
        self._calls_end_by, self._stop_by = 0.0, math.inf

        self.extensions = extensions = Extensions()
        self.api_keys = ApiKeys(store)
        self.audit_log = AuditLog(store)
        self.registry = registry = Registry(
            settings, Agents(settings, folder, self.api_keys), secrets, extensions, repair
        )
        self.sync = StoreSync(store, self.audit_log, self.api_keys, registry, extensions)
        self._refusals = RefusalLog(self.audit_log)
        self.authenticator = Authenticator(
            registry, self.api_keys, self.sync.catch_up, extensions.identify, self._refusals
        )
        self.recorder = Recorder(self.audit_log, secrets)
        self.required = RequiredMounts(registry, store, self.plugins, secrets)
        self.pipeline = Pipeline(registry, extensions, secrets, self.recorder.waiting)
        self.inner_calls = InnerCalls(self.pipeline, registry, starts_mounts=not serving)
        self.notifications = Notifications(registry.view)
        self.subscriptions = ResourceSubscriptions(
            registry.view, lambda: registry.mounts.values(), registry.prepare
        )
        self.cancellations = Cancellations()
        self._sweeping = PeriodicTask(
            "end revoked requests",
            [self.sync.doubt_keys, self.authenticator.sweep, self._refusals.flush_if_due],
        )
        # The pipeline's steps depend on which mounts are required, so those are worked out first.
        extensions.add(self.required, self.recorder, self.pipeline, self.notifications, self.subscriptions)
        extensions.add(self.inner_calls)

    @property
    def settings(self) -> Settings:
        return self.registry.settings

    @property
    def agents(self) -> Agents:
        return self.registry.agents

    @property
    def mounts(self) -> dict[str, Mount]:
        return self.registry.mounts

    @property
    def catalogue(self) -> Catalogue:
        return self.registry.catalogue

    @cached_property
    def vault(self) -> "Vault":
        from regleta.encryption import Vault

        key = self.settings.secret_key
        return Vault(self.data_folder.key_file, key.get_secret_value() if key else None)

    def handlers(self) -> Handlers:
        """For one transport."""
        subscriptions = Subscriptions(self.registry, self.notifications, self.subscriptions)
        return Handlers(
            self.pipeline, self.registry, self.authenticator, subscriptions, self.extensions, self.state_key
        )

    async def __aenter__(self) -> Self:
        self.extensions.start()
        self.sync.start()
        if self.serving:
            self._sweeping.start()
        return self

    async def start(self, only: Collection[str] | None = None, wait: float | None = None) -> None:
        """Start the mounts together. Those that take longer than `wait` join when they are ready."""
        needed = self.required.needed
        chosen = [m for m in self.mounts.values() if only is None or m.name in only or m in needed]
        for mount in chosen:
            mount.start()
        with anyio.move_on_after(wait):
            for mount in chosen:
                await mount.settled()

    def begin_closing(self, for_calls: float, in_all: float) -> None:
        """Give the calls in flight some seconds to finish, and the mounts what is left."""
        self.registry.begin_closing()
        self._calls_end_by, self._stop_by = time.monotonic() + for_calls, time.monotonic() + in_all
        self.pipeline.close_in(for_calls)
        for extension in self.extensions:
            extension.begin_closing()

    async def __aexit__(self, *_: object) -> None:
        self.registry.begin_closing()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*(it.drain(self._calls_end_by - time.monotonic()) for it in self.extensions))
            self._refusals.flush()
            grace = max(min(STOP_GRACE, self._stop_by - time.monotonic()), 0.1)
            # The audit is saved first too, in case that a mount takes all the time that is left.
            await asyncio.gather(
                self.sync.save(self._stop_by), self.required.saved(grace), self.registry.stop_mounts(grace)
            )
            self._sweeping.abandon()
            await asyncio.gather(
                self.sync.stop(self._stop_by), *(it.stop(self._stop_by) for it in self.extensions)
            )
            self.store.close()
