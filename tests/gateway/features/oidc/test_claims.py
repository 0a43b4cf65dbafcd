"""Names and groups as providers send them. The people are fictional."""

import pytest

from regleta.auth.authentication import InvalidToken
from regleta.features.oidc.claims import person_of
from regleta.features.oidc.tokens import Tokens
from regleta.settings.tables import OidcConfig
from tests.support.issuer import scripted_issuer


def read(claims, **config):
    return person_of({"sub": "1"} | claims, OidcConfig(issuer="https://id.example.com", **config))


@pytest.mark.parametrize(
    ("path", "claims", "groups"),
    [
        ("groups", {}, set()),
        ("groups", {"groups": "Domain Users"}, {"Domain Users"}),
        ("groups", {"groups": ["/eng/web", 42]}, {"/eng/web", "42"}),
        ("realm_access.roles", {"realm_access": {"roles": ["eng"]}}, {"eng"}),
        ("realm_access.roles", {"realm_access": "roles"}, set()),
        ("access.my.app.roles", {"access": {"my": {}, "my.app": {"roles": ["eng"]}}}, {"eng"}),
        ("https://example.com/groups", {"https://example.com/groups": ["eng"]}, {"eng"}),
        ("https://example.com/app.teams", {"https://example.com/app": {"teams": ["eng"]}}, {"eng"}),
        ("roles", {"roles": {"eng": {"7": "example.com"}}}, {"eng"}),
        ("roles", {"roles": ["eng"], "_claim_names": {"groups": "src1"}, "hasgroups": True}, {"eng"}),
    ],
)
def test_groups_are_found(path, claims, groups):
    person = read(claims, groups_claim=path)
    assert (person.groups, person.groups_problem) == (groups, None)


def test_groups_that_cannot_be_known_are_not_taken_for_none():
    for overage in ({"_claim_names": {"groups": "src1"}}, {"hasgroups": True}):
        assert "app roles" in read(overage).groups_problem
    assert "not a list of names" in read({"groups": [{"name": "eng"}]}).groups_problem


def test_a_user_name_that_is_an_unchecked_address_is_marked():
    claims = {"upn": "Ana@example.com", "email": "ana@example.com"}
    assert read(claims, claim="upn").verified
    assert not read(claims | {"email_verified": False}, claim="upn").verified
    assert not read(claims | {"xms_edov": False}, claim="email").verified
    assert read(claims | {"email_verified": False}).verified


@pytest.mark.parametrize("name", ["", "a\x00", "a\nb", "a\N{RIGHT-TO-LEFT OVERRIDE}", "a" * 321])
def test_a_name_is_fit_for_the_audit(name):
    with pytest.raises(InvalidToken, match="printable"):
        read({"sub": name})


def test_a_hosted_domain_must_be_named():
    assert read({"hd": "Example.com"}, hosted_domain="example.com")
    for claims in ({}, {"hd": "other.example"}):
        with pytest.raises(InvalidToken, match="work account"):
            read(claims, hosted_domain="example.com")


async def test_with_no_audience_no_token_is_taken():
    with scripted_issuer() as issuer, pytest.raises(InvalidToken, match=r"no oidc\.audience"):
        await Tokens(OidcConfig(issuer=issuer.url, client_id="c")).verify(issuer.token(aud=None))
