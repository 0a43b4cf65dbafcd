"""Slows the refusal of wrong keys from an address that sends many, so that guessing gets nowhere."""

import asyncio
import ipaddress
import logging
import time
from collections import OrderedDict
from dataclasses import dataclass

FREE_FAILURES = 20
LONGEST_DELAY = 2
MOST_ADDRESSES = 10_000
MOST_WAITING_PER_ADDRESS = 32
MOST_WAITING = 256

_FORGIVEN_PER_SECOND = 0.2
_DELAY_STEP = 0.1
_MOST_FAILURES = 2 * FREE_FAILURES + LONGEST_DELAY / _DELAY_STEP

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Address:
    failures: float = 0
    counted_at: float = 0
    waiting: int = 0
    reported: bool = False


class Throttle:
    def __init__(self) -> None:
        self._addresses = OrderedDict[str, _Address]()
        self._waiting = 0

    async def delay_refusal(self, host: str) -> bool:
        """Count a wrong key, and wait. False, at once, if too many refusals are waiting already."""
        network = network_of(host)
        address = self._count(network)
        delay = min((address.failures - FREE_FAILURES) * _DELAY_STEP, LONGEST_DELAY)
        if delay <= 0:
            return True
        if not address.reported:
            address.reported = True
            logger.warning("Many wrong keys have come from %s, so their refusals are slowed.", network)
        if address.waiting >= MOST_WAITING_PER_ADDRESS or self._waiting >= MOST_WAITING:
            return False
        address.waiting += 1
        self._waiting += 1
        try:
            await asyncio.sleep(delay)
        finally:
            address.waiting -= 1
            self._waiting -= 1
        return True

    def _count(self, network: str) -> _Address:
        address = self._addresses.setdefault(network, _Address())
        self._addresses.move_to_end(network)
        if len(self._addresses) > MOST_ADDRESSES:
            self._addresses.popitem(last=False)
        moment = time.monotonic()
        remaining = max(address.failures - (moment - address.counted_at) * _FORGIVEN_PER_SECOND, 0)
        address.failures, address.counted_at = min(remaining + 1, _MOST_FAILURES), moment
        address.reported = address.reported and remaining > 0
        return address


def network_of(host: str) -> str:
    """One IPv6 machine has a whole /64 to send from."""
    if ":" not in host:
        return host
    address = ipaddress.IPv6Address(host.partition("%")[0])
    return str(address.ipv4_mapped or ipaddress.IPv6Network((address, 64), strict=False))
