"""Relays the tasks extension, so that a server's long work outlives a request."""
