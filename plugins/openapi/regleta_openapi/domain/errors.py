"""Failures whose messages are written to be shown."""


class SpecError(Exception):
    """The spec, or one operation of it, cannot be used."""


class CallError(Exception):
    """A request cannot be made, or brought no usable answer."""
