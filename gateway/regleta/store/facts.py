"""Moved to regleta.store.kv."""

from regleta.store.kv import (
    Topic,
    advance,
    current,
    keys_were_set,
    note_keys_were_set,
    read,
    state_key,
    write,
)

__all__ = ["Topic", "advance", "current", "keys_were_set", "note_keys_were_set", "read", "state_key", "write"]
