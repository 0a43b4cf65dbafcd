"""Two tools that find and call the others, for an agent with `discovery = "search"`."""
