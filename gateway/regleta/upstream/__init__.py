"""External MCP servers, as one kind of mount.

    mount -> supervisor (reconnects) -> session (protocol) -> transport (stdio, streamable or sse)

The SDK's client is not used. It fixes its capabilities for all callers at once, does not say which call
a server's request arrived with, cannot tell a request that was never sent from one that was lost, and
leaves a server's children running.
"""
