"""The running gateway, with no transport."""
