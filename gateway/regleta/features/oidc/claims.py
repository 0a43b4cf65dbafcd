"""Reads a person's name and groups from a token's claims, in the forms that providers send them."""

import sys
from collections.abc import Mapping
from typing import Any

from regleta.auth.authentication import InvalidToken
from regleta.calls import Person
from regleta.errors import quoted
from regleta.settings.tables import OidcConfig, any_case

LONGEST_NAME = 320

_OVERAGE = (
    "The provider left the groups out of the token, as there are too many. Assign app roles and set "
    'oidc.groups_claim = "roles", or have it send only the groups that are assigned to the application.'
)


def person_of(claims: Mapping[str, Any], config: OidcConfig) -> Person:
    """For claims whose signature has been checked. Raises `InvalidToken`."""
    name = _text(claims, config.claim)
    if _denies(claims, flag := f"{config.claim}_verified"):
        raise InvalidToken(
            f"The token's {quoted(flag)} claim is not true. "
            f"Verify the {config.claim} with the identity provider, and sign in again."
        )
    if (domain := config.hosted_domain) and any_case(str(claims.get("hd"))) != any_case(domain):
        raise InvalidToken(f"The account is not one of {domain}. Sign in with your work account.")
    subject = _text(claims, "sub") if claims.get("sub") else f"{config.claim}={name}"
    # A user name may be an address that anyone could have typed. `xms_edov` is Entra's word on its domain.
    is_email = any_case(name) == any_case(str(claims.get("email")))
    unverified = is_email and (_denies(claims, "email_verified") or _denies(claims, "xms_edov"))
    groups, problem = _groups(claims, config.groups_claim)
    return Person(config.issuer, subject, name, groups, not unverified, problem)


def why_refused(config: OidcConfig, person: Person) -> str:
    """For someone whom the issuer vouches for, and to whom the config gives nothing."""
    return person.groups_problem or (
        f"The token is valid, but its {quoted(config.claim)} claim, {quoted(person.name)}, is not the name "
        f"of an [agents.NAME] table, and neither it nor the {quoted(config.groups_claim)} claim leads to a "
        "[groups.NAME] table. The name cannot be admin or anonymous. Ask the gateway's admin for access."
    )


def _text(claims: Mapping[str, Any], claim: str) -> str:
    if claim not in claims:
        raise InvalidToken(f"The token has no {quoted(claim)} claim.")
    if not isinstance(text := claims[claim], str):
        raise InvalidToken(f"The token's {quoted(claim)} claim is not a string.")
    if not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise InvalidToken(
            f"The token's {quoted(claim)} claim is not 1 to {LONGEST_NAME} printable characters."
        )
    return text


def _denies(claims: Mapping[str, Any], flag: str) -> bool:
    """Many access tokens say nothing of it, and some providers send the flag as text."""
    return claims.get(flag) is not None and str(claims[flag]).lower() != "true"


def _groups(claims: Mapping[str, Any], path: str) -> tuple[frozenset[str], str | None]:
    """The groups, or why they cannot be known."""
    found = _at(claims, path)
    if found is None:
        elsewhere = _at(claims.get("_claim_names"), path) or (path == "groups" and claims.get("hasgroups"))
        return frozenset(), _OVERAGE if elsewhere else None
    # Zitadel's roles are the keys of an object.
    names = found if isinstance(found, list | dict) else [found]
    if not all(type(name) in (str, int) for name in names):
        return (
            frozenset(),
            f"The token's {quoted(path)} claim is not a list of names. Check oidc.groups_claim.",
        )
    # Thousands of people are in the same groups.
    return frozenset(sys.intern(str(name)) for name in names), None


def _at(claims: object, path: str) -> Any:
    """A name may have dots of its own, as a URL does, so the whole path is tried first at each level."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    inner = (_at(claims[name], path[len(name) + 1 :]) for name in claims if path.startswith(f"{name}."))
    return next((found for found in inner if found is not None), None)
