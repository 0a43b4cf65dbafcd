"""What an OpenAPI document means: its operations, their arguments, and the requests that they make."""
