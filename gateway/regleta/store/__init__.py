"""What happens at run time: issued keys, audit, approvals, pins and the use of rates.

Each of the other modules is plain functions on a connection. `Store` runs them in a transaction.
"""

from regleta.store.database import Store, StoreError

__all__ = ["Store", "StoreError"]
