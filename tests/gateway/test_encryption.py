from concurrent.futures import ThreadPoolExecutor

import pytest

from regleta.encryption import Vault, VaultError, WrongKey


@pytest.fixture
def file(tmp_path):
    return tmp_path / "secret.key"


def test_a_value_opens_only_unaltered_and_for_its_purpose_and_owner(file):
    vault = Vault(file, "Zq3v8Kp1Lw9xT5bN7mYc2Rd6")
    sealed = vault.seal(b"secret", purpose="a", owner="bc")
    assert vault.open(sealed, purpose="a", owner="bc") == b"secret"
    assert sealed != vault.seal(b"secret", purpose="a", owner="bc")
    assert not file.exists()
    flipped = [sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(len(sealed))]
    for altered in (*flipped, *(sealed[:end] for end in range(len(sealed)))):
        with pytest.raises(VaultError):
            vault.open(altered, purpose="a", owner="bc")
    for purpose, owner in (("a", "x"), ("x", "bc"), ("ab", "c")):
        with pytest.raises(VaultError):
            vault.open(sealed, purpose=purpose, owner=owner)


def test_racing_processes_make_one_private_key_file_that_can_become_the_secret_key(file, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        sealed = list(threads.map(lambda it: it.seal(b"x", purpose="a"), [Vault(file) for _ in range(3)]))
    assert file.stat().st_mode & 0o777 == 0o600
    replica = Vault(tmp_path / "absent", file.read_text())
    assert [replica.open(it, purpose="a") for it in sealed] == [b"x"] * 3


def test_an_earlier_secret_key_in_the_file_opens_what_it_sealed(file, caplog):
    sealed = Vault(file, "an earlier pass phrase").seal(b"x", purpose="a")
    vault = Vault(file, "Zq3v8Kp1Lw9xT5bN7mYc2Rd6")
    with pytest.raises(WrongKey):
        vault.open(sealed, purpose="a")
    assert str(file) in caplog.text
    file.write_bytes(b"\xef\xbb\xbfan earlier pass phrase\r\n\r\n")
    assert vault.open(sealed, purpose="a") == b"x"


def test_a_damaged_key_file_is_neither_used_nor_replaced(file, caplog):
    file.write_text("cut")
    with pytest.raises(VaultError, match="key file"):
        Vault(file).seal(b"x", purpose="a")
    assert "damaged" in caplog.text
    assert file.read_text() == "cut"
