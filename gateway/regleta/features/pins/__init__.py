"""Withholds a tool whose definition has changed, until an admin accepts it."""
