from contextlib import closing

from sqlalchemy import select

from regleta.encryption import Vault
from regleta.features.forward_identity.signing import stored_key
from regleta.features.relocation.copying import copy_store
from regleta.store import Store
from regleta.store.tables import now, sign_ins


def test_sign_ins_and_the_signing_key_are_copied_and_an_ended_sign_in_stays_ended(tmp_path):
    row = dict.fromkeys(("id", "owner", "agent", "client"), "x") | {"request": {}, "proof": {}}
    vault = Vault(tmp_path / "secret.key")
    with closing(Store(tmp_path / "old.db")) as old, closing(Store(tmp_path / "new.db")) as new:
        old.write_now(
            lambda it: it.execute(sign_ins.insert().values(**row, created_at=now(), expires_at=now()))
        )
        published = old.write_now(stored_key, vault).jwk

        copy_store(old, new)
        assert new.write_now(stored_key, vault).jwk == published
        assert new.write_now(lambda it: it.execute(sign_ins.delete()).rowcount) == 1
        copy_store(old, new)
        assert new.read_now(lambda it: it.execute(select(sign_ins)).all()) == []
