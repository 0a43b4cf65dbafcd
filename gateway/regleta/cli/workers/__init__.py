"""`workers = N`: a parent that imports no gateway, and the processes that serve its port."""
