"""Registration's limits, metadata documents, and the keyless entry of `regleta connect`."""

import json
import ssl
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from uuid import uuid4

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl

from regleta.features.clients.connect import Planner
from regleta.features.clients.known import CLIENTS
from regleta.features.sign_in import clients as module
from regleta.features.sign_in import records
from regleta.features.sign_in.clients import Clients, TryLater, UnknownClient
from regleta.settings import load_settings
from regleta.store import Store
from tests.support.oauth_client import REDIRECT
from tests.support.threaded import HeldServer


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store.db")) as opened:
        yield opened


async def register(clients, address):
    client = OAuthClientInformationFull(client_id=str(uuid4()), redirect_uris=[REDIRECT])
    await clients.register(client, address)
    return client.client_id


async def test_a_flood_pushes_out_only_its_own_unused_clients(store, monkeypatch):
    monkeypatch.setattr(module, "MOST_UNUSED", 4)
    clients = Clients(store, list)
    used, waiting = await register(clients, "192.0.2.1"), await register(clients, "192.0.2.2")
    await store.write(module.keep, used, "agent:ana")
    flood = [await register(clients, "192.0.2.1") for _ in range(10)]
    assert [it for it in (used, waiting, *flood) if await clients.known(it)] == [used, waiting, *flood[-3:]]


async def test_an_address_past_its_rate_holds_up_nobody_else_nor_itself_for_long(store, monkeypatch):
    monkeypatch.setattr(module, "BURST", 1)
    monkeypatch.setattr(module, "PER_SECOND", 0)
    clients = Clients(store, list)
    await register(clients, "2001:db8::1")
    with pytest.raises(TryLater):
        await register(clients, "2001:db8::2")
    await register(clients, "192.0.2.2")
    monkeypatch.setattr(module, "PER_SECOND", 10_000)
    await register(clients, "2001:db8::2")


async def test_a_client_that_nobody_used_expires(store, monkeypatch):
    monkeypatch.setattr(module, "_UNUSED_FOR", timedelta(hours=-1))
    clients = Clients(store, list)
    used, unused = await register(clients, ""), await register(clients, "")
    await store.write(module.keep, used, "agent:ana")
    await store.write(records.delete_expired)
    assert await clients.known(used)
    assert not await clients.known(unused)


class Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        own = f"https://{self.headers['Host']}{self.path}"
        document = {
            "client_id": own + "x" if self.path == "/other" else own,
            "client_name": "n" * 20_000 if self.path == "/large" else "Desk",
            "redirect_uris": ["http://localhost/callback"],
            "token_endpoint_auth_method": "private_key_jwt",
            "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:jwt-bearer"],
        }
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/client.json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@contextmanager
def publishing(folder):
    """An https server on loopback. A process with its `env` trusts its certificate."""
    key, name, today = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, today - timedelta(1), today + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, folder / "tls.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    server = HeldServer(Documents)
    server.socket, server.asked = context.wrap_socket(server.socket, server_side=True), []
    server.env = {"SSL_CERT_FILE": str(file), "no_proxy": "*"}
    with server.running():
        yield server


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    with publishing(tmp_path) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


async def test_a_document_is_read_once_from_a_listed_host_and_checked(store, publisher):
    host = f"localhost:{publisher.server_port}"
    clients = Clients(store, lambda: [host])
    for _ in range(2):
        client = await clients.described(f"https://{host}/client.json", "")
    assert (client.name, client.secret_digest) == ("Desk", None)
    assert client.validate_redirect_uri(AnyUrl("http://localhost:50123/callback"))
    assert await clients.known(f"https://{host}/unread.json")

    for url in (f"http://{host}/a", f"https://{host}", f"https://{host}/../a", f"https://me@{host}/a"):
        with pytest.raises(UnknownClient, match="client_metadata_hosts"):
            await clients.described(url, "")
    with pytest.raises(UnknownClient, match="client_metadata_hosts"):
        await Clients(store, lambda: ["localhost"]).described(f"https://{host}/a", "")
    for path, problem in {"/other": "another client_id", "/large": "larger than", "/moved": "302"}.items():
        with pytest.raises(UnknownClient, match=problem):
            await clients.described(f"https://{host}{path}", "")
    assert publisher.asked == ["/client.json", "/other", "/large", "/moved"]


def test_connect_stores_no_key_where_people_sign_in(configure):
    url = "https://mcp.example.com/mcp"

    def entry(given=None, agent=None, sign_in=False):
        return Planner(CLIENTS["cursor"], load_settings(), agent).entry(given, False, sign_in)

    assert entry(url, sign_in=True) == {"url": url}
    configure('public_url = "https://mcp.example.com"\nagents.ana.allow = ["*"]')
    assert entry() == {"url": url}
    assert entry(agent="ana").keys() == {"url", "headers"}
