"""The routes for whoever runs the gateway."""

API_PREFIX = "/admin/api"
