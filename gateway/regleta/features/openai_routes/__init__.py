"""The calling agent's tools as OpenAI functions, over HTTP."""
