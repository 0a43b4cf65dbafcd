"""Makes a misspelt `deny` or `approve` entry cover what it must have meant, and warns of it."""

import asyncio
import logging
from collections.abc import Iterator
from functools import lru_cache

from regleta.auth.policy import Policy
from regleta.catalogue import Catalogue
from regleta.extensions import Extension
from regleta.features.rule_review.review import Review
from regleta.runtime.registry import Registry
from regleta.settings import Settings
from regleta.tasks import background

_LOG_AFTER = 0.2
_REVIEWS = 8
"""Of the shared catalogue, and of some with callers' own listings."""

logger = logging.getLogger(__name__)


class RuleReview(Extension):
    def __init__(self, registry: Registry, *, logs: bool) -> None:
        """It `logs` all the warnings for each config, and then those that are new."""
        self._registry = registry
        self._logs = logs
        self._started = False
        self._review_of = lru_cache(_REVIEWS)(self._new_review)
        self._logged: tuple[Settings | None, list[str]] = (None, [])
        self._logging: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._started = True

    def amend_policy(self, policy: Policy, catalogue: Catalogue) -> Policy:
        return self._review_of(catalogue).as_meant(policy)

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        self._review_of.cache_clear()
        if self._logs and self._started and (self._logging is None or self._logging.done()):
            self._logging = background(self._log())

    async def drain(self, seconds: float) -> None:
        self._logs = False
        if self._logging:
            self._logging.cancel()

    async def warnings_by_agent(self) -> dict[str, list[str]]:
        """In a thread, as it may search every name of the catalogue."""
        review = self._review_of(self._registry.catalogue)
        return await asyncio.to_thread(review.restriction_warnings, self._registry.settings)

    def warnings(self) -> Iterator[str]:
        """Also those on the entries of `allow` and `audit_arguments` that match nothing."""
        return self._review_of(self._registry.catalogue).warnings(self._registry.settings)

    def _new_review(self, catalogue: Catalogue) -> Review:
        plugins = {name: mount.config.plugin for name, mount in self._registry.mounts.items()}
        return Review(catalogue, plugins, self._review_of(catalogue.base) if catalogue.base else None)

    async def _log(self) -> None:
        catalogue = None
        while catalogue is not self._registry.catalogue:
            await asyncio.sleep(_LOG_AFTER)  # Mounts start in a burst.
            catalogue, settings = self._registry.catalogue, self._registry.settings
            if self._review_of(catalogue).is_whole:
                warnings = [warning for own in (await self.warnings_by_agent()).values() for warning in own]
                known = set(self._logged[1] if self._logged[0] is settings else ())
                for warning in warnings:
                    if warning not in known:
                        logger.warning("%s", warning)
                self._logged = (settings, warnings)
