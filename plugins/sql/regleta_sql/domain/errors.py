"""The failures that the plugin expects."""


class SqlError(Exception):
    """A failure whose message is safe to show, and says what to change."""
