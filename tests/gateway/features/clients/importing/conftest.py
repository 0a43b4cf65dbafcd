import os
import re

import pytest


@pytest.fixture(autouse=True)
def direct_network(monkeypatch):
    """An import passes on the developer's own proxies and certificates."""
    for name in list(os.environ):
        if re.search(r"PROXY|CERT|_CA\b|_CA_|_TLS", name.upper()):
            monkeypatch.delenv(name)
