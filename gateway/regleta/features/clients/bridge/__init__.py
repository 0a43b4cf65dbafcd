"""`regleta serve --stdio --url URL`: a stdio client's messages, carried to a shared gateway as they are.

Neither the SDK's transport nor `mounts.upstream` is used. Both parse messages and write them anew, leave the
headers to a session of their own, and would triple the time that every client waits for its server to start.
"""

from regleta.features.clients.bridge.relaying import relay

__all__ = ["relay"]
