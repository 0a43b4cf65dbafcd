"""The ports of the application layer, implemented on the real world."""
