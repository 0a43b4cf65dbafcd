"""What becomes of a sign-in when the person changes at the company's provider, which is a real one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.features.sign_in.test_sign_in import ADMIN, LOCAL, Site, ends, error, listen, status
from tests.support.company_provider import CLIENT_SECRET, company_provider
from tests.support.oauth_client import OAuthClient, sent_back
from tests.support.processes import serving

CONFIG = f"""
plugins = []
data_dir = "data"
public_url = "{LOCAL}"
admin_key = "{ADMIN}"
groups.eng.allow = ["*"]
groups.ops.allow = ["*"]
"""


@pytest.fixture(scope="module")
def provider():
    with company_provider() as running:
        yield running


@pytest.fixture(scope="module")
def site(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("sign-in")
    (folder / "regleta.toml").write_text(CONFIG + provider.table)
    with serving(folder) as served:
        yield Site(folder, served, served)


def back_from_provider(client, provider, name, groups):
    provider.set(name, groups=groups)
    client.http.cookies.clear()
    page = client.authorize()
    assert 'name="key"' not in page.text
    callback = provider.sign_in(client.http, client.consent(page).headers["location"], name)
    return client.http.get(callback.replace(LOCAL, client.base))


def sign_in(site, provider, name, groups):
    client = OAuthClient(site.one)
    return client, client.redeem(sent_back(back_from_provider(client, provider, name, groups))["code"]).json()


def test_someone_with_no_grant_gets_no_code(site, provider):
    answer = back_from_provider(OAuthClient(site.one), provider, "eve", ["visitors"])
    assert answer.status_code == 403
    assert "error=access_denied" in answer.text


def test_a_refresh_finds_a_lost_group_and_ends_the_older_tokens(site, provider):
    client, first = sign_in(site, provider, "ana", ["eng", "ops"])
    assert first["expires_in"] == 600
    with ThreadPoolExecutor() as threads:
        assert {it.status_code for it in threads.map(client.refresh, [first] * 4)} == {200}
    assert status(site.one, first) == 200

    provider.set("ana", groups=["ops"])
    with listen(site.one, first) as stream:
        second = client.refresh(first).json()
        assert ends(stream)
    assert (status(site.one, first), status(site.one, second)) == (401, 200)

    provider.set("ana", groups=[])
    assert error(client.refresh(second)) == (400, "invalid_grant")
    assert status(site.one, second) == 401


def test_someone_whom_the_provider_has_removed_is_signed_out(site, provider):
    client, tokens = sign_in(site, provider, "bo", ["eng"])
    provider.remove("bo")
    assert error(client.refresh(tokens)) == (400, "invalid_grant")
    assert status(site.one, tokens) == 401


def test_a_provider_that_cannot_be_asked_signs_nobody_out(site, provider):
    client, tokens = sign_in(site, provider, "cy", ["eng"])
    site.reload(CONFIG + provider.table.replace(CLIENT_SECRET, "a mistyped secret"))
    tokens = client.refresh(tokens).json()
    assert status(site.one, tokens) == 200
    site.sql("UPDATE regleta_sign_ins SET proof = json_set(proof, '$.checked_at', '2020-01-01T00:00:00Z')")
    assert error(client.refresh(tokens)) == (503, "temporarily_unavailable")

    site.reload(CONFIG + provider.table)
    tokens = client.refresh(tokens).json()
    assert status(site.one, tokens) == 200
    site.reload(CONFIG.replace("groups.eng", "groups.art") + provider.table)
    assert status(site.one, tokens) == 401
    site.reload(CONFIG + provider.table)
