"""Whose request it is, when it comes through proxies."""

import re
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from starlette.types import Scope

MOST_HOPS = 16

_LONGEST_HOP = 80
_KNOWN_ADDRESSES = 4096
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


class Proxies:
    """Each proxy appends its peer to `X-Forwarded-For`, so the header is believed from the right."""

    def __init__(self, trusted: Sequence[IPv4Network | IPv6Network]) -> None:
        self.trusted = trusted
        self._hop = lru_cache(_KNOWN_ADDRESSES)(self._read_hop)

    def client_of(self, scope: Scope) -> str:
        """The nearest address that is no trusted proxy's. What stands left of it, the client wrote."""
        client, is_proxy = self._hop(scope["client"][0]) or (scope["client"][0], False)
        if not is_proxy:
            return client
        chain = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
        for text in reversed(chain.decode("latin-1").rsplit(",", MOST_HOPS)):
            if not (text := text.strip()):
                continue
            if len(text) > _LONGEST_HOP or not (hop := self._hop(text)):
                break  # To skip it would be to believe what the client wrote before it.
            client, is_proxy = hop
            if not is_proxy:
                break
        return client

    def _read_hop(self, text: str) -> tuple[str, bool] | None:
        """The address in its one spelling, and whether it is a trusted proxy's."""
        if found := _WITH_PORT.fullmatch(text):
            text = found[1] or found[2]
        try:
            address: IPv4Address | IPv6Address = ip_address(text.partition("%")[0])
        except ValueError:
            return None
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return str(address), any(address in network for network in self.trusted)
