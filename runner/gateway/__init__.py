"""The agent's only way to the model, which meters and records every request."""

from runner.gateway.canned import Canned
from runner.gateway.routes import require_route
from runner.gateway.server import Gateway, open_gateway

__all__ = ["Canned", "Gateway", "open_gateway", "require_route"]
