"""What whoever runs the gateway sees and does, the same through the API, the console and a command."""
