"""A gateway put together: the kernel, the admin's parts, and the features that its settings turn on.

Only `app`, `cli` and `testing` see a `Gateway`. Every other part is handed just those that it needs.
"""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from mcp.server import Server

from regleta.admin.administration import Administration, Operations
from regleta.admin.keys import IssuedKeys
from regleta.admin.reports import MountReport, PluginReporter, report_on
from regleta.admin.retention import Retention
from regleta.app.features import Features
from regleta.app.kernel import Kernel
from regleta.app.process import check_settings
from regleta.auth.authentication import Agents
from regleta.calls import Caller
from regleta.features.schema_repair import repair_schema
from regleta.masking import Secrets
from regleta.mounts.base import Mount, Observer
from regleta.mounts.loading import Plugins, Surroundings
from regleta.mounts.plugin import PluginMounts
from regleta.pipeline.access import CallerAccess
from regleta.runtime.reloading import Reloader
from regleta.settings import MountConfig, Settings
from regleta.store.kv import StoredValues

if TYPE_CHECKING:
    from regleta.features.cluster.reloads import Report, SharedReloads
    from regleta.upstream.http_client import HttpClient, SharedTls, WrapHttp
    from regleta.upstream.stdio import Confine


class Gateway(Kernel):
    def __init__(
        self, settings: Settings, secrets: Secrets, *, serving: bool = False, plugins: Plugins | None = None
    ) -> None:
        """Opens the store and imports the plugins and features that the settings call for. Starts nothing.

        A gateway that is not `serving` runs one command, and leaves the periodic work to those that are.
        """
        super().__init__(settings, secrets, plugins or Plugins(), repair_schema, serving=serving)
        registry, extensions, folder = self.registry, self.extensions, self.data_folder
        self.reloader = Reloader(registry, self, extensions, folder.path)

        self.keys = IssuedKeys(self.store, self.api_keys, folder, extensions, serving=serving)
        self.operations = Operations(registry, self.reloader, self.pipeline, extensions)
        self.plugin_reporter = PluginReporter(self.plugins, secrets)
        extensions.add(self.keys)
        if serving:
            extensions.add(Retention(self.store, lambda: registry.settings.audit_days))

        self.features = Features(self)
        self.features.turn_on_at_start(settings, on_revocation=self.keys.refuse)
        self.features.turn_on(settings, self.agents.all_grants)

        access = CallerAccess(lambda: registry.catalogue, registry.policy)
        self.surroundings = Surroundings(
            folder,
            settings.base_dir,
            registry.statuses,
            settings.variables,
            access,
            self.inner_calls.call,
            self.features.embeddings,
            StoredValues(self.store),
        )
        self._plugin_mounts = PluginMounts(self.plugins, self.surroundings)
        plan = self.plugins.plan(settings, self.surroundings)
        registry.swap(
            settings, registry.agents, {name: self.new_mount(name, it) for name, it in plan.items()}
        )

    async def probe(self, only: Collection[str] | None = None, wait: float | None = None) -> None:
        """Like `start`, but it also runs the on-demand servers whose lists are remembered."""
        for mount in self.mounts.values():
            mount.must_connect = True
        await self.start(only, wait)

    def reports(self) -> list[MountReport]:
        return [report_on(mount, self.catalogue, self.secrets) for mount in self.mounts.values()]

    def administration(self, caller: Caller | None = None) -> Administration:
        """By default as `admin`: whoever can run a command or signal the process is that."""
        caller = caller or self.agents.named("admin")
        return Administration(caller, self.registry, self.store, self.sync, self.audit_log)

    async def join_the_others(
        self, last_reload: int | None = None, report: "Report | None" = None, *, owns_keys: bool = True
    ) -> "SharedReloads":
        def note_failure(why: str) -> None:
            self.administration().note("reload", "config", why, "error")

        return await self.features.join_the_others(
            self.reloader, note_failure, last_reload, report, owns_keys=owns_keys
        )

    # The reloader's `Builder`.

    def check(self, settings: Settings) -> None:
        check_settings(settings)

    def prepare(self, settings: Settings) -> tuple[Agents, dict[str, MountConfig]]:
        agents = Agents(settings, self.data_folder, self.api_keys)
        agents.check_usable()
        self.plugins.rescan()
        plan = self.plugins.plan(settings, self.surroundings)
        self.features.turn_on(settings, agents.all_grants)  # Last, so that no failure leaves one unstarted.
        return agents, plan

    def new_mount(self, name: str, config: MountConfig) -> Mount:
        if config.account:
            return self._account_mount(name, config)
        build: Callable[[Observer], Mount] = (
            partial(self._plugin_mounts, name, config)
            if config.plugin
            else partial(self._upstream_mounts(name), config)
        )
        if config.isolation == "agent":
            from regleta.features.isolation import IsolatedMount

            build = partial(IsolatedMount, name, config, build=build)
        if config.start == "on-demand":
            from regleta.features.on_demand.mount import OnDemandMount

            return OnDemandMount(name, config, self.registry, build, self.features.on_demand)
        return build(self.registry)

    def _account_mount(self, name: str, config: MountConfig) -> Mount:
        from regleta.features.accounts.mount import AccountMount

        return AccountMount(
            name,
            config,
            self.registry,
            self._upstream_mounts(name),
            self.features.credentials,
            lambda: self.settings.public_url,
            self._own_listing_changed,
            self.features.on_demand.listings if config.start == "on-demand" else None,
        )

    def _own_listing_changed(self, identity: str, *, unknown: bool) -> None:
        self.notifications.own_listing_changed(identity, unknown=unknown)
        self.subscriptions.listing_changed()
        if unknown:
            self.subscriptions.learn_listings(identity)

    def _upstream_mounts(self, name: str) -> Callable[..., Mount]:
        """Makes one mount's instances."""
        from regleta.upstream.http_client import SharedTls

        return partial(self._upstream_mount, name, SharedTls())

    def _upstream_mount(
        self,
        name: str,
        tls: "SharedTls",
        config: MountConfig,
        observer: Observer,
        with_token: "WrapHttp | None" = None,
    ) -> Mount:
        from regleta.upstream.mount import UpstreamMount

        base_dir, pending_calls = self.surroundings.base_dir, self.features.pending_calls
        with_identity = self.features.forward_identity.wrap if config.forward_identity else None

        def wrap_http(http: "HttpClient") -> "HttpClient":
            for wrap in filter(None, (with_identity, with_token)):
                http = wrap(http)
            return http

        return UpstreamMount(
            name, config, observer, base_dir, pending_calls, self._confinement(config), tls, wrap_http
        )

    def _confinement(self, config: MountConfig) -> "Confine":
        if config.sandbox is None:
            return nullcontext
        from regleta.features.guard.sandbox.confinement import Sandbox
        from regleta.features.guard.sandbox.exposure import private_paths

        private = private_paths(self.settings).values()
        return Sandbox(config.sandbox, self.surroundings.base_dir, private).confine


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
