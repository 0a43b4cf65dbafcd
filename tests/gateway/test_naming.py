import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from regleta import naming

mounts = st.from_regex(naming.MOUNT_NAME, fullmatch=True)
lengths = st.integers(16, 128)


@given(mounts, st.text(), lengths)
def test_a_public_name_is_safe_and_short(mount, own, limit):
    assert re.fullmatch(rf"[A-Za-z0-9_-]{{1,{limit}}}", naming.public_name(mount, own, limit))


@given(mounts, st.text("a _.:é", max_size=70), st.text("a _.:é", max_size=70), lengths)
def test_different_names_stay_different(mount, first, second, limit):
    assume(first != second)
    assert naming.public_name(mount, first, limit) != naming.public_name(mount, second, limit)


def test_the_hash_is_the_same_on_every_start():
    assert naming.public_name("crm", "get user", 50) == "crm_get_user_561549e8"
    assert naming.public_name("crm", "get__user", 50) == "crm_get__user"


@pytest.mark.parametrize(
    ("own", "public"),
    [
        ("info://app", "info://fs/app"),
        ("file:///x", "file://fs//x"),
        ("urn:isbn:1", "urn:fs/isbn:1"),
        ("HTTP://Example.com/%7e?a=b://c", "HTTP://fs/Example.com/%7e?a=b://c"),
        ("{+uri}", "fs/{+uri}"),
        ("data:text/plain,a", "data:text/plain,a"),
    ],
)
def test_a_uri_gains_its_mount(own, public):
    assert naming.public_uri("fs", own) == public


@given(mounts, st.text("ab:/{}%?é "))
def test_a_public_uri_gives_back_the_own_one_byte_for_byte(mount, own):
    assert naming.split_public_uri(naming.public_uri(mount, own)) == (mount, own)


@given(st.text())
def test_any_text_can_be_made_a_mount_name(text):
    assert naming.mount_name_problem(naming.as_mount_name(text)) is None


def test_a_mount_name_keeps_the_letters_under_accents():
    assert naming.as_mount_name("Café Files") == "cafe-files"
