"""The state of a running gateway: what it serves, reloads, notifications, and its sync with the store."""
