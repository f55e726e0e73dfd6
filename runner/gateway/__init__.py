"""The agent's only way to the model, which meters and records every request. Read `server.py` first."""

from runner.gateway.canned import Canned
from runner.gateway.completion import complete
from runner.gateway.route_check import require_route
from runner.gateway.server import Gateway, open_gateway

__all__ = ["Canned", "Gateway", "complete", "open_gateway", "require_route"]
