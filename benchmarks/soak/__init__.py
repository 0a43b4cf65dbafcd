"""Mixed load on two replicas, while servers are killed, the config is reloaded and a replica restarts."""
