"""The HTTP client of one mount. It carries nothing of a caller's.

httpx2 spends several times as much on a request as the rest of the gateway does on a call, so it serves
only the mounts that need more than `DirectClient` does.
"""

from urllib.request import getproxies

import httpx2

from regleta import __version__
from regleta.hosts import is_loopback
from regleta.settings import MountConfig
from regleta.upstream.web.client import Client, Response
from regleta.upstream.web.direct import DirectClient
from regleta.upstream.web.events import Events
from regleta.upstream.web.general import GeneralClient

__all__ = ["Client", "Events", "Response", "build_client"]

_ABOUT_THE_WIRE = ("accept-encoding", "connection", "content-length", "transfer-encoding")


def build_client(config: MountConfig) -> Client:
    """It reads certificates, so call it in a thread."""
    url = httpx2.URL(config.url or "")
    headers = httpx2.Headers({"User-Agent": f"regleta/{__version__}"})
    headers.update(config.headers)
    trust_env = not is_loopback(url.host)
    proxied = trust_env and not getproxies().keys().isdisjoint((url.scheme, "all"))
    if config.oauth or proxied or any(name in headers for name in _ABOUT_THE_WIRE):
        return GeneralClient(url, headers, config.oauth, trust_env=trust_env)
    return DirectClient(url, headers, config.max_concurrency, trust_env=trust_env)
