"""A client's address is believed only from the proxies that the config names."""

import pytest
from pydantic import ValidationError

from regleta.settings import Settings
from regleta.transports.proxies import Proxies

TRUSTED = Settings(trusted_proxies="10.0.0.0/24, 127.0.0.1 fd00::/64").trusted_proxies


@pytest.mark.parametrize(
    ("peer", "lines", "client"),
    [
        ("192.0.2.1", ["198.51.100.7"], "192.0.2.1"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["198.51.100.7"], "198.51.100.7"),
        ("::ffff:10.0.0.1", ["::ffff:198.51.100.7"], "198.51.100.7"),
        ("10.0.0.1", ["203.0.113.9, 10.0.0.3, 198.51.100.7,10.0.0.2"], "198.51.100.7"),
        ("10.0.0.1", ["203.0.113.9", "198.51.100.7", "", "10.0.0.2,"], "198.51.100.7"),
        ("10.0.0.1", ["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ("10.0.0.1", ["198.51.100.7:4711, [fd00::2]:80"], "198.51.100.7"),
        ("fd00::1", ["[2001:DB8:0::1]"], "2001:db8::1"),
        ("fd00::1%eth0", ["2001:db8::1%<b>"], "2001:db8::1"),
        ("10.0.0.1", ["rubbish, 198.51.100.7"], "198.51.100.7"),
        ("10.0.0.1", ["x," * 9000 + "198.51.100.7"], "198.51.100.7"),
        ("10.0.0.1", ["203.0.113.9" + ", 10.0.0.2" * 99], "10.0.0.2"),
        *(
            ("10.0.0.1", [f"203.0.113.9, {rubbish}, 10.0.0.2"], "10.0.0.2")
            for rubbish in ("unknown", "1.2.3", "1.2.3.4:x", "a:b", "[::1", "\xff", "1" * 999)
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_client_is_the_nearest_address_that_is_not_trusted(peer, lines, client):
    headers = [(b"x-real-ip", b"203.0.113.9"), *((b"x-forwarded-for", it.encode("latin-1")) for it in lines)]
    assert Proxies(TRUSTED).client_of({"client": (peer, 1), "headers": headers}) == client


@pytest.mark.parametrize("proxy", ["nginx", "*", "10.0.0.1/8", "10.0.0.1:80", 5])
def test_a_proxy_that_is_no_address_is_refused_with_an_example(proxy):
    with pytest.raises(ValidationError, match=r"such as 10\.0\.0\.5"):
        Settings(trusted_proxies=[proxy])
