"""Hosts agent-hooks interceptors in the gateway's path. `host` alone needs the optional SDK."""
