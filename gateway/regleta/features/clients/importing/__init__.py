"""`regleta import FILE`: an MCP client's servers become mounts.

`servers` finds them, `blocking` says which the client has switched off, `entries` translates each with the
help of `launching` and `values`, and `merging` adds them to the config.
"""
