"""`regleta serve --stdio --url URL`: a stdio client's messages, carried to a shared gateway as they are.

Neither the SDK's transport nor `regleta.upstream` is used. Both rewrite messages in a session of their own,
where the bridge must pass on its client's, and both import the SDK, which every client would wait for.
"""
