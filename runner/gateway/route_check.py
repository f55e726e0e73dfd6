"""Asks a model server whether it has an API, by a request that it must refuse and so cannot bill."""

import anyio

from runner.errors import Stop
from runner.formats.model import ModelPin
from runner.gateway.upstream import Upstream
from runner.gateway.wires import WIRES
from runner.gateway.wires.base import Wire
from runner.providers.access import api_key
from runner.providers.client import client_for

_SECONDS = 30
_ABSENT = (404, 405, 501)


async def require_route(pin: ModelPin, wire: Wire, agent: str) -> list[str]:
    """Notes on what is unsure. Raises a Stop if the server lacks the route."""
    async with client_for(pin, _SECONDS) as client:
        upstream = Upstream(client, pin, api_key(pin))

        async def status(of: Wire) -> int | None:
            with anyio.move_on_after(_SECONDS):
                return await upstream.status_of(of, {"model": pin.name, of.conversation: 0})
            return None

        found = await status(wire)
        if found is None:
            return [f"{pin.url} did not answer, so whether it serves {wire.path} is unchecked."]
        if found not in _ABSENT:
            return []
        others = [
            each for each in WIRES.values() if each.is_offered_widely and not each.parent and each is not wire
        ]
        served = sorted([each.path for each in others if await status(each) not in (None, *_ABSENT)])
    raise Stop(
        "model-unavailable",
        f"{agent} speaks the API at {wire.path}, but {pin.url}{upstream.path_of(wire)} answers HTTP {found}.",
        f"The server has {' and '.join(served)}. Lock an agent that speaks that, or another server."
        if served
        else "Check --model-url and the model's name.",
    )
