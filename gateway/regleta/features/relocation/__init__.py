"""Keeps a change of settings from leaving a gateway's data behind."""
