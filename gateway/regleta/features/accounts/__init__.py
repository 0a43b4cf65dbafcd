"""Mounts that each caller reaches with an account of their own."""
