"""Callers who bring an identity provider's token in place of a key."""
