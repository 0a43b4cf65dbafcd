"""The servers behind the gateway. Nothing above this layer knows which kind it talks to."""
