"""The agent's only way to the model, which meters and records every request."""

from runner.gateway.server import Gateway, open_gateway

__all__ = ["Gateway", "open_gateway"]
