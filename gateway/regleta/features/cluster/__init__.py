"""Several processes as one gateway: workers, replicas, and what passes between them."""
