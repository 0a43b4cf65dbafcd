"""The short cuts that keep a large gateway quick change no answer."""

from random import Random
from types import SimpleNamespace

from regleta.auth.policy import Policy
from regleta.catalogue import Catalogue, Section, View
from regleta.masking import Secrets
from regleta.mounts.listing import Kind, Listing

MOUNTS = ["a", "ab", "b", "a-long-name-for-a-mount", "bare"]
GLOBS = [
    *MOUNTS,
    *(
        "*",
        "a*",
        "a_*",
        "a_get",
        "ab_g?t",
        "*_put",
        "[ab]_*",
        "get",
        "a-long*",
        "a-long-name-for-a-mount_get",
    ),
    *("note://a/*", "note://*", "note://b/x", "NOTE://ab/x", "note://%61/x", "data:*", "*x"),
]


def section(mount):
    lists = {
        Kind.TOOL: [{"name": name, "inputSchema": {}} for name in ("get", "put", "with space")],
        Kind.PROMPT: [{"name": "get"}],
        Kind.RESOURCE: [{"uri": "note://x"}, {"uri": "data:,x"}],
        Kind.TEMPLATE: [{"uriTemplate": "note://{x}"}],
    }
    owner = SimpleNamespace(name=mount, stands_in=False, config=SimpleNamespace(prefix=mount != "bare"))
    return Section(owner, Listing(lists), 20)


def test_passing_over_a_mount_leaves_out_nothing_that_is_allowed():
    catalogue, draw = Catalogue(map(section, MOUNTS)), Random(3)
    for _ in range(1000):
        view = View(
            catalogue, Policy(draw.sample(GLOBS, draw.randrange(4)), draw.sample(GLOBS, draw.randrange(2)))
        )
        for kind in Kind:
            assert view.listed(kind) == list(filter(view.permits, catalogue.entries[kind].values()))


def test_a_short_text_is_masked_among_many_secrets():
    secrets = Secrets(["abcd", *(f"key-{number:04}" for number in range(1000))])
    texts = ["abcd", "x key-0007 y", "xabcd", "key-x", ""]
    assert list(map(secrets.mask, texts)) == ["***", "x *** y", "x***", "key-x", ""]
