"""Turns features on: each is imported once the settings call for it, and handed only the parts it uses."""

import asyncio
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING

from opentelemetry import trace

from regleta.admin.config_rules import config_file
from regleta.app.kernel import Kernel
from regleta.app.process import scaling_warnings
from regleta.calls import Caller, Grants, Result
from regleta.catalogue import Catalogue
from regleta.extensions import Extension
from regleta.ranking import Embeddings
from regleta.runtime.reloading import Reloader
from regleta.sdk import TASK_METHODS, TASKS_EXTENSION, Params, Peer
from regleta.settings import Settings
from regleta.settings.tables import OidcConfig, Rate
from regleta.store.credentials import Slot

if TYPE_CHECKING:
    from regleta.browser.identification import Identification
    from regleta.browser.provider import Provider
    from regleta.features.accounts.credentials import Credentials
    from regleta.features.cluster.reloads import Report, SharedReloads
    from regleta.features.cluster.replicas import Replicas
    from regleta.features.forward_identity import ForwardIdentity
    from regleta.features.on_demand.mount import OnDemand
    from regleta.features.rates import RateLimits
    from regleta.features.rule_review import RuleReview
    from regleta.features.sign_in.server import SignIn
    from regleta.features.tasks.relay import Tasks
    from regleta.upstream.pending_calls import PendingCalls


class _TasksOnDemand(Extension):
    """No setting turns tasks on: a server that declares them does, or a caller who comes back for one."""

    def __init__(self, tasks: Callable[[], "Tasks"]) -> None:
        self._tasks = tasks

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        # What a person's own server declares is not in the shared catalogue.
        if any(
            TASKS_EXTENSION in it.listing.extensions or it.mount.stands_in for it in new.sections.values()
        ):
            self._tasks()

    async def answer(self, caller: Caller, method: str, params: Params, peer: Peer) -> Result | None:
        return await self._tasks().follow_up(caller, method, params, peer) if method in TASK_METHODS else None


class Features:
    def __init__(self, kernel: Kernel) -> None:
        self.relayed_reload = asyncio.Event()
        """Set for a reload that only Redis has told of."""
        self._kernel = kernel
        self._replicas: Replicas | None = None
        self._embeddings: Embeddings | None = None
        self._rates: RateLimits | None = None
        self._review: RuleReview | None = None
        self._sign_in: SignIn | None = None
        self._last_provider: tuple[OidcConfig, str, Provider] | None = None
        self._turned_on: set[Callable[[], Extension]] = set()

    def turn_on(self, settings: Settings, grants: Collection[Grants]) -> None:
        """Those that a reload can turn on. One that a later config has no use for stays, and does nothing."""
        if settings.embeddings:
            from regleta.features.embeddings import check_installed

            check_installed(settings.embeddings)
        has_rules = any(part.arguments for it in grants for part in it.parts)
        has_accounts = any(mount.account for mount in settings.mounts.values())
        wanted: dict[Callable[[], Extension], bool] = {
            self._new_account_page: has_accounts or settings.signs_in,
            self._new_approvals: any(it.approve for it in grants),
            self._new_argument_rules: has_rules,
            self._new_code_mode: any(it.scripts for it in grants),
            self._new_credentials: has_accounts,
            self._new_embeddings: settings.embeddings is not None,
            self._new_forward_identity: any(it.forward_identity for it in settings.mounts.values()),
            self._new_long_results: any(it.max_result for it in grants)
            or any(mount.max_result for mount in settings.mounts.values()),
            self._new_oidc: settings.oidc is not None,
            self._new_on_demand: any(it.start == "on-demand" for it in settings.mounts.values()),
            self._new_overrides: any(it.description or it.tools for it in settings.mounts.values()),
            self._new_pins: any(mount.pin for mount in settings.mounts.values()),
            self._new_rates: any(it.rate for it in grants),
            self._new_redaction: bool(_redacted_kinds(settings, grants)),
            self._new_rule_review: has_rules or any(it.deny or it.approve or it.approves for it in grants),
            self._new_sign_in: settings.signs_in,
            self._new_tool_search: any(it.searches for it in grants),
            self._new_webhook: self._kernel.serving and settings.webhook is not None,
        }
        for new, is_on in wanted.items():
            if is_on and new not in self._turned_on:
                self._kernel.extensions.add(new())
                self._turned_on.add(new)

    def turn_on_at_start(self, settings: Settings, on_revocation: Callable[[dict[str, str]], None]) -> None:
        """Those that only a restart turns on."""
        self._kernel.extensions.add(_TasksOnDemand(lambda: self._tasks))
        host_traces = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        if host_traces or any(name.startswith("OTEL_") for name in settings.variables):
            from regleta.features.tracing.provider import tracer_provider
            from regleta.features.tracing.spans import Tracing

            if provider := tracer_provider(settings.variables, self._kernel.secrets):
                self._kernel.extensions.add(Tracing(provider, self._kernel.secrets))
        if settings.redis_url:
            from regleta.features.cluster.replicas import Replicas

            self._replicas = Replicas(
                settings.redis_url.get_secret_value(),
                self._kernel.registry,
                self._kernel.notifications,
                self._kernel.subscriptions,
                self.pending_calls,
                self._kernel.cancellations,
                on_revocation=on_revocation,
                on_reload=self.relayed_reload.set,
                serving=self._kernel.serving,
            )
            self._kernel.extensions.add(self._replicas)

    async def join_the_others(
        self,
        reloader: Reloader,
        note_failure: Callable[[str], None],
        last_reload: int | None,
        report: "Report | None",
        *,
        owns_keys: bool,
    ) -> "SharedReloads":
        """From now on, share reloads and restarts with the other processes on the store."""
        from regleta.features.cluster.announcements import Announcements
        from regleta.features.cluster.missed_reloads import MissedReloads
        from regleta.features.cluster.reloads import SharedReloads

        kernel = self._kernel
        store, announcements = kernel.store, Announcements(kernel.store)
        missed = MissedReloads(
            kernel.registry,
            store,
            announcements,
            kernel.api_keys,
            kernel.audit_log,
            kernel.state_key,
            owns_keys=owns_keys,
        )
        reloads = SharedReloads(
            kernel.registry,
            reloader,
            kernel.sync,
            announcements,
            missed,
            config_file=lambda: config_file(
                kernel.settings, kernel.data_folder.path, is_copy=store.outlives_data_folder
            ),
            note_failure=note_failure,
            tell_replicas=self._replicas.tell_of_reload if self._replicas else None,
            report=report,
        )
        kernel.extensions.add(reloads)
        kernel.extensions.start()
        await reloads.join(last_reload)
        return reloads

    def embeddings(self) -> Embeddings | None:
        return self._embeddings

    async def spend_rate(self, caller: Caller, rate: Rate) -> None:
        assert self._rates, "An agent has a rate, so the feature is on."
        await self._rates.spend(caller, rate)

    async def revoke_account(self, slot: Slot) -> None:
        if self._new_credentials in self._turned_on:
            await self.credentials.revoke(slot)

    async def rule_warnings(self) -> dict[str, list[str]]:
        """By the heading of each agent's or group's table, on its `deny` and `approve`."""
        return await self._review.warnings_by_agent() if self._review else {}

    def warnings(self) -> list[str]:
        """All that `regleta check` has to say of the config."""
        from regleta.features.guard.sandbox.exposure import exposure_warnings

        settings, review = self._kernel.settings, self._review or self._new_rule_review()
        return [
            *settings.warnings,
            *scaling_warnings(settings),
            *exposure_warnings(settings),
            *review.warnings(),
            *(self.credentials.warnings() if self._new_credentials in self._turned_on else ()),
            *self._embeddings_warnings(),
        ]

    def check_extras(self) -> None:
        """Raises a `ConfigError` if the config needs one that is not installed."""
        if kinds := _redacted_kinds(self._kernel.settings, self._kernel.agents.all_grants):
            from regleta.features.guard.redaction.detectors import check_installed

            check_installed(kinds)
        if any(it.scripts for it in self._kernel.agents.all_grants):
            from regleta.features import code_mode

            code_mode.check_installed()

    @cached_property
    def pending_calls(self) -> "PendingCalls":
        """One for all mounts, so that a question asked before a reload can be answered after it."""
        from regleta.upstream.pending_calls import PendingCalls

        return PendingCalls()

    @cached_property
    def credentials(self) -> "Credentials":
        """One for the mounts that use them and the page that connects them."""
        from regleta.features.accounts.credentials import Credentials

        kernel = self._kernel
        return Credentials(kernel.store, kernel.vault, kernel.registry, kernel.sync.catch_up)

    @cached_property
    def on_demand(self) -> "OnDemand":
        from regleta.features.on_demand.listings import StoredListings
        from regleta.features.on_demand.mount import OnDemand

        kernel = self._kernel
        listings = StoredListings(kernel.store, lambda: kernel.vault, kernel.settings.base_dir)
        return OnDemand(listings, kernel.settings.workers if kernel.serving else 1)

    @cached_property
    def _tasks(self) -> "Tasks":
        from regleta.features.tasks.relay import Tasks

        kernel, others = self._kernel, self._replicas.tasks if self._replicas else None
        tasks = Tasks(
            kernel.registry, kernel.pipeline, kernel.required, kernel.recorder, kernel.state_key, others
        )
        kernel.extensions.add(tasks)
        kernel.pipeline.catalogue_replaced(kernel.catalogue, kernel.catalogue)  # It takes up the new step.
        return tasks

    @cached_property
    def _identification(self) -> "Identification":
        from regleta.browser.identification import Identification

        return Identification(self._kernel.registry, self._kernel.authenticator, self._provider)

    def _provider(self) -> "Provider | None":
        """The same one while its settings are, as it holds the provider's keys."""
        kernel = self._kernel
        oidc, url = kernel.settings.oidc, kernel.settings.public_url
        if not (oidc and oidc.client_id and url):
            return None
        if not self._last_provider or self._last_provider[:2] != (oidc, url):
            from regleta.features.oidc.login import ProviderLogin

            self._last_provider = oidc, url, ProviderLogin(oidc, url, kernel.store, kernel.state_key)
        return self._last_provider[2]

    def _embeddings_warnings(self) -> list[str]:
        if not (config := self._kernel.settings.embeddings):
            return []
        from regleta.features.embeddings.embedder import load_warnings

        return load_warnings(config, self._kernel.settings.base_dir)

    def _new_account_page(self) -> Extension:
        from regleta.features.account_page import AccountPage

        return AccountPage(
            self._kernel.store,
            self._kernel.registry,
            self._identification,
            accounts=lambda: self.credentials if self._new_credentials in self._turned_on else None,
            clients=lambda: self._sign_in,
        )

    @cached_property
    def forward_identity(self) -> "ForwardIdentity":
        from regleta.features.forward_identity import ForwardIdentity

        kernel = self._kernel
        return ForwardIdentity(lambda: kernel.settings, kernel.store, kernel.vault, kernel.secrets)

    def _new_approvals(self) -> Extension:
        from regleta.features.approvals.step import Approvals

        return Approvals(self._kernel.store, self._kernel.registry)

    def _new_argument_rules(self) -> Extension:
        from regleta.features.guard.arguments import ArgumentRules

        return ArgumentRules(self._kernel.registry.policy)

    def _new_code_mode(self) -> Extension:
        from regleta.features.code_mode.tool import CodeMode

        return CodeMode(self._kernel.registry, self._kernel.inner_calls)

    def _new_credentials(self) -> Extension:
        return self.credentials

    def _new_embeddings(self) -> Extension:
        from regleta.features.embeddings.service import EmbeddingService, SearchByMeaning

        kernel = self._kernel
        service = EmbeddingService(
            kernel.data_folder.path / "embeddings", kernel.settings.base_dir, one_shot=not kernel.serving
        )
        self._embeddings = service
        return SearchByMeaning(service, lambda: kernel.settings.embeddings)

    def _new_forward_identity(self) -> Extension:
        return self.forward_identity

    def _new_long_results(self) -> Extension:
        from regleta.features.guard.long_results import LongResults

        return LongResults(self._kernel.store, self._kernel.registry)

    def _new_oidc(self) -> Extension:
        from regleta.features.oidc import Oidc

        return Oidc(lambda: self._kernel.settings, lambda person: self._kernel.agents.vouched_for(person))

    def _new_on_demand(self) -> Extension:
        return self.on_demand

    def _new_overrides(self) -> Extension:
        from regleta.features.guard.overrides import Overrides

        kernel = self._kernel
        return Overrides(lambda: kernel.mounts, kernel.secrets, logs=kernel.serving)

    def _new_pins(self) -> Extension:
        from regleta.features.pins.screening import Pins

        return Pins(self._kernel.store, self._kernel.registry, withdraws=self._kernel.serving)

    def _new_rates(self) -> Extension:
        from regleta.features.rates import RateLimits

        self._rates = RateLimits(self._kernel.store, self._replicas.rates.spend if self._replicas else None)
        return self._rates

    def _new_redaction(self) -> Extension:
        from regleta.features.guard.redaction import Redaction

        return Redaction(self._kernel.registry, prepares=self._kernel.serving)

    def _new_rule_review(self) -> "RuleReview":
        from regleta.features.rule_review import RuleReview

        self._review = RuleReview(self._kernel.registry, logs=self._kernel.serving)
        return self._review

    def _new_sign_in(self) -> Extension:
        from regleta.features.sign_in.server import SignIn

        kernel = self._kernel
        self._sign_in = SignIn(
            kernel.store,
            kernel.registry,
            kernel.api_keys,
            self._identification,
            kernel.vault,
            kernel.state_key,
            kernel.sync.catch_up,
        )
        return self._sign_in

    def _new_tool_search(self) -> Extension:
        from regleta.features.tool_search.tools import ToolSearch

        kernel = self._kernel
        return ToolSearch(kernel.registry, kernel.pipeline, self.embeddings, prepares=kernel.serving)

    def _new_webhook(self) -> Extension:
        from regleta.features.webhook import Webhook

        return Webhook(self._kernel.store, self._kernel.registry)


def _redacted_kinds(settings: Settings, grants: Collection[Grants]) -> set[str]:
    return {kind for it in grants for kind in it.redact}.union(
        *(it.redact for it in settings.mounts.values())
    )
