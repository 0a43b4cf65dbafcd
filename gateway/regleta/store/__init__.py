"""What happens at run time: issued keys, audit, approvals, pins and the use of rates.

`audit`, `keys` and `kv` are plain functions on a connection, as are a feature's queries on its own tables.
`Store` runs them in a transaction.
"""

from regleta.store.backend import StoreError
from regleta.store.database import Store

__all__ = ["Store", "StoreError"]
