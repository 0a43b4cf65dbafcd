"""What the processes of one gateway share through Redis. It is imported only when `redis_url` is set."""
