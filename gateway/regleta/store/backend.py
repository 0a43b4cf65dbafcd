"""What the store needs of a database."""

from contextlib import AbstractContextManager
from typing import Literal, Protocol

from sqlalchemy import Connection

from regleta.errors import RegletaError

LOCK_WAIT = 5

Access = Literal["read", "append", "write"]
"""A read sees one moment. A write has no other write beside it, in any process; an append may have."""


class StoreError(RegletaError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"The gateway's store cannot be used: {cause}.")


class Backend(Protocol):
    name: str
    """For a message, so it holds no secret."""

    def transaction(self, access: Access) -> AbstractContextManager[Connection]:
        """Commits unless there is an exception. The database's own failures raise `StoreError`."""

    def close(self) -> None: ...
