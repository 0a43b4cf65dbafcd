"""`public_url`: the gateway as an OAuth 2.1 authorization server, for clients that know only its URL."""
