"""A loopback proxy that meters the model calls of agents that bring their own client."""
