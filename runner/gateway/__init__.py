"""The agent's only way to the model, which meters and records every request. Read `server.py` first."""

from runner.gateway.canned import Canned
from runner.gateway.completion import complete
from runner.gateway.opening_check import check_opening
from runner.gateway.server import Gateway, open_gateway

__all__ = ["Canned", "Gateway", "check_opening", "complete", "open_gateway"]
