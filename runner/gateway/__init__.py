"""The candidate's one way to the model, and the witness of what passed."""

from runner.gateway.server import Gateway, open_gateway

__all__ = ["Gateway", "open_gateway"]
