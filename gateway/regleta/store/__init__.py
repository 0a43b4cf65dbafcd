"""What happens at run time: issued keys, audit, approvals, pins, long results and the use of rates.

`audit`, `keys`, `kv` and `results` are plain functions on a connection, as are a feature's own queries.
`Store` runs them in a transaction.
"""

from regleta.store.backend import StoreError
from regleta.store.database import Store

__all__ = ["Store", "StoreError"]
