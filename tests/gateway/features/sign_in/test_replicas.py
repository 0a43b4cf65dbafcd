"""Two replicas that share only PostgreSQL, with a real provider. No request goes where the last one went."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from types import SimpleNamespace

import httpx2
import pytest

from tests.gateway.features.sign_in.test_clients import publishing
from tests.gateway.features.sign_in.test_sign_in import LOCAL, error, status
from tests.support.company_provider import company_provider
from tests.support.oauth_client import OAuthClient, hidden_fields, sent_back
from tests.support.postgres import throwaway_postgres
from tests.support.processes import eventually, serving

CALLBACK = "http://localhost:50123/callback"


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with ExitStack() as running:
        postgres, provider = map(running.enter_context, (throwaway_postgres(), company_provider()))
        publisher = running.enter_context(publishing(tmp_path_factory.mktemp("publisher")))
        host = f"localhost:{publisher.server_port}"
        config = f"""
            plugins = []
            data_dir = "data"
            database_url = "{postgres.create()}"
            secret_key = "fictional-secret-0123456789-abcdefghijklmnop"
            public_url = "{LOCAL}"
            client_metadata_hosts = ["{host}"]
            groups.eng.allow = ["*"]
        """
        replicas = []
        for folder in map(tmp_path_factory.mktemp, ("one", "other")):
            (folder / "regleta.toml").write_text(config + provider.table)
            replicas.append(running.enter_context(serving(folder, env=publisher.env)))
        yield SimpleNamespace(provider=provider, replicas=replicas, document=f"https://{host}/client.json")
        assert not any("Traceback" in it.output for it in replicas)


class Balancer(httpx2.HTTPTransport):
    def __init__(self, replicas):
        super().__init__()
        self._ports = cycle([httpx2.URL(it.base).port for it in replicas])

    def handle_request(self, request):
        if request.url.port == httpx2.URL(LOCAL).port:
            request.url = request.url.copy_with(port=next(self._ports))
        return super().handle_request(request)


@pytest.fixture
def front(company):
    company.provider.set("ana", groups=["eng"])
    with httpx2.Client(transport=Balancer(company.replicas), timeout=60, trust_env=False) as http:
        yield SimpleNamespace(base=LOCAL, http=http)


def sign_in(company, client, **asked):
    allowed = client.consent(client.authorize(**asked))
    callback = company.provider.sign_in(client.http, allowed.headers["location"], "ana")
    code = sent_back(client.http.get(callback))["code"]
    assert client.http.get(callback).is_client_error
    return client.redeem(code, **asked).raise_for_status().json()


def everywhere(company, tokens, expected):
    return eventually(lambda: all(status(it, tokens) == expected for it in company.replicas))


def test_a_client_with_a_metadata_document_signs_in_refreshes_and_revokes(company, front):
    client = OAuthClient(front, company.document)
    assert "Its name comes from localhost" in client.authorize(redirect_uri=CALLBACK).text
    assert client.authorize(redirect_uri="https://elsewhere.example/callback").status_code == 400
    first = sign_in(company, client, redirect_uri=CALLBACK)
    with ThreadPoolExecutor() as threads:
        newer = [it.raise_for_status().json() for it in threads.map(client.refresh, [first] * 4)]
    last = client.refresh(newer[0]).raise_for_status().json()
    assert everywhere(company, last, 200)

    client.post("/revoke", token=last["refresh_token"]).raise_for_status()
    assert all(everywhere(company, it, 401) for it in (first, *newer, last))


def test_a_person_can_end_a_client_and_another_client_cannot(company, front):
    desk, nosy = OAuthClient(front, client_name="Desk\0"), OAuthClient(front, client_name="Nosy")
    desks, nosys = sign_in(company, desk, scope="odd\0"), sign_in(company, nosy)
    begun = front.http.post(
        f"{LOCAL}/account/sign-in", data=hidden_fields(front.http.get(f"{LOCAL}/account"))
    )
    front.http.get(company.provider.sign_in(front.http, begun.headers["location"], "ana"))
    page = front.http.get(f"{LOCAL}/account")
    form = hidden_fields(page) | {
        "client": re.search(r'(?s)<bdi>Desk<.*?"client" value="(\w+)', page.text)[1]
    }

    bearer = {"Authorization": f"Bearer {nosys['access_token']}"}
    assert front.http.post(f"{LOCAL}/account/end-client", data=form, headers=bearer).status_code == 403
    as_key = form | {"key": nosys["access_token"]}
    assert front.http.post(f"{LOCAL}/account/sign-in", data=as_key).status_code == 401
    for kind in ("access_token", "refresh_token"):
        nosy.post("/revoke", token=desks[kind]).raise_for_status()
    assert error(nosy.refresh(desks)) == (400, "invalid_grant")
    desks = desk.refresh(desks).raise_for_status().json()

    assert front.http.post(f"{LOCAL}/account/end-client", data=form).is_redirect
    assert everywhere(company, desks, 401)
    assert everywhere(company, nosys, 200)


def test_the_account_page_moves_to_the_host_that_the_provider_returns_to(front):
    other_name = {"Host": "localhost"}
    moved = front.http.get(f"{LOCAL}/account", headers=other_name).headers["location"]
    assert moved.startswith(f"{LOCAL}/account")
    # As behind a proxy that replaces the header.
    assert "Sign in with your company" in front.http.get(moved, headers=other_name).text
