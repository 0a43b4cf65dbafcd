"""MCP clients: importing their servers, writing their config, and bridging their stdio."""
