"""Hosts agent-hooks interceptors in the gateway's path. `host` and `claim` need the optional SDK."""
