"""A REST API as tools, from its OpenAPI document."""
