"""A mount with `account`: each person reaches its server as themselves, and is listed what it lists them."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakValueDictionary

import anyio
import pydantic_core

from regleta import naming
from regleta.calls import Result
from regleta.errors import DENIED, CallFailed, Refused, RegletaError
from regleta.features.accounts.mount_access import Credentials, OwnSecrets, WithToken, config_for
from regleta.mounts.base import STOP_GRACE, Mount, Observer, start_failed
from regleta.mounts.instances import Instance, PersonalMount, is_impersonated
from regleta.mounts.listing import Kind, Listing, MaskedListings
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig
from regleta.upstream.http_client import WrapHttp

MAX_PEOPLE = 20_000
"""Whose listings are remembered. One that is forgotten is read again when it is needed."""

_READ_AGAIN_AFTER = 3600

NewInstance = Callable[[MountConfig, Observer, WrapHttp], Mount]


class ListingListener(Protocol):
    def __call__(self, identity: str, *, unknown: bool) -> None: ...


class StoredListings(Protocol):
    """People's listings in the store, for `start = "on-demand"`."""

    async def get(self, mount: str, config: MountConfig, identity: str) -> Listing | None: ...

    def put(self, mount: str, config: MountConfig, listing: Listing, identity: str) -> None: ...

    def remove(self, mount: str, identity: str) -> None: ...


class _Known(NamedTuple):
    listed: "_Listed"
    at: float


class AccountMount(PersonalMount):
    """It is ready with nobody connected, as it never reaches the server in its own name."""

    def __init__(
        self,
        name: str,
        config: MountConfig,
        observer: Observer,
        new_instance: NewInstance,
        credentials: Credentials,
        public_url: Callable[[], str | None],
        on_listing: ListingListener,
        stored: StoredListings | None,
    ) -> None:
        super().__init__(name, config, observer)
        self.listing = _connect_listing(name, prefixed=config.prefix) if config.enabled else Listing()
        self._new_instance = new_instance
        self._credentials = credentials
        self._public_url = public_url
        self._on_listing = on_listing
        self._stored = stored
        self._known: dict[str, _Known] = {}
        self._listings: WeakValueDictionary[bytes, _Listed] = WeakValueDictionary()

    def listed_to(self, identity: str) -> Mount | None:
        if (known := self._known.get(identity)) is None:
            return None
        known.listed.config = self.config  # A reload may have changed what is applied around the server.
        return known.listed

    async def prepare(self, identity: str, seconds: float) -> None:
        known = self._known.get(identity)
        is_fresh = known and (self._stored or time.monotonic() - known.at < _READ_AGAIN_AFTER)
        if is_fresh or not self.config.enabled:
            return
        # `why_unlisted` tells the person of any failure.
        with suppress(RegletaError), anyio.move_on_after(seconds):
            if await self._recall(identity):
                return
            instance = await self._instance(identity)
            with instance as mount, anyio.move_on_after(instance.started + seconds - time.monotonic()):
                if not known:
                    await mount.settled()
            if self._stored and mount.state == "ready":
                instance.last_used = -math.inf  # It was started only for its lists.

    async def _recall(self, identity: str) -> bool:
        if not self._stored or is_impersonated() or not (token := await self._token(identity)):
            return False
        listing = await self._stored.get(self.name, config_for(self.config, token), identity)
        if listing and identity not in self._known and self._credentials.connected(identity, self.name):
            self._know(identity, listing)
        return identity in self._known

    async def why_unlisted(self, identity: str) -> str:
        link = f"{(self._public_url() or '').rstrip('/')}/account/connect/{self.name}"
        if not self._public_url():
            link += " on this gateway"
        if self._credentials.connected(identity, self.name):
            why = (instance := self._instances.get(identity)) and instance.mount.error
            return (
                f"Your account for {self.name} is connected, but its server has not listed its tools to you. "
                f"{why or 'Try again shortly.'} To connect anew, open {link}"
            )
        problem = self._credentials.problem(identity, self.name) or f"{self.name} needs your own account."
        return f"{problem} To connect it, open {link} in a browser, then list the tools again."

    def _on_account(self, identity: str, mount: str) -> None:
        """It was connected, replaced, disconnected or refused, in any process."""
        if mount == self.name:
            self._forget(identity)

    def _forget(self, identity: str) -> None:
        self._known.pop(identity, None)
        if self._stored:
            self._stored.remove(self.name, identity)
        self._end(identity, partial(self._drain_while_connected, identity))
        self._on_listing(identity, unknown=True)

    def mount_changed(self, mount: Mount) -> None:
        if mount.state != "ready" or (identity := self._owner_of(mount)) is None:
            return
        before = self.listed_to(identity)
        listed = self._know(identity, MaskedListings().of(mount.listing, mount.secrets))
        mount.listing, mount.withheld = listed.listing, listed.withheld
        if self._stored and listed is not before:
            self._stored.put(self.name, mount.config, listed.listing, identity)

    def _know(self, identity: str, listing: Listing) -> Mount:
        if (listed := self._listings.get(digest := _digest(listing))) is None:
            listed = self._listings[digest] = _Listed(self, listing)
            self._observer.mount_changed(listed)
        before = self._known.pop(identity, None)
        self._known[identity] = _Known(listed, time.monotonic())
        if len(self._known) > MAX_PEOPLE:
            del self._known[next(iter(self._known))]
        if before is None or before.listed is not listed:
            self._on_listing(identity, unknown=False)
        return listed

    def relist(self, kinds: Iterable[Kind]) -> None:
        """Other processes have nothing to say of one person's lists."""

    async def request_as(
        self, identity: str, allowed: Listing, method: str, params: Params, peer: Peer
    ) -> Result:
        """`allowed` is the listing by which pins and policy let the call through."""
        with await self._instance(identity) as mount:
            await mount.settled()
            if method == "tools/call" and mount.state == "ready":
                tool = allowed.tools.get(params["name"], {})
                mount.check_unchanged(params["name"], tool, exact=self._stored is not None)
            try:
                if self._stored and mount.state != "ready":  # Its next try may bring other tools.
                    raise start_failed(mount)
                return await mount.request(method, params, peer, identity)
            except CallFailed as error:
                message = mount.secrets.mask_known(str(error))
                if not self._credentials.connected(identity, self.name):
                    message += f" {await self.why_unlisted(identity)}"
                raise type(error)(message, error.code) from None

    async def _serve(self) -> None:
        stop_listening = self._credentials.on_change(self._on_account)
        try:
            self._publish("ready", None)
            await super()._serve()
        finally:
            stop_listening()

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        """The one tool that stands in for the server's."""
        advice = await self.why_unlisted(agent)
        if method != "tools/call":
            raise CallFailed(advice)
        return {"content": [{"type": "text", "text": advice}]}

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        raise CallFailed(f"The mount {self.name!r} is reached only with someone's own account.")

    async def _instance(self, identity: str) -> Instance:
        if is_impersonated():
            raise Refused(
                f"The mount {self.name!r} takes each caller's own account: try it as yourself.", DENIED
            )
        token_of = partial(self._token, identity)
        if (token := await token_of()) and await self._wait_for_room(identity):
            token = await token_of()
        if token is None:
            if identity in self._known or identity in self._instances:
                self._forget(identity)
            raise CallFailed(await self.why_unlisted(identity))
        config = config_for(self.config, token)
        if (running := self._instances.get(identity)) and running.mount.config.env != config.env:
            # A process keeps the token that it was started with.
            self._end(identity, partial(self._drain_while_connected, identity))

        def build() -> Mount:
            secrets = OwnSecrets([token], self.secrets)
            mount = self._new_instance(config, self, partial(WithToken, self.config, token_of, secrets))
            mount.secrets = secrets
            return mount

        return self._instances.get(identity) or self._add(identity, build)

    async def _token(self, identity: str, *, refused: str | None = None) -> str | None:
        return await self._credentials.token(identity, self.name, self.config, refused=refused)

    async def _drain_while_connected(self, identity: str, mount: Mount) -> None:
        while mount.busy and self._credentials.connected(identity, self.name):  # noqa: ASYNC110 - it is rare
            await asyncio.sleep(0.05)
        await mount.stop(STOP_GRACE)


class _Listed(Mount):
    """One listing, for all the people who have it. Each call goes to its caller's server."""

    def __init__(self, account_mount: AccountMount, listing: Listing) -> None:
        super().__init__(account_mount.name, account_mount.config, account_mount)
        self.state, self.listing = "ready", listing
        self._account_mount = account_mount

    async def request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        return await self._request(method, params, peer, agent)  # The person's instance masks it.

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        return await self._account_mount.request_as(agent, self.listing, method, params, peer)

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        return await self._account_mount._own_request(method, params)

    async def _serve(self) -> None:
        await self._stopping.wait()


def _connect_listing(mount: str, *, prefixed: bool) -> Listing:
    tool = {
        "name": "connect" if prefixed else naming.full_name(mount, "connect"),
        "description": f"Gives the link at which the user connects their own {mount} account. "
        f"The tools of {mount} are listed once they have.",
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    }
    return Listing({**Listing().lists, Kind.TOOL: [tool]})


def _digest(listing: Listing) -> bytes:
    parts = [*listing.lists.values(), listing.instructions, listing.extensions, listing.originals]
    return hashlib.sha256(pydantic_core.to_json(parts)).digest()
