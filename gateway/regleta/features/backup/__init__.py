"""Saves a gateway's data in one private file while it runs, and puts it back."""
