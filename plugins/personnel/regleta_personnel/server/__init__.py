"""MCP handlers: each one takes the arguments, calls a use case and words the answer."""
