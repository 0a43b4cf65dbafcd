"""Whom a process must refuse once it has missed a change to the groups."""

import pytest

from regleta.admin.config_rules import ConfigFile
from regleta.features.cluster.withdrawals import Access, Reload
from regleta.settings import Settings

TOKENS = ""
GROUPS = {"eng": {"allow": ["git"], "members": ["*@example.com"]}, "temps": {"deny": ["git_push"]}}


def access(groups=None, of_bot=("eng",), *, issuer=True):
    oidc = {"issuer": "https://id.example.com", "audience": "a"} if issuer else None
    agents = {"bot": {"groups": of_bot}, "other": {}}
    settings = Settings(groups=GROUPS | (groups or {}), agents=agents, oidc=oidc)
    return Access(settings, settings.agents, {}, [], b"secret")


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ({"groups": {"eng": {"members": ["*@example.com"]}}}, {"bot", TOKENS}),
        ({"groups": {"eng": GROUPS["eng"] | {"approve": ["git"]}}}, {"bot", TOKENS}),
        ({"groups": {"eng": {"allow": ["git"]}}}, {TOKENS}),
        ({"groups": {"temps": GROUPS["temps"] | {"members": ["oth*"]}}}, {"other", TOKENS}),
        ({"of_bot": []}, {"bot"}),
        ({"of_bot": ["eng", "temps"]}, {"bot"}),
        ({"groups": {"eng": {"allow": ["git", "fs"], "members": ["*@example.com", "x"]}}}, set()),
    ],
)
def test_a_missed_change_concerns_the_groups_members(change, refused):
    withdrawals = {}
    file = ConfigFile("regleta.toml", 1, is_copy=False)
    Reload.between(access(), access(**change), file, followed=False).apply_to(withdrawals)
    assert {rule.agent for rule in access().violations(withdrawals)} == refused
    assert {rule.agent for rule in access(issuer=False).violations(withdrawals)} == refused - {TOKENS}
    assert not list(access(**change).violations(withdrawals))
