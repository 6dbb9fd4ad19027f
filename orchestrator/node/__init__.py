"""The agent. It runs on worker nodes, so it needs only the standard library."""
