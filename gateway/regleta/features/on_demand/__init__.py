"""`start = "on-demand"`: a server that runs only while it is used, and is listed from the store meanwhile."""
