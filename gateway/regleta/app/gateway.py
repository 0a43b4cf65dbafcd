"""A gateway put together: its parts, the features that its settings turn on, its start and its stop.

Only `app`, `cli` and `testing` see a `Gateway`. Every other part is handed just those that it needs.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import anyio
from mcp.server import Server
from opentelemetry import trace

from regleta.admin.administration import Administration, Operations
from regleta.admin.config_rules import config_file
from regleta.admin.keys import IssuedKeys
from regleta.admin.reports import MountReport, PluginReporter, report_on
from regleta.admin.retention import Retention
from regleta.app.process import check_settings, scaling_warnings
from regleta.auth.authentication import Agents, ApiKeys, Authenticator
from regleta.calls import Caller
from regleta.catalogue import Catalogue
from regleta.extensions import Extension, Extensions
from regleta.features.schema_repair import repair_schema
from regleta.masking import Secrets
from regleta.mounts.base import STOP_GRACE, Mount, Observer
from regleta.mounts.loading import Plugins, Surroundings
from regleta.mounts.plugin import PluginMounts
from regleta.pipeline.access import CallerAccess
from regleta.pipeline.audit import Recorder
from regleta.pipeline.required import RequiredMounts
from regleta.pipeline.steps import Pipeline
from regleta.runtime.notifications import Notifications, ResourceSubscriptions
from regleta.runtime.registry import Registry
from regleta.runtime.reloading import Reloader
from regleta.runtime.sync import StoreSync
from regleta.settings import MountConfig, Settings
from regleta.settings.data_folder import DataFolder
from regleta.settings.tables import Rate
from regleta.store import Store, kv
from regleta.store.journal import AuditLog
from regleta.tasks import PeriodicTask
from regleta.transports.exchange import Cancellations
from regleta.transports.server import Handlers
from regleta.transports.subscriptions import Subscriptions

if TYPE_CHECKING:
    from regleta.features.cluster.reloads import Report, SharedReloads
    from regleta.features.cluster.replicas import Replicas
    from regleta.features.rates import RateLimits
    from regleta.features.rule_review import RuleReview
    from regleta.upstream.pending_calls import PendingCalls

__all__ = ["Gateway", "in_memory_server", "in_process"]


class Gateway:
    def __init__(
        self, settings: Settings, secrets: Secrets, *, serving: bool = False, plugins: Plugins | None = None
    ) -> None:
        """Opens the store and imports the plugins and features that the settings call for. Starts nothing.

        A gateway that is not `serving` runs one command, and leaves the periodic work to those that are.
        """
        self.serving = serving
        self.secrets = secrets
        self.plugins = plugins or Plugins()
        self.data_folder = folder = DataFolder(settings.data_folder)
        self.store = store = Store(folder.store_file, settings.database_url)
        self.state_key = store.write_now(kv.state_key) if store.outlives_data_folder else folder.state_key
        self._calls_end_by, self._stop_by = 0.0, math.inf

        # The kernel.
        self.extensions = extensions = Extensions()
        self.api_keys = ApiKeys(store)
        self.audit_log = AuditLog(store)
        self.registry = registry = Registry(
            settings, Agents(settings, folder, self.api_keys), secrets, extensions, repair_schema
        )
        self.sync = StoreSync(store, self.audit_log, self.api_keys, registry, extensions)
        self.authenticator = Authenticator(registry, self.api_keys, self.sync.catch_up, extensions.identify)
        self.recorder = Recorder(self.audit_log, secrets)
        self.required = RequiredMounts(registry, store, self.plugins, secrets)
        self.pipeline = Pipeline(registry, extensions, secrets, self.recorder.waiting)
        self.notifications = Notifications(registry.view)
        self.subscriptions = ResourceSubscriptions(registry.view, lambda: registry.mounts.values())
        self.cancellations = Cancellations()
        self.reloader = Reloader(registry, self, extensions, folder.path)
        self._sweeping = PeriodicTask(
            "end revoked requests", [self.sync.doubt_keys, self.authenticator.sweep]
        )
        # The pipeline's steps depend on which mounts are required, so those are worked out first.
        extensions.add(self.required, self.recorder, self.pipeline, self.notifications, self.subscriptions)

        # The admin's parts.
        self.keys = IssuedKeys(store, self.api_keys, folder, extensions, serving=serving)
        self.operations = Operations(registry, self.reloader, self.pipeline, extensions)
        self.plugin_reporter = PluginReporter(self.plugins, secrets)
        extensions.add(self.keys)
        if serving:
            extensions.add(Retention(store, lambda: registry.settings.audit_days))

        # The features, and then the mounts.
        self.relayed_reload = asyncio.Event()
        self._replicas: Replicas | None = None
        self._rates: RateLimits | None = None
        self._review: RuleReview | None = None
        self._turned_on: set[Callable[[], Extension]] = set()
        self._add_lasting_features(settings)
        self._add_features(settings)
        access = CallerAccess(lambda: registry.catalogue, registry.policy)
        self.surroundings = Surroundings(
            folder, settings.base_dir, registry.statuses, settings.variables, access
        )
        self._plugin_mounts = PluginMounts(self.plugins, self.surroundings)
        plan = self.plugins.plan(settings, self.surroundings)
        registry.swap(
            settings, registry.agents, {name: self.new_mount(name, it) for name, it in plan.items()}
        )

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

    def reports(self) -> list[MountReport]:
        return [report_on(mount, self.catalogue, self.secrets) for mount in self.mounts.values()]

    def administration(self, caller: Caller | None = None) -> Administration:
        """By default as `admin`: whoever can run a command or signal the process is that."""
        caller = caller or self.agents.named("admin")
        return Administration(caller, self.registry, self.store, self.sync, self.audit_log)

    def handlers(self) -> Handlers:
        """For one transport."""
        subscriptions = Subscriptions(self.registry, self.notifications, self.subscriptions)
        return Handlers(self.pipeline, self.registry, self.authenticator, subscriptions, self.state_key)

    # The start and the stop.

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

    # The reloader's `Builder`.

    def check(self, settings: Settings) -> None:
        check_settings(settings)

    def prepare(self, settings: Settings) -> tuple[Agents, dict[str, MountConfig]]:
        agents = Agents(settings, self.data_folder, self.api_keys)
        agents.check_usable()
        self.plugins.rescan()
        self._add_features(settings)
        return agents, self.plugins.plan(settings, self.surroundings)

    def new_mount(self, name: str, config: MountConfig) -> Mount:
        build = partial(self._plugin_mounts if config.plugin else self._upstream_mount, name, config)
        if config.isolation != "agent":
            return build(self.registry)
        from regleta.features.isolation import IsolatedMount

        return IsolatedMount(name, config, self.registry, build, repair_schema)

    def _upstream_mount(self, name: str, config: MountConfig, observer: Observer) -> Mount:
        from regleta.upstream.mount import UpstreamMount

        return UpstreamMount(name, config, observer, self.surroundings.base_dir, self._pending_calls)

    @cached_property
    def _pending_calls(self) -> "PendingCalls":
        """One for all mounts, so that a question asked before a reload can be answered after it."""
        from regleta.upstream.pending_calls import PendingCalls

        return PendingCalls()

    # The features. Each is imported only once it is on.

    def _add_features(self, settings: Settings) -> None:
        """Those that a reload can turn on. One that a later config has no use for stays, and does nothing."""
        agents = settings.agents.values()
        wanted: dict[Callable[[], Extension], bool] = {
            self._new_approvals: any(agent.approve for agent in agents),
            self._new_oidc: settings.oidc is not None,
            self._new_pins: any(mount.pin for mount in settings.mounts.values()),
            self._new_rates: any(agent.rate for agent in agents),
            self._new_rule_review: any(agent.deny or agent.approve for agent in agents),
            self._new_tool_search: any(agent.discovery == "search" for agent in agents),
        }
        for new, is_on in wanted.items():
            if is_on and new not in self._turned_on:
                self.extensions.add(new())
                self._turned_on.add(new)

    def _new_approvals(self) -> Extension:
        from regleta.features.approvals.step import Approvals

        return Approvals(self.store, self.registry)

    def _new_oidc(self) -> Extension:
        from regleta.features.oidc import Oidc

        return Oidc(lambda: self.settings.oidc, lambda name: self.agents.vouched_for(name))

    def _new_pins(self) -> Extension:
        from regleta.features.pins.screening import Pins

        return Pins(self.store, self.registry, withdraws=self.serving)

    def _new_rates(self) -> Extension:
        from regleta.features.rates import RateLimits

        self._rates = RateLimits(self.store, self._replicas.rates.spend if self._replicas else None)
        return self._rates

    def _new_rule_review(self) -> "RuleReview":
        from regleta.features.rule_review import RuleReview

        self._review = RuleReview(self.registry, logs=self.serving)
        return self._review

    def _new_tool_search(self) -> Extension:
        from regleta.features.tool_search.tools import ToolSearch

        return ToolSearch(self.registry, self.pipeline)

    def _add_lasting_features(self, settings: Settings) -> None:
        """Those that only a restart turns on."""
        host_traces = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        if host_traces or any(name.startswith("OTEL_") for name in settings.variables):
            from regleta.features.tracing.provider import tracer_provider
            from regleta.features.tracing.spans import Tracing

            if provider := tracer_provider(settings.variables, self.secrets):
                self.extensions.add(Tracing(provider, self.secrets))
        if settings.redis_url:
            from regleta.features.cluster.replicas import Replicas

            self._replicas = Replicas(
                settings.redis_url.get_secret_value(),
                self.registry,
                self.notifications,
                self.subscriptions,
                self._pending_calls,
                self.cancellations,
                on_revocation=self.keys.refuse,
                on_reload=self.relayed_reload.set,
                serving=self.serving,
            )
            self.extensions.add(self._replicas)

    async def join_the_others(
        self, last_reload: int | None = None, report: "Report | None" = None, *, owns_keys: bool = True
    ) -> "SharedReloads":
        """From now on, share reloads and restarts with the other processes on the store."""
        from regleta.features.cluster.announcements import Announcements
        from regleta.features.cluster.missed_reloads import MissedReloads
        from regleta.features.cluster.reloads import SharedReloads

        store, announcements = self.store, Announcements(self.store)
        missed = MissedReloads(
            self.registry,
            store,
            announcements,
            self.api_keys,
            self.audit_log,
            self.state_key,
            owns_keys=owns_keys,
        )
        reloads = SharedReloads(
            self.registry,
            self.reloader,
            self.sync,
            announcements,
            missed,
            config_file=lambda: config_file(
                self.settings, self.data_folder.path, is_copy=store.outlives_data_folder
            ),
            note_failure=lambda why: self.administration().note("reload", "config", why, "error"),
            tell_replicas=self._replicas.tell_of_reload if self._replicas else None,
            report=report,
        )
        self.extensions.add(reloads)
        self.extensions.start()
        await reloads.join(last_reload)
        return reloads

    async def spend_rate(self, agent: str, rate: Rate) -> None:
        assert self._rates, "An agent has a rate, so the feature is on."
        await self._rates.spend(agent, rate)

    async def rule_warnings(self) -> dict[str, list[str]]:
        """By agent, on its `deny` and `approve`."""
        return await self._review.warnings_by_agent() if self._review else {}

    def warnings(self) -> list[str]:
        """All that `regleta check` has to say of the config."""
        review = self._review or self._new_rule_review()
        return [*self.settings.warnings, *scaling_warnings(self.settings), *review.warnings()]


def in_memory_server(gateway: Gateway, agent: str) -> Server[Any]:
    """For the SDK's in-memory client."""
    return gateway.handlers().server(gateway.agents.named(agent))


@asynccontextmanager
async def in_process(settings: Settings, agent: str) -> AsyncIterator[Server[Any]]:
    """A gateway with every mount started, as `agent` sees it."""
    async with Gateway(settings, Secrets(settings.secrets())) as gateway:
        server = in_memory_server(gateway, agent)
        await gateway.start()
        yield server
