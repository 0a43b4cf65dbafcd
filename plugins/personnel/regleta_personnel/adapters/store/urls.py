"""The database that `database_url` names."""

from pathlib import Path

from regleta.postgres import is_postgres_url
from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.sqlite import Sqlite
from regleta_personnel.domain.errors import PersonnelError


def backend_at(url: str, mount: str, base_dir: Path) -> Backend:
    if is_postgres_url(url):
        try:
            from regleta_personnel.adapters.store.postgres import Postgres
        except ImportError as error:
            raise PersonnelError(
                f"PostgreSQL needs a driver ({error}). Install regleta's `postgres` extra: regleta[postgres]."
            ) from error
        return Postgres(url, mount)
    scheme, _, path = url.strip().partition(":///")
    if scheme.lower() == "sqlite" and path not in ("", ":memory:") and "?" not in path:
        return Sqlite(base_dir / Path(path).expanduser())
    # Nothing of it is repeated, since any part of a mistyped URL may be the password.
    raise PersonnelError(
        "database_url must be postgresql://user:password@host:5432/database, or "
        "sqlite:///path/to/file with no options. Other databases are not supported."
    )
