"""The routes for whoever runs the gateway."""
